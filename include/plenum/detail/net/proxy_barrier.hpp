#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/net/peer_stall.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/memory/host_memory.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// A barrier among the proxy threads of an island, at which each leaves a `T`. It never blocks,
/// since a proxy has other tasks too.
template <class T>
class proxy_barrier {
 public:
  /// All ranks of the island construct it together.
  proxy_barrier(island& members, rendezvous& local_peers)
      : island_(members),
        memory_(
            members.share_one(local_peers, allocate_host,
                              static_cast<std::size_t>(members.island_size()) * sizeof(entry))) {}

  /// How many barriers this rank has entered.
  std::uint64_t number() const noexcept { return number_; }
  bool is_entered() const noexcept { return awaited_ != nobody; }

  void enter(const T& mine) noexcept {
    entry& own = entry_of(island_.island_rank());
    own.values[++number_ % 2] = mine;
    own.number.store(number_, std::memory_order_release);
    awaited_ = 0;
  }

  /// Leaves the barrier if all have entered it. `call` is for the error if they never do.
  bool try_leave(const signature& call) {
    for (; awaited_ < island_.island_size(); ++awaited_, stall_.restart()) {
      if (entry_of(awaited_).number.load(std::memory_order_acquire) >= number_) continue;
      stall_.check(island_.peer_table().member(awaited_), call);
      return false;
    }
    awaited_ = nobody;
    return true;
  }

  /// What a rank has left at the last barrier. It stays until this rank enters the next.
  const T& value_of(int island_rank) const noexcept {
    return entry_of(island_rank).values[number_ % 2];
  }

 private:
  struct alignas(2 * cache_line) entry {
    std::atomic<std::uint64_t> number;
    T values[2];
  };

  entry& entry_of(int island_rank) const noexcept { return start_of<entry>(memory_)[island_rank]; }

  island& island_;
  region memory_;
  std::uint64_t number_ = 0;
  int awaited_ = nobody;  ///< All lower island ranks have entered.
  peer_stall stall_{island_};
};

}  // namespace plenum::detail
