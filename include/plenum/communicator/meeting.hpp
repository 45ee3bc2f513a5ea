#pragma once

#include <plenum/algorithm/lane.hpp>
#include <plenum/algorithm/traffic.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/mismatch.hpp>
#include <plenum/communicator/roster.hpp>
#include <plenum/communicator/waiter.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/signature.hpp>
#include <plenum/core/table.hpp>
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
/// `registry` does. Zero if peers cannot use them in place. The buffer of a message is its input.
struct loan {
  std::uint64_t input = 0;
  std::uint64_t output = 0;

  static loan by_address(rank_buffers mine) {
    // An empty buffer may have no address.
    return {mine.input != nullptr ? address_of(mine.input) : cache_line, address_of(mine.output)};
  }

  rank_buffers as_addresses() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {reinterpret_cast<const std::byte*>(input), reinterpret_cast<std::byte*>(output)};
  }
};

/// What a rank brings to a call.
struct posting {
  signature call;
  loan lent = {};

  /// An address in the rank's own process: of its state, for peers there that launch its work, or
  /// of its input, for peers elsewhere that fetch it.
  void* handle = nullptr;
};

/// Where the ranks of an island compare their calls and lend each other their buffers. It numbers
/// them by seat, and is their rendezvous for what they share later.
class meeting final : public rendezvous {
 public:
  struct alignas(cache_line) notice {
    std::atomic<std::uint32_t> number;  ///< Its low bits, which tell it from the last but one.
    std::uint32_t offer;
    posting posted;
  };
  static_assert(sizeof(notice) == cache_line);

  static std::size_t bytes(const roster& job) { return job.members().size() * sizeof(seat); }

  /// It takes the last `bytes` of `shared`, which start zeroed.
  meeting(region shared, const waiter& waits)
      : rendezvous(waits.health().roster().places().seat, waits.health().roster().seats()),
        memory_(std::move(shared)),
        seats_(reinterpret_cast<seat*>(memory_.memory.get() + memory_.size) - size()),
        waiter_(waits),
        roster_(waits.health().roster()) {}

  /// The start of all that it was given.
  std::byte* memory() const noexcept { return memory_.memory.get(); }

  /// The current call's number, from 1.
  std::uint64_t number() const noexcept { return number_; }

  /// Begins the next call. Follow it with `waiter::notify`.
  void post(const posting& mine, std::uint32_t offer = 0) noexcept {
    notice& current = seats_[rank()].notices[++number_ % 2];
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
    if (!waiter_.wait(poll, [this](int missing) { return describe_absence(missing); })) {
      return false;
    }
    for (int peer = 0; peer < size(); ++peer) {
      if (of(peer).call != of(rank()).call) [[unlikely]] {
        report_mismatch();
        break;
      }
    }
    return !waiter_.health().failed();
  }

  /// A whole meeting at which nothing is lent. Throws the communicator's failure.
  void compare(const signature& call) {
    post({call});
    release();
    waiter_.notify();
    if (!gather()) waiter_.health().throw_failure();
  }

  const posting& of(int peer) const noexcept { return seats_[peer].notices[number_ % 2].posted; }

  /// Whether all ranks have offered to bundle the same calls.
  bool all_offer(std::uint32_t offer) const noexcept {
    for (int peer = 0; peer < size(); ++peer) {
      if (offer == 0 || seats_[peer].notices[number_ % 2].offer != offer) return false;
    }
    return true;
  }

  /// Declares that this rank has done with all that its peers lent it for this call.
  void release() const noexcept {
    seats_[rank()].released.store(number_, std::memory_order_release);
  }

  /// Waits for the ranks of this process to `release`.
  bool await_neighbours() const {
    int next = 0;
    auto poll = [&] {
      while (next < size() && (has_released(next) || !is_neighbour(next))) ++next;
      return next < size() ? next : nobody;
    };
    return waiter_.wait(poll);
  }

  /// After a failure and `release`: waits until no peer can still be using what this rank lent,
  /// so that its caller may free it. A peer that posts later sees the failure before it starts.
  /// Another process holds its own mapping and may be dead, so it gets only a moment.
  void take_back() const noexcept {
    const deadline soon = after(std::chrono::milliseconds(250));
    for (int peer = 0; peer < size(); ++peer) {
      nap_until(is_neighbour(peer) ? deadline::max() : soon,
                [&] { return !has_posted(peer) || has_released(peer); });
    }
  }

 private:
  // A rank posts its next call while slower ones still read this one, so there are two of each.
  struct seat {
    notice notices[2];
    alignas(cache_line) std::atomic<std::uint64_t> released;
    alignas(cache_line) std::byte papers[2][most_bytes];
  };

  void all_gather_bytes(const void* mine, std::size_t bytes, void* all) override {
    waiter_.health().throw_if_failed();
    std::memcpy(seats_[rank()].papers[(number_ + 1) % 2], mine, bytes);
    compare({.count = bytes, .collective = collective_code::share});
    auto* to = static_cast<std::byte*>(all);
    for (int peer = 0; peer < size(); ++peer, to += bytes) {
      std::memcpy(to, seats_[peer].papers[number_ % 2], bytes);
    }
  }

  bool is_neighbour(int peer) const noexcept {
    return roster_.island_is_one_process() || roster_.in_my_process(roster_.member(peer));
  }
  bool has_posted(int peer) const noexcept {
    return seats_[peer].notices[number_ % 2].number.load() == static_cast<std::uint32_t>(number_);
  }
  bool has_released(int peer) const noexcept { return seats_[peer].released.load() >= number_; }

  void report_mismatch() const {
    table<signature> calls(size());
    for (int peer = 0; peer < size(); ++peer) calls[peer] = of(peer).call;
    waiter_.health().suspect(describe_mismatch(number_, roster_.members(), calls));
  }

  error describe_absence(int first_missing) const {
    std::vector<int> absent;
    for (int peer = first_missing; peer < size(); ++peer) {
      if (peer == first_missing || !has_posted(peer)) absent.push_back(roster_.member(peer));
    }
    return {errc::timeout,
            concat("rank ", roster_.rank(), " waited ", name_duration(waiter_.health().timeout()),
                   " in ", to_string(of(rank()).call), " for ", name_ranks(absent), " to call",
                   is_neighbour(first_missing)
                       ? "; a thread that drives several ranks must use plenum::group"
                       : ""),
            absent};
  }

  region memory_;
  seat* seats_;
  const waiter& waiter_;
  const roster& roster_;
  std::uint64_t number_ = 0;
};

}  // namespace plenum::detail
