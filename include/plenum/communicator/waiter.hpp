#pragma once

#include <plenum/algorithm/lane.hpp>
#include <plenum/communicator/bell.hpp>
#include <plenum/communicator/board.hpp>
#include <plenum/communicator/health.hpp>
#include <plenum/communicator/inquest.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/spin.hpp>
#include <plenum/core/timeline.hpp>

#include <sched.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

namespace plenum::detail {

/// How a host thread waits for ranks, which go by their `roster::wait_name`: it spins, then yields,
/// then sleeps.
class waiter {
 public:
  /// If ranks outnumber cores, the awaited one may need this very core, so there is no spinning.
  explicit waiter(detail::health& state)
      : health_(state), mine_(state.mine()), spins_(state.roster().cores() == 0 ? 0 : 2000) {}

  detail::health& health() const noexcept { return health_; }

  /// Wakes those who sleep on something this rank has just stored.
  void notify() const noexcept { mine_.bell.ring(); }

  /// Shows that this rank is at work, which keeps its peers from timing out.
  void show_progress() const noexcept {
    mine_.progress.store(mine_.progress.load(std::memory_order_relaxed) + 1,
                         std::memory_order_relaxed);
  }

  /// Calls `poll()` until it names `nobody` as the rank that is missing. Returns false once the
  /// communicator has failed, with `late(missing)` as the suspicion if the time runs out.
  /// Only the missing rank can wake the thread, so one that `attends_others` only naps.
  template <class Poll, class Late>
  bool wait(Poll& poll, const Late& late, bool attends_others = false) const {
    int missing = poll();
    if (missing == nobody) return true;
    traced step(health_.timeline(), activity::wait);
    for (int spin = 0; spin < spins_; ++spin) {
      step.peer = health_.roster().rank_named(missing);
      relax_cpu();
      missing = poll();
      if (missing == nobody) return true;
    }
    // Kernels raise alarms but ring no bell.
    const std::chrono::microseconds longest_sleep(attends_others ? 200 : 10'000);
    return wait_patiently(std::ref(poll), std::cref(late), longest_sleep, step);
  }

  template <class Poll>
  bool wait(Poll& poll) const {
    return wait(poll, [this](int name) { return lateness_of(name, "within a call"); });
  }

  error lateness_of(int name, std::string_view where) const {
    const int missing = health_.roster().rank_named(name);
    return {errc::timeout,
            concat("rank ", health_.roster().rank(), " waited ", name_duration(health_.timeout()),
                   " ", where, " for rank ", missing),
            {missing}};
  }

 private:
  bool wait_patiently(const std::function<int()>& poll, const std::function<error(int)>& late,
                      std::chrono::microseconds longest_sleep, traced& step) const {
    using clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds yield_for(200);
    const clock::time_point began = clock::now();
    clock::time_point progressed = began;
    int watched = nobody;
    std::uint64_t progress = 0;
    for (vigil shown(mine_);;) {
      const int missing = poll();
      if (missing == nobody) return true;
      if (health_.failed()) return false;
      step.peer = health_.roster().rank_named(missing);

      const clock::time_point now = clock::now();
      if (now - began < yield_for) {
        sched_yield();
        continue;
      }

      // A rank of another island is heard through this one's own network thread.
      const roster& job = health_.roster();
      const int seat = missing < job.seats() ? missing : job.places().seat;
      presence& peer = health_.board().presence_of(seat);
      const std::uint32_t heard = peer.bell.listen();
      const bool gone = peer.left.load();
      if (poll() != missing) continue;

      shown.await(step.peer);
      const std::uint64_t seen = progress_behind(seat);
      if (missing == watched && seen != progress) progressed = now;
      watched = missing;
      progress = seen;

      if (gone) {
        health_.fail(departure_of(step.peer));
      } else if (now - progressed > health_.timeout()) {
        const auto still = health_.suspect(late(missing));
        progressed = clock::now() - std::chrono::duration_cast<clock::duration>(still);
      } else if (!health_.failed()) {
        peer.bell.sleep(heard, longest_sleep);
      }
    }
  }

  /// Changes when a rank makes progress, or one of the island that it waits for, and so on.
  std::uint64_t progress_behind(int seat) const {
    const roster& job = health_.roster();
    std::uint64_t sum = 0;
    for (std::size_t links = 0; links < job.members().size(); ++links) {
      const presence& next = health_.board().presence_of(seat);
      sum += next.progress.load(std::memory_order_relaxed);
      const int awaited = next.awaited();
      if (awaited == job.rank() || !job.is_mate(awaited)) break;
      seat = job.places().seat_of(awaited);
    }
    return sum;
  }

  detail::health& health_;
  presence& mine_;
  int spins_;
};

}  // namespace plenum::detail
