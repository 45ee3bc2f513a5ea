#pragma once

// Runs a job in which one rank has a fault, and checks the errors that the others report.

#include "support/fault_scenario.hpp"
#include "support/fault_worker.hpp"
#include "support/job.hpp"
#include "support/rig.hpp"
#include "support/variable.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace faults {

using plenum::errc;

/// One rank's part in a job with a fault.
class actor {
 public:
  actor(const fault& scenario, communicator& comm, rig::common& shared)
      : scenario_(scenario), comm_(comm), shared_(shared), rank_(comm.rank()) {}

  void play() {
    const rig::outcome end = rig::outcome::of([this] { call_until_failure(); });
    if (std::ranges::count(culprits_, rank_) != 0 && scenario_.hits_process()) pause();
    if (end.message == "thrown") return;
    if (scenario_.what == kind::kill) shared_.note_delay();
    const rig::outcome checked = rig::outcome::of([&] {
      check(end);
      if (scenario_.shrinks && (scenario_.what != kind::idle || rank_ != scenario_.victim)) {
        shrink_and_continue();
      }
    });
    if (++done() == scenario_.size() - static_cast<int>(culprits_.size()) &&
        scenario_.what == kind::stop) {
      kill(stopped_process(), SIGKILL);
    }
    expect(!checked.code, checked.message);
  }

 private:
  // Only a fault that is meant to time out gets a timeout short enough to expire.
  static constexpr auto short_timeout = rig::on_device ? 2000ms : 600ms;

  std::atomic<int>& ready() const { return shared_.counters[0]; }
  std::atomic<int>& done() const { return shared_.counters[1]; }
  std::atomic<int>& stopped_process() const { return shared_.counters[2]; }

  void call_until_failure() {
    worker calls(comm_, scenario_.count + 4);
#if defined(__CUDACC__)
    const auto replay =
        scenario_.replays ? calls.capture(scenario_.subject, scenario_.count) : nullptr;
#else
    const std::function<void(std::uint64_t)> replay;
#endif
    ++ready();
    rig::await(ready(), scenario_.size());
    const std::jthread fault_thread([this](const std::stop_token& ended) { interfere(ended); });

    const std::uint64_t fault_round = scenario_.when == moment::before ? 0 : 2;
    for (std::uint64_t round = 0;; ++round) {
      const bool injects_now =
          rank_ == scenario_.victim && round == fault_round && scenario_.when != moment::during;
      if (injects_now) inject();
      if (injects_now && scenario_.what == kind::skip) continue;
      const kind difference = injects_now ? scenario_.what : kind::idle;
      replay ? replay(round)
             : calls.run(scenario_.subject, scenario_.count + round % 3, round, difference);
    }
  }

  void interfere(const std::stop_token& ended) {
    if (rank_ == scenario_.victim && scenario_.when == moment::during) {
      std::this_thread::sleep_for(scenario_.delay);
      inject();
    }
    while (!ended.stop_requested() && shared_.struck == 0) std::this_thread::sleep_for(1ms);
    if (scenario_.times_out()) comm_.set_timeout(short_timeout);
  }

  void inject() {
    stopped_process() = getpid();
    shared_.note_strike();
    if (scenario_.hits_process()) raise(scenario_.what == kind::kill ? SIGKILL : SIGSTOP);
    if (scenario_.what == kind::abort) comm_.abort();
    if (scenario_.what == kind::raise) {
      // Unwinding frees memory, and CUDA would first wait for the local peers' graphs to time out.
      if (scenario_.replays) comm_ = {};
      throw plenum::error(errc::system, "thrown");
    }
    while (scenario_.what == kind::idle && !comm_.status()) std::this_thread::sleep_for(1ms);
  }

