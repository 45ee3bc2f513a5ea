#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/protocol/stripe.hpp>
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

/// A rank's buffers as it names them to its peers: by address within a process, and otherwise as a
/// `window_table` does. Zero if peers cannot use them in place. The buffer of a message is its
/// input.
struct buffer_handles {
  std::uint64_t input = 0;
  std::uint64_t output = 0;

  static buffer_handles by_address(rank_buffers mine) {
    // An empty buffer may have no address.
    return {mine.input != nullptr ? address_of(mine.input) : cache_line, address_of(mine.output)};
  }

  rank_buffers as_addresses() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {reinterpret_cast<const std::byte*>(input), reinterpret_cast<std::byte*>(output)};
  }
};

/// What a rank brings to a call.
struct call_descriptor {
  signature call;
  buffer_handles exported = {};

  /// An address in the rank's own process: of its state, for peers there that launch its work, or
  /// of its input, for peers elsewhere that fetch it.
  void* handle = nullptr;
};

inline constexpr collective share_memory_collective{.name = "buffer() or register_memory",
                                                    .work = island_work::none};
inline const collective_name<share_memory_collective> share_memory_name;

/// Where the ranks of an island compare their calls and lend each other their buffers. It numbers
/// them by seat, and is their rendezvous for what they share later.
class host_barrier : public rendezvous {
 public:
  struct alignas(cache_line) descriptor_slot {
    std::atomic<std::uint32_t> number;  ///< Its low bits, which tell it from the last but one.
    std::uint32_t offer;
    call_descriptor posted;
  };
  static_assert(sizeof(descriptor_slot) == cache_line);

  static std::size_t bytes(const peer_table& job) {
    return job.members().size() * sizeof(rank_slots);
  }

  /// It takes the last `bytes` of `shared`, which start zeroed.
  host_barrier(region shared, const backoff_wait& waits)
      : rendezvous(waits.error_state().peer_table().places().island_rank,
                   waits.error_state().peer_table().island_size()),
        memory_(std::move(shared)),
        ranks_(reinterpret_cast<rank_slots*>(memory_.memory.get() + memory_.size) - size()),
        backoff_(waits),
        peer_table_(waits.error_state().peer_table()) {}

  /// The start of all that it was given.
  std::byte* memory() const noexcept { return memory_.memory.get(); }

  /// The current call's number, from 1.
  std::uint64_t number() const noexcept { return number_; }

  /// Begins the next call. Follow it with `backoff_wait::notify`.
  void post(const call_descriptor& mine, std::uint32_t offer = 0) noexcept {
    descriptor_slot& current = ranks_[rank()].slots[++number_ % 2];
    current.posted = mine;
    current.offer = offer;
    current.number.store(static_cast<std::uint32_t>(number_));
  }

  /// Waits for all ranks to post. True if they made the same call and nothing has failed.
  bool gather() const {
    int next = 0;
    auto poll = [&] {
      while (next < size() && has_posted(next)) ++next;
      return next < size() ? next : nobody;
    };
    if (!backoff_.wait(poll, [this](int missing) { return describe_absence(missing); })) {
      return false;
    }
    for (int peer = 0; peer < size(); ++peer) {
      if (of(peer).call != of(rank()).call) [[unlikely]] {
        report_mismatch();
        break;
      }
    }
    return !backoff_.error_state().failed();
  }

  /// A whole meeting at which nothing is lent. Throws the communicator's failure.
  void compare(const signature& call) {
    post({call});
    release();
    backoff_.notify();
    if (!gather()) backoff_.error_state().throw_failure();
  }

  const call_descriptor& of(int peer) const noexcept {
    return ranks_[peer].slots[number_ % 2].posted;
  }

  /// Whether all ranks have offered to bundle the same calls.
  bool all_fuse(std::uint32_t offer) const noexcept {
    for (int peer = 0; peer < size(); ++peer) {
      if (offer == 0 || ranks_[peer].slots[number_ % 2].offer != offer) return false;
    }
    return true;
  }

  /// Declares that this rank has done with all that its peers lent it for this call.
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

  /// After a failure and `release`: waits until no peer can still be using what this rank lent,
  /// so that its caller may free it. A peer that posts later sees the failure before it starts.
  /// Another process holds its own mapping and may be dead, so it gets only a moment.
  void take_back() const noexcept {
    const deadline soon = after(std::chrono::milliseconds(250));
    for (int peer = 0; peer < size(); ++peer) {
      nap_until(is_same_process(peer) ? deadline::max() : soon,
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
    backoff_.error_state().suspect(describe_mismatch(number_, peer_table_.members(), calls));
  }

  error describe_absence(int first_missing) const {
    std::vector<int> absent;
    for (int peer = first_missing; peer < size(); ++peer) {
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
