#pragma once

// Runs ranks in processes of their own. The test's process must have no other thread, and must not
// have used CUDA.

#include "support/outcome.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <string_view>
#include <vector>

namespace rig {

/// Memory that the ranks of a job share apart from plenum. It starts zeroed.
struct common {
  std::array<std::byte, 128> id;
  std::atomic<int> has_id;
  std::atomic<int> counters[4];
  std::atomic<int> processes[8];  ///< Room for the ids of the ranks' processes.

  /// Times of the steady clock: that of a fault, and the last at which a rank heard of it.
  std::atomic<std::chrono::steady_clock::rep> struck, noticed;

  void note_strike() { struck = std::chrono::steady_clock::now().time_since_epoch().count(); }
  void note_delay() { noticed = std::chrono::steady_clock::now().time_since_epoch().count(); }
};

/// Runs `body(rank, common)` on a thread of the process `processes[rank]`. A rank whose process
/// ends badly has the outcome `errc::system` with "killed" or "exit status".
std::vector<outcome> run_processes(const std::vector<int>& processes,
                                   const std::function<void(int, common&)>& body);

/// The longest time from `note_strike` to `note_delay` in any job so far.
std::chrono::duration<double> longest_delay();

/// Throws unless the calling rank's process is soon down to the threads and descriptors with which
/// it began, and to no shared memory of plenum's. It must be the only rank there.
void expect_nothing_left();

/// A rank's check. Throws unless `holds`.
void expect(bool holds, std::string_view what);

/// Returns once `counter` has reached `value`.
void await(const std::atomic<int>& counter, int value);

/// Whether no rank failed. If one did, the test shows how.
bool all_succeeded(const std::vector<outcome>& outcomes);

}  // namespace rig
