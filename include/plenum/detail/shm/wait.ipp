#pragma once

#include <plenum/detail/fault/stall_timer.hpp>
#include <plenum/detail/shm/wait.hpp>
#include <plenum/detail/topology/peer_table.hpp>

#include <sched.h>

#include <chrono>

namespace plenum::detail {

// If there are more ranks than cores, the awaited rank may need this core, so nobody spins.
backoff_wait::backoff_wait(detail::error_state& errors)
    : errors_(errors), mine_(errors.mine()), spins_(errors.peer_table().cores() == 0 ? 0 : 2000) {}

int backoff_wait::rank() const noexcept { return errors_.peer_table().rank(); }

int backoff_wait::rank_named(int name) const noexcept {
  return errors_.peer_table().rank_named(name);
}

error backoff_wait::timeout_error(int name, std::string_view where) const {
  return {errc::timeout,
          concat("rank ", rank(), " waited ", name_duration(errors_.timeout()), " ", where,
                 " for rank ", rank_named(name)),
          {rank_named(name)}};
}

bool backoff_wait::yield_then_sleep(const callbacks& caller, bool serves_others,
                                    traced& step) const {
  // A kernel that fails wakes nobody, so every sleep has a limit.
  const std::chrono::microseconds longest_sleep(serves_others ? 200 : 10'000);
  const deadline stop_yielding = after(std::chrono::microseconds(200));
  const peer_table& job = errors_.peer_table();
  stall_timer stall;
  int watched = nobody;
  std::uint64_t progress = 0;
  for (wait_scope shown(mine_);;) {
    const int missing = caller.call_poll(caller.poll);
    if (missing == nobody) return true;
    if (errors_.failed()) return false;
    step.peer = rank_named(missing);
    if (!has_passed(stop_yielding)) {
      sched_yield();
      continue;
    }

    // Data from another island arrives through this rank's own proxy thread.
    const int island_rank = missing < job.island_size() ? missing : job.places().island_rank;
    rank_status& peer = errors_.status_block().status_of(island_rank);
    const std::uint32_t key = peer.event_count.prepare_wait();
    const bool gone = peer.left.load();
    if (caller.call_poll(caller.poll) != missing) continue;

    shown.await(step.peer);
    const std::uint64_t seen = progress_behind(island_rank);
    if (missing == watched && seen != progress) stall.restart();
    watched = missing;
    progress = seen;

    const auto describe = [&] { return caller.call_late(caller.late, missing); };
    if (gone) {
      errors_.fail(departure_error(step.peer));
    } else if (!stall.diagnose_if_late(errors_, describe) && !errors_.failed() &&
               !caller.call_sleep(caller.sleep, missing)) {
      peer.event_count.wait(key, longest_sleep);
    }
  }
}

/// Adds up the progress counters of a rank, of the rank that it waits for, and so on in the island.
std::uint64_t backoff_wait::progress_behind(int island_rank) const {
  const peer_table& job = errors_.peer_table();
  std::uint64_t sum = 0;
  for (int links = 0; links < job.island_size(); ++links) {
    const rank_status& next = errors_.status_block().status_of(island_rank);
    sum += next.progress.load(std::memory_order_relaxed);
    const int awaited = next.awaited();
    if (awaited == job.rank() || !job.in_my_island(awaited)) break;
    island_rank = job.places().island_rank_of(awaited);
  }
  return sum;
}

}  // namespace plenum::detail
