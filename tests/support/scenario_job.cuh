#pragma once

// Runs many scenarios in one job, since a process takes a second to start CUDA. Each gets fresh
// communicators and is reported by name, so one that fails does not hide the rest.
//
// If PLENUM_TEST_SCENARIO is set, only the scenarios whose names contain it are run.

#include "support/catch.hpp"
#include "support/processes.hpp"
#include "support/scenario_rank.cuh"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace scenarios {

/// `Comm` is a communicator behind one of plenum's interfaces. It can be empty and be moved, and
/// has `split()`, which gives a new one of the same ranks with a short timeout, and `abort()`.
template <class Comm>
struct rank_of : rank_base {
  using rank_base::rank_base;

  Comm comm;
  Comm other;  ///< Empty, unless the scenario splits it off `comm`.
};

template <class Comm>
struct scenario {
  std::string name;
  std::function<void(rank_of<Comm>&)> run;
  bool needs_processes = false;
};

/// What the ranks note of one scenario, in shared memory.
struct record {
  static constexpr int most_ranks = 4;

  progress shared;
  std::atomic<int> begun, ended, passed;
  char failures[most_ranks][1024];
};

template <class Comm>
void run_scenario(const scenario<Comm>& next, record& notes, rank_of<Comm>& me, Comm& world) {
  alarm(20);  // ends a hang that the communicator's timeout does not
  ++notes.begun;
  me.begin(notes.shared);
  me.comm = world.split();
  try {
    next.run(me);
    me.meet();
    ++notes.passed;
  } catch (const std::exception& failure) {
    std::string_view(failure.what()).copy(notes.failures[me.rank], sizeof(notes.failures[0]) - 1);
    notes.shared.has_failed = true;
    cudaGraph_t unfinished = nullptr;
    plenum::detail::ignore(cudaStreamEndCapture(me.stream, &unfinished));
    me.comm.abort();
    me.other.abort();
  }
  ++notes.ended;
  rig::await(notes.ended, me.size);
  cuda(cudaDeviceSynchronize());
  me.other = Comm();
  me.comm = Comm();
}

inline void report(const std::string& name, const record& notes, int size) {
  std::string text = concat("scenario: ", name);
  if (notes.ended < size) text += notes.begun == 0 ? "\nwas not run" : "\nhung or crashed";
  for (int rank = 0; rank < size; ++rank) {
    const char* const failure = notes.failures[rank];
    if (*failure != '\0') text += concat("\nrank ", rank, ": ", failure);
  }
  INFO(text);
  CHECK(notes.passed.load() == size);
}

/// Runs `all` on ranks in `processes`, as `rig::run_processes` places them. Each rank gets its
/// first communicator from `join(rank, size, common)`.
template <class Comm, class Join>
void run_scenarios(const std::vector<int>& processes, std::vector<scenario<Comm>> all,
                   const Join& join) {
  const auto size = static_cast<int>(processes.size());
  REQUIRE(size <= record::most_ranks);
  const bool shares_process = std::ranges::count(processes, processes.front()) > 1;
  const char* const only = std::getenv("PLENUM_TEST_SCENARIO");  // NOLINT(concurrency-mt-unsafe)
  std::erase_if(all, [&](const scenario<Comm>& next) {
    return (next.needs_processes && shares_process) ||
           (only != nullptr && next.name.find(only) == std::string::npos);
  });
  if (all.empty()) return;

  const std::size_t bytes = all.size() * sizeof(record);
  void* const pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  const std::shared_ptr<void> mapping(pages, [bytes](void* start) { munmap(start, bytes); });
  auto* const records = static_cast<record*>(pages);

  // If a scenario takes the job with it, a new job goes on with the next one.
  std::size_t first = 0;
  for (int job = 0; job < 3 && first < all.size(); ++job) {
    const auto outcomes = rig::run_processes(processes, [&](int rank, rig::common& shared) {
      rank_of<Comm> me(rank, size, shares_process);
      // A client that cannot reach the daemon silently runs without it.
      // NOLINTNEXTLINE(concurrency-mt-unsafe)
      expect(std::getenv("CUDA_MPS_PIPE_DIRECTORY") == nullptr || is_under_mps(), "MPS is in use");
      // A short timeout must not include the time that CUDA takes to start.
      ++shared.counters[0];
      rig::await(shared.counters[0], size);
      Comm world = join(rank, size, shared);
      for (std::size_t i = first; i < all.size(); ++i) run_scenario(all[i], records[i], me, world);
    });
    CHECK(rig::all_succeeded(outcomes));
    while (first < all.size() && records[first].begun != 0) ++first;
    if (first == 0) return;
  }
  for (std::size_t i = 0; i < all.size(); ++i) report(all[i].name, records[i], size);
}

}  // namespace scenarios
