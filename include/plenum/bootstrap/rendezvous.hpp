#pragma once

#include <plenum/core/table.hpp>

#include <cstddef>
#include <type_traits>

namespace plenum::detail {

/// How ranks talk while they make a communicator. All make the same calls in the same order.
class rendezvous {
 public:
  rendezvous(int rank, int size) : rank_(rank), size_(size) {}
  rendezvous(const rendezvous&) = delete;
  rendezvous& operator=(const rendezvous&) = delete;
  virtual ~rendezvous() = default;

  int rank() const noexcept { return rank_; }
  int size() const noexcept { return size_; }

  /// Every rank's `mine`, in rank order.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  table<T> all_gather(const T& mine) {
    table<T> all(size_);
    all_gather_bytes(static_cast<const void*>(&mine), sizeof(T), static_cast<void*>(all.begin()));
    return all;
  }

  /// Whether every rank passed `true`.
  bool all_agree(bool mine) {
    bool all = true;
    for (const char vote : all_gather(static_cast<char>(mine))) all = all && vote != 0;
    return all;
  }

  void barrier() { all_agree(true); }

 private:
  virtual void all_gather_bytes(const void* mine, std::size_t bytes, void* all) = 0;

  int rank_;
  int size_;
};

}  // namespace plenum::detail
