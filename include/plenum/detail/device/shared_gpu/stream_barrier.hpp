#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/shm/wait.hpp>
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

/// The words by which the streams of several processes hand their buffers to the first one's
/// kernel. Each is set to a fixed value and reset by its reader, so graphs can replay them.
struct alignas(2 * cache_line) stream_barrier_slot {
  std::atomic<std::uint32_t>
      arrived;  ///< The call's number, from its stream's turn until the kernel's end.
  std::atomic<std::uint32_t> done;
  std::atomic<std::uint32_t>
      pulse;  ///< Set with every arrival, and reset by the rank's own watchdog.
};

/// One rank's view of those words, and the watchdog that ends its stream's waits on them. The
/// watchdog makes no CUDA call, so the driver cannot hold it up.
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
    error_state& state = island_->error_state();
    if (state.failed()) {
      release();
    } else if (const std::vector<int> absent = overdue(); !absent.empty()) {
      state.fail({errc::timeout,
                  concat("the stream of rank ", island_->peer_table().rank(), " waited ",
                         name_duration(state.timeout()), " for ", name_ranks(absent),
                         ", whose stream is held up or whose graph was not launched"),
                  absent});
    }
    return true;
  }

  std::vector<int> overdue() {
    stream_barrier_slot& mine = (*this)[island_->island_rank()];
    if (mine.pulse.load() != 0 || mine.arrived.load() == 0) {
      mine.pulse.store(0);
      waits_since_ = after({});
      suspect_ = nobody;
      return {};
    }
    std::vector<int> absent;
    int gone = nobody;
    for (int island_rank = 0; island_rank < island_->island_size(); ++island_rank) {
      const bool missing = (*this)[island_rank].arrived.load() == 0;
      if (missing) absent.push_back(island_->peer_table().member(island_rank));
      if ((missing || island_rank == 0) &&
          island_->error_state().status_block().status_of(island_rank).left.load()) {
        gone = island_rank;
      }
    }
    // The words change while they are read, so one sighting proves nothing.
    if (gone != nobody && gone == suspect_) {
      island_->error_state().fail(departure_of(island_->peer_table().member(gone)));
    }
    suspect_ = gone;
    if (absent.empty()) absent.push_back(island_->peer_table().member(0));
    return has_passed(waits_since_ + island_->error_state().stream_timeout()) ? absent
                                                                              : std::vector<int>();
  }

  /// Sets the words that this rank's stream waits on, for as long as it keeps resetting them.
  void release() {
    if (!std::exchange(failed_, true) && island_->island_rank() != 0) {
      // Until the first rank's stream has left the call, its kernel may be using this one's
      // buffers.
      nap_until(after(std::chrono::seconds(2)), [this] { return (*this)[0].arrived.load() == 0; });
    }
    constexpr int quiet_turns = 20;
    for (int quiet = 0; quiet < quiet_turns; ++quiet) {
      const auto set = [&](std::atomic<std::uint32_t>& word) {
        if (word.load() != 0) return;
        word.store(1);
        quiet = 0;
      };
      if (island_->island_rank() != 0) set((*this)[island_->island_rank()].done);
      for (int island_rank = 1; island_->island_rank() == 0 && island_rank < island_->island_size();
           ++island_rank) {
        set((*this)[island_rank].arrived);
      }
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }

  std::shared_ptr<island> island_;
  region memory_;
  deadline waits_since_ = deadline::max();
  int suspect_ = nobody;
  bool failed_ = false;
  ticker watchdog_;
};

}  // namespace plenum::detail
