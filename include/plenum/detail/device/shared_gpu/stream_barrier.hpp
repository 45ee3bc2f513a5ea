#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/fault/stall_timer.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/detail/util/ticker.hpp>
#include <plenum/memory/region.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The flags by which the streams of several processes hand their buffers to the kernel of island
/// rank 0. Each is set to a fixed value and reset by its reader, so graphs can replay them.
struct alignas(2 * cache_line) stream_barrier_slot {
  /// The call's number, from when the rank's stream reaches the call until the kernel ends.
  std::atomic<std::uint32_t> arrived;
  std::atomic<std::uint32_t> done;
  std::atomic<std::uint32_t> new_arrival;  ///< Set at every arrival; the rank's watchdog resets it.
};

/// One rank's view of those flags. A stream's wait has no timeout, so a watchdog thread ends it
/// when the communicator fails. The watchdog makes no CUDA call, so the driver cannot block it.
class stream_barrier {
 public:
  static std::size_t bytes(int island_size) {
    return static_cast<std::size_t>(island_size) * sizeof(stream_barrier_slot);
  }

  stream_barrier(std::shared_ptr<island> members, region shared)
      : island_(std::move(members)),
        memory_(std::move(shared)),
        watchdog_([this] { return watch(); }) {}

  stream_barrier_slot& operator[](int island_rank) const noexcept {
    return start_of<stream_barrier_slot>(memory_)[island_rank];
  }

 private:
  bool watch() {
    errors_.failed() ? release() : check_progress();
    return true;
  }

  void check_progress() {
    const peer_table& job = island_->peer_table();
    stream_barrier_slot& mine = (*this)[island_->island_rank()];
    if (mine.new_arrival.load() != 0 || mine.arrived.load() == 0) {
      mine.new_arrival.store(0);
      stall_.restart();
      last_gone_ = nobody;
      return;
    }
    std::vector<int> absent;
    int gone = nobody;
    for (int peer = 0; peer < job.island_size(); ++peer) {
      const bool missing = (*this)[peer].arrived.load() == 0;
      if (missing) absent.push_back(job.member(peer));
      if ((missing || peer == 0) && errors_.status_block().status_of(peer).left) gone = peer;
    }
    // The flags change while they are read, so a departure must be seen twice in a row.
    if (gone != nobody && gone == last_gone_) errors_.fail(departure_error(job.member(gone)));
    last_gone_ = gone;

    // The flags show who is late, so there is no need to ask for a diagnosis.
    if (stall_.elapsed() < errors_.stream_timeout()) return;
    if (absent.empty()) absent.push_back(job.member(0));
    errors_.fail({errc::timeout,
                  concat("the stream of rank ", job.rank(), " waited ",
                         name_duration(errors_.timeout()), " for ", name_ranks(absent),
                         ", whose stream is held up or whose graph was not launched"),
                  absent});
  }

  /// Sets the flags that this rank's stream waits on, again and again until the stream has drained.
  void release() {
    const int me = island_->island_rank();
    if (!std::exchange(failed_, true) && me != 0) {
      // Until the stream of rank 0 has left the call, its kernel may be using this rank's buffers.
      poll_until(after(std::chrono::seconds(2)), [this] { return (*this)[0].arrived.load() == 0; });
    }
    constexpr int quiet_turns = 20;
    for (int quiet = 0; quiet < quiet_turns; ++quiet) {
      const auto set = [&](std::atomic<std::uint32_t>& word) {
        if (word.load() != 0) return;
        word.store(1);
        quiet = 0;
      };
      if (me != 0) set((*this)[me].done);
      for (int peer = 1; me == 0 && peer < island_->island_size(); ++peer) {
        set((*this)[peer].arrived);
      }
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }

  std::shared_ptr<island> island_;
  error_state& errors_ = island_->error_state();
  region memory_;
  stall_timer stall_;
  int last_gone_ = nobody;
  bool failed_ = false;
  ticker watchdog_;
};

}  // namespace plenum::detail
