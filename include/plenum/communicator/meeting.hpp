#pragma once

#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/lane.hpp>
#include <plenum/communicator/waiter.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/signature.hpp>
#include <plenum/core/table.hpp>
#include <plenum/memory/region.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Sets the calls of all ranks side by side, and blames those outside the largest camp.
inline error describe_mismatch(std::uint64_t number, const table<signature>& calls) {
  // A camp is the ranks that made one call, and goes by the first of them.
  table<std::vector<int>> camps(calls.size());
  int largest = 0;
  for (int rank = 0; rank < calls.size(); ++rank) {
    int first = 0;
    while (calls[first] != calls[rank]) ++first;
    camps[first].push_back(rank);
    if (camps[first].size() > camps[largest].size()) largest = first;
  }

  const auto describe = [&](int camp) {
    return concat(name_ranks(camps[camp]), " called ", to_string(calls[camp]));
  };
  std::string message = concat("call ", number, ": ");
  bool tied = false;
  for (int camp = 0; camp < calls.size(); ++camp) {
    if (camp == largest || camps[camp].empty()) continue;
    message += concat(describe(camp), ", ");
    tied = tied || camps[camp].size() == camps[largest].size();
  }

  std::vector<int> blamed;
  for (int rank = 0; rank < calls.size(); ++rank) {
    if (tied || calls[rank] != calls[largest]) blamed.push_back(rank);
  }
  return {errc::mismatch, concat(message, describe(largest)), std::move(blamed)};
}

/// What a rank brings to a call.
struct posting {
  signature call;
  rank_buffers buffers;   ///< Null if peers cannot use them in place.
  void* owner = nullptr;  ///< The rank's own state, for peers in its process.
};

/// Where the ranks of an island compare their calls and lend each other their buffers.
class meeting {
 public:
  static std::size_t bytes(int ranks) { return static_cast<std::size_t>(ranks) * sizeof(seat); }

  /// `shared` starts zeroed.
  meeting(region shared, const waiter& waits, int rank, int ranks)
      : memory_(std::move(shared)),
        seats_(start_of<seat>(memory_)),
        waiter_(waits),
        rank_(rank),
        ranks_(ranks) {}

  /// The same for all ranks of this process that meet here.
  const void* place() const noexcept { return seats_; }

  /// The current call's number, from 1.
  std::uint64_t number() const noexcept { return number_; }

  /// Begins the next call. Follow it with `waiter::notify`.
  void post(const posting& mine) noexcept {
    notice& current = seats_[rank_].notices[++number_ % 2];
    current.posted = mine;
    current.number.store(number_);
  }

  /// Waits for all ranks to post. True if they made the same call and nothing has failed.
  bool gather() const {
    int next = 0;
    auto poll = [&] {
      while (next < ranks_ && has_posted(next)) ++next;
      return next < ranks_ ? next : nobody;
    };
    if (!waiter_.wait(poll, [this](int missing) { return describe_absence(missing); })) {
      return false;
    }
    for (int rank = 0; rank < ranks_; ++rank) {
      if (of(rank).call != of(rank_).call) [[unlikely]] {
        report_mismatch();
        break;
      }
    }
    return !waiter_.health().failed();
  }

  const posting& of(int rank) const noexcept { return seats_[rank].notices[number_ % 2].posted; }

  /// Declares that this rank has done with all that its peers lent it for this call.
  void release() const noexcept {
    seats_[rank_].released.store(number_, std::memory_order_release);
  }

  bool await_release(int rank) const {
    auto poll = [&] { return has_released(rank) ? nobody : rank; };
    return waiter_.wait(poll);
  }

  /// After a failure and `release`: waits until no peer can still be using what this rank lent,
  /// so that its caller may free it. A peer that posts later sees the failure before it starts.
  void take_back() const noexcept {
    for (int rank = 0; rank < ranks_; ++rank) {
      while (has_posted(rank) && !has_released(rank)) {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      }
    }
  }

 private:
  struct alignas(cache_line) notice {
    std::atomic<std::uint64_t> number;
    posting posted;
  };
  static_assert(sizeof(notice) == cache_line);

  struct seat {
    notice notices[2];  // a rank posts its next call while slower ones still read this one
    alignas(cache_line) std::atomic<std::uint64_t> released;
  };

  bool has_posted(int rank) const noexcept {
    return seats_[rank].notices[number_ % 2].number.load() == number_;
  }
  bool has_released(int rank) const noexcept { return seats_[rank].released.load() >= number_; }

  void report_mismatch() const {
    table<signature> calls(ranks_);
    for (int rank = 0; rank < ranks_; ++rank) calls[rank] = of(rank).call;
    waiter_.health().fail(describe_mismatch(number_, calls));
  }

  error describe_absence(int first_missing) const {
    std::vector<int> absent{first_missing};
    for (int rank = first_missing + 1; rank < ranks_; ++rank) {
      if (!has_posted(rank)) absent.push_back(rank);
    }
    return {errc::timeout,
            concat("call ", number_, ": rank ", rank_, " waited ",
                   name_duration(waiter_.health().timeout()), " in ", to_string(of(rank_).call),
                   " for ", name_ranks(absent),
                   " to call; a thread that drives several ranks must use plenum::group"),
            absent};
  }

  region memory_;
  seat* seats_;
  const waiter& waiter_;
  int rank_;
  int ranks_;
  std::uint64_t number_ = 0;
};

}  // namespace plenum::detail
