#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/shm/wait.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A rank's buffers in the form that its peers can resolve: addresses within a process, and
/// `window_table` handles between processes. Zero if peers cannot use them in place. A message has
/// one buffer, which goes in `input`.
struct buffer_handles {
  std::uint64_t input = 0;
  std::uint64_t output = 0;

  static buffer_handles by_address(rank_buffers mine) {
    // An empty buffer may be null, which must not be read as "not in place".
    return {mine.input != nullptr ? address_of(mine.input) : cache_line, address_of(mine.output)};
  }

  rank_buffers as_addresses() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {reinterpret_cast<const std::byte*>(input), reinterpret_cast<std::byte*>(output)};
  }
};

/// What a rank publishes about a call.
struct call_descriptor {
  signature call;
  buffer_handles exported = {};

  /// An address in the rank's own process. It points either to the rank's state, for a peer in that
  /// process that launches its work, or to its input, for other processes to read from.
  void* handle = nullptr;
};

inline constexpr collective share_memory_collective{.name = "buffer() or register_memory",
                                                    .work = island_work::none};
inline const collective_name<share_memory_collective> share_memory_name;

/// A barrier in shared memory, at which the ranks of an island compare their calls and exchange
/// buffer handles. It is also the `rendezvous` through which they share memory later. Ranks are
/// numbered within the island.
class host_barrier : public rendezvous {
 public:
  struct alignas(cache_line) descriptor_slot {
    std::atomic<std::uint32_t> number;  ///< The low bits of the call number.
    std::uint32_t fusion_digest;
    call_descriptor posted;
  };
  static_assert(sizeof(descriptor_slot) == cache_line);

  static std::size_t bytes(const peer_table& job) {
    return job.members().size() * sizeof(rank_slots);
  }

  /// Uses the last `bytes()` of `shared`, which must be zeroed.
  host_barrier(region shared, const backoff_wait& waits)
      : rendezvous(waits.error_state().peer_table().places().island_rank,
                   waits.error_state().peer_table().island_size()),
        memory_(std::move(shared)),
        ranks_(reinterpret_cast<rank_slots*>(memory_.memory.get() + memory_.size) - size()),
        backoff_(waits),
        peer_table_(waits.error_state().peer_table()) {}

  /// The start of `shared`, for the caller's use.
  std::byte* memory() const noexcept { return memory_.memory.get(); }

  /// The current call's number, from 1.
  std::uint64_t number() const noexcept { return number_; }

  /// Begins the next call. Follow it with `backoff_wait::notify`.
  void post(const call_descriptor& mine, std::uint32_t fusion_digest = 0) noexcept {
    descriptor_slot& current = ranks_[rank()].slots[++number_ % 2];
    current.posted = mine;
    current.fusion_digest = fusion_digest;
    current.number.store(static_cast<std::uint32_t>(number_));
  }

  /// Waits for all ranks to post, or for those of this process. False after a failure.
  bool await_posts(bool of_process_only) const {
    int next = 0;
    auto poll = [&] {
      while (next < size() && (has_posted(next) || (of_process_only && !is_same_process(next)))) {
        ++next;
      }
      return next < size() ? next : nobody;
    };
    return backoff_.wait(poll,
                         [&](int missing) { return describe_absence(missing, of_process_only); });
  }

  /// Waits for all ranks to post. True if they made the same call and nothing has failed.
  bool gather() const {
    if (!await_posts(false)) return false;
    for (int peer = 0; peer < size(); ++peer) {
      if (of(peer).call != of(rank()).call) [[unlikely]] {
        report_mismatch();
        break;
      }
    }
    return !backoff_.error_state().failed();
  }

  /// A complete barrier that exports no buffers. Throws if the communicator has failed.
  void compare(const signature& call) {
    post({call});
    release();
    backoff_.notify();
    if (!gather()) backoff_.error_state().throw_failure();
  }

