#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/fault/event_count.hpp>
#include <plenum/detail/fault/flight_recorder.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/protocol/kernel_status.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/serialized_error.hpp>
#include <plenum/memory/region.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace plenum::detail {

/// What a rank shows to the peers that wait for it.
struct rank_status {
  detail::event_count event_count;
  std::atomic<bool> left;  ///< Set once the rank will make no more calls.

  /// Set while the rank may be going on in another communicator, without some ranks of this one.
  /// It then does not count as gone in a `shrink`, even after it has left or died.
  std::atomic<bool> may_outlive;
  std::atomic<std::uint64_t> progress;
  std::atomic<std::uint64_t> proxy_activity;  ///< Rises while its proxy thread has work.
  std::atomic<int> awaited_plus_one;          ///< Set only once a wait starts to sleep.

  // The state of a `local_shrink`.
  std::uint64_t survivors_digest;  ///< Valid while the rank asks to shrink.
  std::atomic<int> shrink_state;
  std::atomic<bool> is_deciding;  ///< A lock. Only that of island rank 0 is used.
  void* invitation;

  /// The steady clock's count when the rank's monitor last ran, or 0 if it has none.
  std::atomic<std::chrono::steady_clock::rep> last_alive;

  flight_recorder recorder;
  kernel_status kernels;

  /// The rank of the job that it waits for, or `nobody`.
  int awaited() const noexcept { return awaited_plus_one.load(std::memory_order_relaxed) - 1; }
};

/// The error for a wait on a rank that has `left`.
inline error departure_error(int rank) {
  return {errc::peer_lost,
          concat("rank ", rank,
                 " destroyed its communicator or ended while others waited for it in a call"),
          {rank}};
}

/// Publishes which rank this one waits for, until the scope ends.
class wait_scope {
 public:
  explicit wait_scope(rank_status& mine) noexcept : shown_(mine.awaited_plus_one) {}
  wait_scope(const wait_scope&) = delete;
  wait_scope& operator=(const wait_scope&) = delete;

  ~wait_scope() {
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

/// The host memory in which the ranks of an island share their state. It starts zeroed, and holds
/// the words that kernels access, then a `rank_status` for each rank, then an error slot for each
/// rank. Ranks are numbered within the island.
class status_block {
 public:
  static std::size_t bytes(int ranks) {
    return abort_flag_bytes(ranks) +
           static_cast<std::size_t>(ranks) * (sizeof(rank_status) + sizeof(serialized_error));
  }

  status_block(region memory, int ranks)
      : memory_(std::move(memory)),
        ranks_(ranks),
        statuses_(reinterpret_cast<rank_status*>(memory_.memory.get() + abort_flag_bytes(ranks))),
        errors_(reinterpret_cast<serialized_error*>(statuses_ + ranks)) {}

  const region& memory() const noexcept { return memory_; }
  abort_word* abort_flags() const noexcept { return start_of<abort_word>(memory_); }

  /// Zero until a host thread fails the communicator; then 1 + the rank whose slot has the error.
  std::atomic_ref<abort_word> host_abort_flag() const noexcept {
    return std::atomic_ref(abort_flags()[0]);
  }
  std::atomic_ref<abort_word> kernel_abort_flag(int rank) const noexcept {
    return std::atomic_ref(abort_flags()[1 + rank]);
  }

  /// A word for each rank, which is set once it runs no more kernels.
  abort_word* departures() const noexcept { return abort_flags() + 1 + ranks_; }

  /// A word for each rank, with the timeout of its kernels.
  abort_word* timeouts_ns() const noexcept { return departures() + ranks_; }

  std::span<rank_status> statuses() const noexcept { return {statuses_, statuses_ + ranks_}; }
  rank_status& status_of(int rank) const noexcept { return statuses_[rank]; }
  serialized_error& error_of(int rank) const noexcept { return errors_[rank]; }

 private:
  static std::size_t abort_flag_bytes(int ranks) {
    return round_up((1 + 3 * static_cast<std::size_t>(ranks)) * sizeof(abort_word),
                    alignof(rank_status));
  }

  region memory_;
  int ranks_;
  rank_status* statuses_;
  serialized_error* errors_;
};

}  // namespace plenum::detail
