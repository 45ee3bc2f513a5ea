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
#include <plenum/detail/util/prefetch.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A rank's buffers in the form that its peers can resolve: addresses within a process, and
/// `window_table` handles between processes. Zero if peers cannot use them in place.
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
///
/// A rank that needs only some of its peers may run ahead of the others, and compare its calls with
/// theirs later. Each rank therefore keeps a ring of its last descriptors.
class host_barrier : public rendezvous {
 public:
  /// How many calls a rank may have left without comparing them with all peers.
  static constexpr std::uint64_t most_ahead = 16;

  /// The length of the rings. A rank may be `most_ahead` calls ahead of a peer, which in turn has
  /// so many left to compare.
  static constexpr std::uint64_t depth = 2 * most_ahead;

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
    descriptor_slot& current = ranks_[rank()].slots[++number_ % depth];
    current.posted = mine;
    current.fusion_digest = fusion_digest;
    current.number.store(static_cast<std::uint32_t>(number_));
  }

  /// Waits for all ranks to post, or for those of this process. False after a failure.
  bool await_posts(bool of_process_only) const {
    return await(number_, [&](int peer) { return !of_process_only || is_same_process(peer); });
  }

  /// Waits for all ranks to post. True if they made the same call and nothing has failed.
  bool gather() const { return gather(number_); }

  /// Call this before a `post` that `gather_from` will follow. False after a failure.
  bool make_room() { return uncompared_ < most_ahead || catch_up(most_ahead / 2); }

  /// `gather`, but only for the peers for which `is_needed(peer)` is true.
  template <class IsNeeded>
  bool gather_from(const IsNeeded& is_needed) {
    ++uncompared_;
    prefetch_for_store(&slot_of(rank(), number_ + 2));  // A peer may be polling the next one.
    if (!await(number_, is_needed)) return false;
    for (int peer = 0; peer < size(); ++peer) {
      if (peer == rank() || !is_needed(peer)) continue;
      if (of(peer).call != of(rank()).call) [[unlikely]] {
        return catch_up(0);
      }
    }
    return !backoff_.error_state().failed();
  }

  /// Compares the calls that `gather_from` has left, all but the last `spared`. Every other call
  /// must begin with this, since it reuses memory that peers may need for those.
  bool catch_up(std::uint64_t spared = 0) {
    if (uncompared_ <= spared) return true;
    // Polling only the newest slots leaves the peers' other cache lines alone.
    if (!await(number_ - spared, [](int /*peer*/) { return true; })) return false;
    for (std::uint64_t call = number_ + 1 - uncompared_; call < number_ - spared; ++call) {
      for (int peer = 0; peer < size(); ++peer) __builtin_prefetch(&slot_of(peer, call));
    }
    for (; uncompared_ > spared; --uncompared_) {
      if (!gather(number_ + 1 - uncompared_)) return false;
    }
    return true;
  }

  /// What `catch_up` or a later call would report, as far as that shows without waiting.
  std::optional<error> find_last_mismatch() const {
    for (std::uint64_t call = number_ + 1 - uncompared_; call <= number_ + 1; ++call) {
      for (int peer = 0; peer < size(); ++peer) {
        if (std::optional<error> found = compare_at_end(call, peer)) return found;
      }
    }
    return std::nullopt;
  }

  /// A complete barrier that exports no buffers. Throws if the communicator has failed.
  void compare(const signature& call) {
    if (!catch_up()) backoff_.error_state().throw_failure();
    post({call});
    release();
    backoff_.notify();
    if (!gather()) backoff_.error_state().throw_failure();
  }

  const call_descriptor& of(int peer) const noexcept { return slot_of(peer, number_).posted; }

  /// Whether all ranks have posted this digest, and so would fuse the same calls.
  bool all_fuse(std::uint32_t fusion_digest) const noexcept {
    for (int peer = 0; peer < size(); ++peer) {
      if (fusion_digest == 0 || slot_of(peer, number_).fusion_digest != fusion_digest) {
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
                 [&] { return !has_posted(peer, number_) || has_released(peer); });
    }
  }

 private:
  struct rank_slots {
    descriptor_slot slots[depth];
    alignas(cache_line) std::atomic<std::uint64_t> released;

    /// A rank begins its next call while slower ones still read this one's.
    alignas(cache_line) std::byte gathered[2][most_bytes];
  };

  void all_gather_bytes(const void* mine, std::size_t bytes, void* all) override {
    backoff_.error_state().throw_if_failed();
    if (!catch_up()) backoff_.error_state().throw_failure();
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
  const descriptor_slot& slot_of(int peer, std::uint64_t call) const noexcept {
    return ranks_[peer].slots[call % depth];
  }
  bool has_posted(int peer, std::uint64_t call) const noexcept {
    return slot_of(peer, call).number.load() == static_cast<std::uint32_t>(call);
  }
  bool has_released(int peer) const noexcept { return ranks_[peer].released.load() >= number_; }

  template <class IsNeeded>
  bool await(std::uint64_t call, const IsNeeded& is_needed) const {
    int next = 0;
    auto poll = [&] {
      while (next < size() && (!is_needed(next) || has_posted(next, call))) ++next;
      return next < size() ? next : nobody;
    };
    return backoff_.wait(poll, [&](int first_missing) {
      std::vector<int> absent{peer_table_.member(first_missing)};
      for (int peer = first_missing + 1; peer < size(); ++peer) {
        if (is_needed(peer) && !has_posted(peer, call)) absent.push_back(peer_table_.member(peer));
      }
      return describe_absence(call, absent, is_same_process(first_missing));
    });
  }

  bool gather(std::uint64_t call) const {
    if (!await(call, [](int /*peer*/) { return true; })) return false;
    for (int peer = 0; peer < size(); ++peer) {
      if (peer != rank() && slot_of(peer, call).posted.call != slot_of(rank(), call).posted.call)
          [[unlikely]] {
        report_mismatch(call);
        break;
      }
    }
    return !backoff_.error_state().failed();
  }

  void report_mismatch(std::uint64_t call) const {
    table<signature> calls(size());
    for (int peer = 0; peer < size(); ++peer) calls[peer] = slot_of(peer, call).posted.call;
    backoff_.error_state().diagnose_and_fail(describe_mismatch(call, peer_table_.members(), calls));
  }

  error describe_absence(std::uint64_t call, const std::vector<int>& absent, bool is_near) const {
    return {errc::timeout,
            concat("rank ", peer_table_.rank(), " waited ",
                   name_duration(backoff_.error_state().timeout()), " in ",
                   to_string(slot_of(rank(), call).posted.call), " for ", name_ranks(absent),
                   " to call",
                   is_near ? "; a thread that drives several ranks must use plenum::group" : ""),
            absent};
  }

  std::optional<error> compare_at_end(std::uint64_t call, int peer) const {
    const bool is_gone = backoff_.error_state().status_block().status_of(peer).left.load();
    const bool is_mine = call <= number_;
    const bool is_theirs = has_posted(peer, call);
    const int me = peer_table_.rank();
    const int other = peer_table_.member(peer);
    table<signature> calls(2);
    if (is_mine) calls[0] = slot_of(rank(), call).posted.call;
    if (is_theirs) calls[1] = slot_of(peer, call).posted.call;
    if (is_mine && is_theirs) {
      if (calls[0] == calls[1]) return std::nullopt;
      return describe_mismatch(call, {me, other}, calls);
    }
    // A peer that is still there may yet make the call, or reports this rank's absence itself.
    if (is_mine == is_theirs || !is_gone) return std::nullopt;
    return error(errc::mismatch,
                 concat("call ", call, ": rank ", is_mine ? me : other, " called ",
                        to_string(calls[is_mine ? 0 : 1]), ", but rank ", is_mine ? other : me,
                        " never did"),
                 {is_mine ? other : me});
  }

  region memory_;
  rank_slots* ranks_;
  const backoff_wait& backoff_;
  const peer_table& peer_table_;
  std::uint64_t number_ = 0;
  std::uint64_t uncompared_ = 0;  ///< How many of the last calls.
};

}  // namespace plenum::detail