  void check(const rig::outcome& end) const {
    errc expected = scenario_.what == kind::abort ? errc::aborted : errc::peer_lost;
    if (scenario_.times_out()) expected = errc::timeout;
    if (scenario_.is_mismatch()) expected = errc::mismatch;
    // When only two ranks compare their calls, neither can be singled out.
    const bool is_named = scenario_.is_mismatch() && scenario_.is_checked_pairwise()
                              ? std::ranges::count(end.ranks, scenario_.victim) == 1
                              : !end.ranks.empty() && std::ranges::includes(culprits_, end.ranks);
    expect(end.code == expected && (is_named || scenario_.may_hide_culprit()),
           concat("the right error and rank, not ", plenum::detail::name_ranks(end.ranks), ": ",
                  end.message));
    expect(comm_.status() == expected, "the failure sticks");
  }

  void shrink_and_continue() {
    const bool costs_ranks = !scenario_.is_mismatch() && scenario_.what != kind::abort;
    const auto is_lost = [&](int rank) {
      return costs_ranks && std::ranges::count(culprits_, rank) != 0;
    };
    int before_me = 0;
    for (int rank = 0; rank < rank_; ++rank) before_me += is_lost(rank) ? 0 : 1;
    if (scenario_.times_out()) comm_.set_timeout(2 * short_timeout);
    // A stopped process is not known to be gone, so half of the ranks with rank 0 outvote the rest.
    const bool is_outvoted =
        scenario_.what == kind::stop && is_lost(0) && 2 * std::ssize(culprits_) >= scenario_.size();
    if (is_outvoted) {
      const auto end = rig::outcome::of([&] { comm_ = comm_.shrink(); });
      expect(end.code == errc::unreachable && end.ranks == culprits_, end.message);
    }
    communicator rest = comm_.shrink(is_outvoted ? culprits_ : std::vector<int>());
    rest.set_timeout(60s);
    expect(rest.rank() == before_me, "the old order");
    expect(rest.size() == scenario_.size() - (costs_ranks ? std::ssize(culprits_) : 0),
           "all survivors");
    worker(rest, scenario_.count).run(scenario_.subject, scenario_.count, 99);
  }

  const fault& scenario_;
  communicator& comm_;
  rig::common& shared_;
  int rank_;
  std::vector<int> culprits_ = scenario_.culprits();
};

/// The outcomes of the ranks that were not to be killed. Those that have a process to themselves
/// also check that they leave nothing behind.
inline std::vector<rig::outcome> stage_once(const fault& scenario) {
  plenum::options options = rig::job_options();
  options.timeout = 1h;
  options.scratch_bytes = 256 << 10;
  options.launch = scenario.launch;
  // A UCX with CUDA support starts the driver, which keeps its threads and descriptors until the
  // process ends. They would count as left behind.
  std::optional<rig::variable> without_cuda;
  if (!rig::on_device) without_cuda.emplace("UCX_MODULES", "^cuda");
  auto outcomes = rig::run_job<communicator>(
      scenario.places, options, [&](communicator& comm, rig::common& shared) {
        const auto beside = std::ranges::count(scenario.places, scenario.process_of(comm.rank()));
        actor(scenario, comm, shared).play();
        comm = {};
        if (beside == 1 && !rig::on_device) rig::expect_nothing_left();
      });
  if (!scenario.hits_process()) return outcomes;
  for (const int rank : scenario.culprits()) {
    rig::outcome& end = outcomes[static_cast<std::size_t>(rank)];
    if (end.message == "killed 9") end = {};
  }
  return outcomes;
}

/// The kernel of a killed process may fault on memory that has gone with it, and MPS passes that
/// fault to all its clients. That is rare and says nothing about plenum, so such a run is repeated.
inline std::vector<rig::outcome> stage(const fault& scenario) {
  std::vector<rig::outcome> outcomes = stage_once(scenario);
  const auto has_faulted = [](const rig::outcome& end) {
    return end.message.find("cudaErrorIllegalAddress") != std::string::npos;
  };
  const bool may_share_fault =
      scenario.hits_process() && !plenum::detail::setting("CUDA_MPS_PIPE_DIRECTORY").empty();
  if (!may_share_fault || std::ranges::none_of(outcomes, has_faulted)) return outcomes;
  std::cerr << "repeated after a fault under MPS: " << scenario << '\n';
  return stage_once(scenario);
}

}  // namespace faults
