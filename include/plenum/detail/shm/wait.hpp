#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/fault/diagnose.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/event_count.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/spin.hpp>

#include <sched.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

namespace plenum::detail {

/// How a host thread waits for ranks, which go by their `peer_table::wait_name`: it spins, then
/// yields, then sleeps.
class backoff_wait {
 public:
  /// If ranks outnumber cores, the awaited one may need this very core, so there is no spinning.
  explicit backoff_wait(detail::error_state& state)
      : errors_(state), mine_(state.mine()), spins_(state.peer_table().cores() == 0 ? 0 : 2000) {}

  detail::error_state& error_state() const noexcept { return errors_; }

  /// Wakes those who sleep on something this rank has just stored.
  void notify() const noexcept { mine_.event_count.ring(); }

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
    traced step(errors_.timeline(), activity::wait);
    for (int spin = 0; spin < spins_; ++spin) {
      step.peer = errors_.peer_table().rank_named(missing);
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
    const int missing = errors_.peer_table().rank_named(name);
    return {errc::timeout,
            concat("rank ", errors_.peer_table().rank(), " waited ",
                   name_duration(errors_.timeout()), " ", where, " for rank ", missing),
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
    for (wait_scope shown(mine_);;) {
      const int missing = poll();
      if (missing == nobody) return true;
      if (errors_.failed()) return false;
      step.peer = errors_.peer_table().rank_named(missing);

      const clock::time_point now = clock::now();
      if (now - began < yield_for) {
        sched_yield();
        continue;
      }

      // A rank of another island is heard through this one's own network thread.
      const peer_table& job = errors_.peer_table();
      const int island_rank = missing < job.island_size() ? missing : job.places().island_rank;
      rank_status& peer = errors_.status_block().status_of(island_rank);
      const std::uint32_t heard = peer.event_count.listen();
      const bool gone = peer.left.load();
      if (poll() != missing) continue;

      shown.await(step.peer);
      const std::uint64_t seen = progress_behind(island_rank);
      if (missing == watched && seen != progress) progressed = now;
      watched = missing;
      progress = seen;

      if (gone) {
        errors_.fail(departure_of(step.peer));
      } else if (now - progressed > errors_.timeout()) {
        const auto still = errors_.suspect(late(missing));
        progressed = clock::now() - std::chrono::duration_cast<clock::duration>(still);
      } else if (!errors_.failed()) {
        peer.event_count.sleep(heard, longest_sleep);
      }
    }
  }

  /// Changes when a rank makes progress, or one of the island that it waits for, and so on.
  std::uint64_t progress_behind(int island_rank) const {
    const peer_table& job = errors_.peer_table();
    std::uint64_t sum = 0;
    for (std::size_t links = 0; links < job.members().size(); ++links) {
      const rank_status& next = errors_.status_block().status_of(island_rank);
      sum += next.progress.load(std::memory_order_relaxed);
      const int awaited = next.awaited();
      if (awaited == job.rank() || !job.in_my_island(awaited)) break;
      island_rank = job.places().island_rank_of(awaited);
    }
    return sum;
  }

  detail::error_state& errors_;
  rank_status& mine_;
  int spins_;
};

}  // namespace plenum::detail