  const call_descriptor& of(int peer) const noexcept {
    return ranks_[peer].slots[number_ % 2].posted;
  }

  /// Whether all ranks have posted this digest, and so would fuse the same calls.
  bool all_fuse(std::uint32_t fusion_digest) const noexcept {
    for (int peer = 0; peer < size(); ++peer) {
      if (fusion_digest == 0 || ranks_[peer].slots[number_ % 2].fusion_digest != fusion_digest) {
        return false;
      }
    }
    return true;
  }

  /// Declares that this rank no longer uses its peers' buffers in this call.
  void release() const noexcept {
    ranks_[rank()].released.store(number_, std::memory_order_release);
  }

  /// Waits for the ranks of this process to `release`.
  bool await_same_process_peers() const {
    int next = 0;
    auto poll = [&] {
      while (next < size() && (has_released(next) || !is_same_process(next))) ++next;
      return next < size() ? next : nobody;
    };
    return backoff_.wait(poll);
  }

  /// Call this after a failure and `release`. It waits until no peer can still be using this rank's
  /// buffers, so that the caller may free them. A peer that posts later sees the failure before it
  /// starts. Another process has its own mapping and may be dead, so the wait for it is short.
  void quiesce() const noexcept {
    const deadline soon = after(std::chrono::milliseconds(250));
    for (int peer = 0; peer < size(); ++peer) {
      poll_until(is_same_process(peer) ? deadline::max() : soon,
                 [&] { return !has_posted(peer) || has_released(peer); });
    }
  }

 private:
  // A rank posts its next call while slower ones still read this one, so there are two of each.
  struct rank_slots {
    descriptor_slot slots[2];
    alignas(cache_line) std::atomic<std::uint64_t> released;
    alignas(cache_line) std::byte gathered[2][most_bytes];
  };

  void all_gather_bytes(const void* mine, std::size_t bytes, void* all) override {
    backoff_.error_state().throw_if_failed();
    std::memcpy(ranks_[rank()].gathered[(number_ + 1) % 2], mine, bytes);
    compare({.count = bytes, .collective = id_of<share_memory_collective>});
    auto* to = static_cast<std::byte*>(all);
    for (int peer = 0; peer < size(); ++peer, to += bytes) {
      std::memcpy(to, ranks_[peer].gathered[number_ % 2], bytes);
    }
  }

  bool is_same_process(int peer) const noexcept {
    return peer_table_.island_is_one_process() ||
           peer_table_.in_my_process(peer_table_.member(peer));
  }
  bool has_posted(int peer) const noexcept {
    return ranks_[peer].slots[number_ % 2].number.load() == static_cast<std::uint32_t>(number_);
  }
  bool has_released(int peer) const noexcept { return ranks_[peer].released.load() >= number_; }

  void report_mismatch() const {
    table<signature> calls(size());
    for (int peer = 0; peer < size(); ++peer) calls[peer] = of(peer).call;
    backoff_.error_state().diagnose_and_fail(
        describe_mismatch(number_, peer_table_.members(), calls));
  }

  error describe_absence(int first_missing, bool of_process_only) const {
    std::vector<int> absent;
    for (int peer = first_missing; peer < size(); ++peer) {
      if (of_process_only && !is_same_process(peer)) continue;
      if (peer == first_missing || !has_posted(peer)) absent.push_back(peer_table_.member(peer));
    }
    return {errc::timeout,
            concat("rank ", peer_table_.rank(), " waited ",
                   name_duration(backoff_.error_state().timeout()), " in ",
                   to_string(of(rank()).call), " for ", name_ranks(absent), " to call",
                   is_same_process(first_missing)
                       ? "; a thread that drives several ranks must use plenum::group"
                       : ""),
            absent};
  }

  region memory_;
  rank_slots* ranks_;
  const backoff_wait& backoff_;
  const peer_table& peer_table_;
  std::uint64_t number_ = 0;
};

}  // namespace plenum::detail
