#pragma once

#include <plenum/algorithm/alarm.hpp>
#include <plenum/communicator/bell.hpp>
#include <plenum/communicator/flight_recorder.hpp>
#include <plenum/communicator/party.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/verdict.hpp>
#include <plenum/memory/region.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace plenum::detail {

/// How a rank is doing, for those who wait for it.
struct alignas(cache_line) presence {
  detail::bell bell;
  std::atomic<bool> left;
  std::atomic<std::uint64_t> progress;
  std::atomic<std::uint64_t> relay_pulses;  ///< Rises while its network thread moves or waits.
  std::atomic<int> awaited_plus_one;        ///< Set only by a wait that has lasted.

  // For `shrink` within a process.
  detail::party party;  ///< While it asks.
  std::atomic<int> standing;
  std::atomic<bool> is_deciding;  ///< The first seat's counts for all.
  void* invitation;

  flight_recorder recorder;

  /// The rank of the job that it waits for, or `nobody`.
  int awaited() const noexcept { return awaited_plus_one.load(std::memory_order_relaxed) - 1; }
};

/// Shows whom a rank waits for, until the wait ends.
class vigil {
 public:
  explicit vigil(presence& mine) noexcept : shown_(mine.awaited_plus_one) {}
  vigil(const vigil&) = delete;
  vigil& operator=(const vigil&) = delete;

  ~vigil() {
    if (has_shown_) shown_.store(0, std::memory_order_relaxed);
  }

  void await(int rank) noexcept {
    shown_.store(rank + 1, std::memory_order_relaxed);
    has_shown_ = true;
  }

 private:
  std::atomic<int>& shown_;
  bool has_shown_ = false;
};

/// The host memory in which the ranks of an island show each other their state. It starts zeroed.
class board {
 public:
  static std::size_t bytes(int ranks) {
    return alarm_bytes(ranks) +
           static_cast<std::size_t>(ranks) * (sizeof(presence) + sizeof(verdict));
  }

  board(region memory, int ranks)
      : memory_(std::move(memory)),
        ranks_(ranks),
        presences_(reinterpret_cast<presence*>(memory_.memory.get() + alarm_bytes(ranks))),
        verdicts_(reinterpret_cast<verdict*>(presences_ + ranks)) {}

  const region& memory() const noexcept { return memory_; }
  alarm_word* alarms() const noexcept { return start_of<alarm_word>(memory_); }

  /// Zero, or one more than the rank whose verdict stands for all.
  std::atomic_ref<alarm_word> host_alarm() const noexcept { return std::atomic_ref(alarms()[0]); }
  std::atomic_ref<alarm_word> kernel_alarm(int rank) const noexcept {
    return std::atomic_ref(alarms()[1 + rank]);
  }

  /// A word for each rank, which is set once it runs no more kernels.
  alarm_word* departures() const noexcept { return alarms() + 1 + ranks_; }

  /// A word for each rank, with the timeout of its kernels.
  alarm_word* timeouts_ns() const noexcept { return departures() + ranks_; }

  presence& presence_of(int rank) const noexcept { return presences_[rank]; }
  verdict& verdict_of(int rank) const noexcept { return verdicts_[rank]; }

 private:
  static std::size_t alarm_bytes(int ranks) {
    return round_up((1 + 3 * static_cast<std::size_t>(ranks)) * sizeof(alarm_word), cache_line);
  }

  region memory_;
  int ranks_;
  presence* presences_;
  verdict* verdicts_;
};

}  // namespace plenum::detail
