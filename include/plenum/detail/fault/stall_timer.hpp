#pragma once

#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/util/deadline.hpp>

namespace plenum::detail {

/// The timeout rule of the host's waits. A timeout limits the time without progress, not the length
/// of a wait, so each loop restarts this timer whenever it sees progress.
class stall_timer {
 public:
  void restart() noexcept { progressed_ = after({}); }
  error_state::seconds elapsed() const noexcept { return after({}) - progressed_; }

  /// If the timeout has passed, asks for a diagnosis of `describe()` and returns true. Either that
  /// fails the communicator, or it finds progress that this rank could not see, and the timer goes
  /// on from the time of that progress.
  template <class Describe>
  bool diagnose_if_late(error_state& errors, const Describe& describe) {
    if (elapsed() <= errors.timeout()) return false;
    progressed_ = after(-errors.diagnose_and_fail(describe()));
    return true;
  }

 private:
  deadline progressed_ = after({});
};

}  // namespace plenum::detail
