#pragma once

// For tests in which processes create their communicators themselves.

#include "support/job.hpp"

#include <chrono>
#include <cstddef>
#include <numeric>
#include <string>
#include <vector>

namespace rig {

/// The argument of `run_processes` for a process a rank.
inline std::vector<int> apart(int processes) {
  std::vector<int> all(static_cast<std::size_t>(processes));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

inline void check_sum(plenum::host_communicator& comm, std::size_t count = 10'000) {
  std::vector<int> x(count, comm.rank() + 1);
  plenum::all_reduce(comm, x);
  expect(x == std::vector<int>(count, comm.size() * (comm.size() + 1) / 2), "the right sum");
}

inline plenum::options on_host(int host,
                               std::chrono::milliseconds timeout = std::chrono::seconds(30)) {
  return {.timeout = timeout, .network_interface = "lo", .host_id = std::to_string(host)};
}

}  // namespace rig
