#pragma once

#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/util/stopwatch.hpp>

namespace plenum::detail {

/// The timeout rule of the host's waits. A timeout limits the time without progress, not the length
/// of a wait, so each loop restarts this timer whenever it sees progress. Time in which the process
/// was stopped does not count.
class stall_timer : public stopwatch {
 public:
  /// If the timeout has passed, asks for a diagnosis of `describe()` and returns true. Either that
  /// fails the communicator, or it finds progress that this rank could not see, and the timer goes
  /// on from the time of that progress.
  template <class Describe>
  bool diagnose_if_late(error_state& errors, const Describe& describe) {
    if (elapsed() <= errors.timeout()) return false;
    restart(errors.diagnose_and_fail(describe()));
    return true;
  }
};

}  // namespace plenum::detail
