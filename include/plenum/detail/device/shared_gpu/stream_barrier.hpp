#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/fault/history.hpp>
#include <plenum/detail/fault/kernel_error.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/fault/stall_timer.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/ticker.hpp>
#include <plenum/memory/region.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// What a rank's stream shows to the rank that launches a round's kernel for all. Every word is set
/// to a value that is fixed when the call is made, so graphs can replay them.
struct alignas(2 * cache_line) stream_barrier_slot {
  /// The same for all rounds of a call.
  struct offer {
    rank_buffers buffers;  ///< As the launching rank has mapped them.
    std::uint32_t digest;
    std::uint16_t launcher;
    std::uint16_t is_staged;
  };

  offer offered;
  /// Set from when the stream reaches a round until the round's kernel has ended.
  alignas(std::uint64_t) std::atomic<std::uint32_t> busy;
  std::atomic<std::uint32_t> new_arrival;  ///< Set at every arrival; the rank's watchdog resets it.
};

/// One rank's view of those slots. A stream's wait has no timeout, so a watchdog thread ends it
/// when the communicator fails. The watchdog makes no CUDA call, so the driver cannot block it.
class stream_barrier {
 public:
  static std::size_t bytes(int island_size) {
    const auto ranks = static_cast<std::size_t>(island_size);
    return ranks * (sizeof(stream_barrier_slot) + ranks * sizeof(std::uint32_t));
  }

  stream_barrier(std::shared_ptr<island> members, region shared)
      : island_(std::move(members)),
        memory_(std::move(shared)),
        watchdog_([this] { return watch(); }) {}

  stream_barrier_slot& operator[](int island_rank) const noexcept {
    return start_of<stream_barrier_slot>(memory_)[island_rank];
  }

  /// The word on which the stream of `launcher` waits for `island_rank`, and which it resets.
  std::atomic<std::uint32_t>& arrived(int launcher, int island_rank) const noexcept {
    return reinterpret_cast<std::atomic<std::uint32_t>*>(
        &(*this)[ranks_])[launcher * ranks_ + island_rank];
  }

 private:
  bool watch() {
    errors_.failed() ? release() : check_progress();
    return true;
  }

  int launcher() const { return load_live((*this)[me_].offered.launcher) % ranks_; }

  std::optional<call_note> call_of(int island_rank) const {
    return arrival_of(errors_.status_block().status_of(island_rank).kernels);
  }

  /// Shows whom the stream waits for, without erasing what a kernel of messages shows.
  void show_wait(int peer) {
    if (std::exchange(shown_, peer) == nobody && peer == nobody) return;
    std::atomic_ref(errors_.mine().kernels.awaited).store(static_cast<unsigned>(peer + 1));
  }

  void check_progress() {
    const peer_table& job = island_->peer_table();
    stream_barrier_slot& mine = (*this)[me_];
    if (mine.new_arrival.load() != 0 || mine.busy.load() == 0) {
      mine.new_arrival.store(0);
      stall_.restart();
      show_wait(nobody);
      last_finding_ = {};
      return;
    }
    finding found;
    std::vector<int> absent;
    for (int peer = 0; peer < ranks_; ++peer) {
      const bool missing = (*this)[peer].busy.load() == 0;
      if (missing) absent.push_back(job.member(peer));
      if ((missing || peer == launcher()) && errors_.status_block().status_of(peer).left) {
        found.gone = peer;
      }
      if (load_live((*this)[peer].offered.digest) != load_live(mine.offered.digest)) {
        found.differs = peer;
      }
    }
    if (!absent.empty()) found.differs = nobody;
    const std::optional<call_note> own = call_of(me_);
    if (own) show_wait(absent.empty() ? nobody : job.places().island_rank_of(absent.front()));

    // The slots change while they are read, so a fault must be seen twice in a row.
    const finding last = std::exchange(last_finding_, found);
    if (found.differs != nobody && found.differs == last.differs) {
      return errors_.fail(mismatch_with(found.differs));
    }
    if (found.gone != nobody && found.gone == last.gone) {
      return errors_.fail(departure_error(job.member(found.gone)));
    }
    if (stall_.elapsed() < errors_.stream_timeout()) return;
    if (absent.empty()) absent.push_back(job.member(launcher()));
    if (own) {
      return errors_.fail(diagnose_stream_timeout(errors_, job.rank(), absent.front(), own->entry));
    }
    errors_.fail({errc::timeout,
                  concat("the stream of rank ", job.rank(), " waited ",
                         name_duration(errors_.timeout()), " for ", name_ranks(absent),
                         ", whose stream is held up or whose graph was not launched"),
                  absent});
  }

  error mismatch_with(int other) const {
    const peer_table& job = island_->peer_table();
    table<signature> calls(ranks_);
    table<std::string> sites(ranks_);
    std::uint64_t number = 0;
    for (int peer = 0; peer < ranks_; ++peer) {
      const std::optional<call_note> note = call_of(peer);
      if (!note) {
        return other_call_error(concat("the stream of rank ", job.rank()), job.rank(),
                                job.member(other));
      }
      calls[peer] = note->entry.call;
      if (note->file[0] != '\0') sites[peer] = concat(note->file, ":", note->entry.line);
      number = std::max(number, note->entry.number);
    }
    return describe_mismatch(number, job.members(), calls, sites);
  }

  /// Sets the words that this rank's stream waits on, again and again until the stream has drained.
  void release() {
    // Until the launcher's stream has left the round, its kernel may be using this rank's buffers.
    // Other watchdogs share this thread, so it does not wait here.
    if (!held_until_) held_until_ = after(std::chrono::seconds(2));
    if (launcher() != me_ && (*this)[me_].busy.load() != 0 &&
        (*this)[launcher()].busy.load() != 0 && deadline::clock::now() < *held_until_) {
      return;
    }
    held_until_ = deadline::min();
    constexpr int quiet_turns = 20;
    for (int quiet = 0; quiet < quiet_turns; ++quiet) {
      const auto set = [&](std::atomic<std::uint32_t>& word, std::uint32_t value) {
        if (word.load() == value) return;
        word.store(value);
        quiet = 0;
      };
      // A launcher stays busy until its kernel has ended, which its peers rely on above.
      if (launcher() != me_) set((*this)[me_].busy, 0);
      for (int peer = 0; peer < ranks_; ++peer) set(arrived(me_, peer), 1);
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }

  struct finding {
    int gone = nobody;
    int differs = nobody;
  };

  std::shared_ptr<island> island_;
  error_state& errors_ = island_->error_state();
  int me_ = island_->island_rank();
  int ranks_ = island_->island_size();
  region memory_;
  stall_timer stall_;
  finding last_finding_;
  int shown_ = nobody;
  std::optional<deadline> held_until_;  ///< Set once the communicator has failed.
  ticker watchdog_;
};

}  // namespace plenum::detail
