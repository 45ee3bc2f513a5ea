#pragma once

#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>

#include <cstddef>
#include <functional>
#include <string>
#include <type_traits>

namespace plenum::detail {

struct lineage;

/// The all-gather over which ranks exchange data while they create a communicator. All ranks must
/// make the same calls in the same order.
class rendezvous {
 public:
  /// The most that one rank may contribute to an `all_gather`.
  static constexpr std::size_t most_bytes = 256;

  /// IP addresses as this rank sees them.
  struct addresses {
    std::string local = "127.0.0.1";  ///< This rank's own; empty if it must listen on all.
    std::string root = "127.0.0.1";   ///< That of the root server.
  };

  rendezvous(int rank, int size) : rank_(rank), size_(size) {}
  rendezvous(const rendezvous&) = delete;
  rendezvous& operator=(const rendezvous&) = delete;
  virtual ~rendezvous() = default;

  int rank() const noexcept { return rank_; }
  int size() const noexcept { return size_; }
  virtual addresses hosts() const { return {}; }

  /// The key that all ranks have proved they know. It is zero if all ranks are in one process.
  virtual secret key() const { return {}; }

  /// False if the rank joins on a thread that plenum started.
  virtual bool is_on_callers_thread() const { return true; }

  /// Every rank's `mine`, in rank order.
  template <class T>
    requires std::is_trivially_copyable_v<T> && (sizeof(T) <= most_bytes)
  table<T> all_gather(const T& mine) {
    table<T> all(size_);
    all_gather_bytes(static_cast<const void*>(&mine), sizeof(T), static_cast<void*>(all.begin()));
    return all;
  }

  /// `all_gather` for at most `most_bytes` untyped bytes.
  virtual void all_gather_bytes(const void* mine, std::size_t bytes, void* all) = 0;

  /// Whether every rank passed `true`.
  bool all_agree(bool mine) {
    bool all = true;
    for (const char vote : all_gather(static_cast<char>(mine))) all = all && vote != 0;
    return all;
  }

  void barrier() { all_agree(true); }

  /// Ends the rendezvous. Each rank calls it last, once it has joined.
  virtual void finish() {}

  /// Null unless the new communicator is made from another.
  detail::lineage*& lineage() noexcept { return lineage_; }

 private:
  detail::lineage* lineage_ = nullptr;
  int rank_;
  int size_;
};

/// What a rank does at the rendezvous: it builds its part of the communicator.
struct join_function : std::function<void(rendezvous&)> {
  using function::function;

  /// Called now and then while the rank waits for other processes. It throws to end the wait, and
  /// then again at every later call.
  std::function<void()> interrupt;
};

/// How ranks meet at a `Root`. Each specialization has `run(root, rank, size, options, join)`.
template <class Root>
struct bootstrap {
  static_assert(sizeof(Root) == 0,
                "plenum: ranks meet at a unique_id or at \"host:port\", and for that need "
                "<plenum/plenum.hpp>");
};

}  // namespace plenum::detail
