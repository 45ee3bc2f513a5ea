#include "support/catch.hpp"

#include <plenum/detail/control/timeout_hold.hpp>

#include <chrono>

namespace timeout_hold_tests {

using namespace std::chrono_literals;

namespace {

/// A process on a made-up clock, with a kernel that may be overdue.
struct process {
  plenum::detail::kernel_status kernels{};
  plenum::detail::timeout_hold hold{kernels};
  plenum::detail::deadline now = plenum::detail::after({});
  bool is_overdue = false;

  /// Returns whether the kernel may then time out.
  bool step_after(std::chrono::milliseconds gap) {
    if (is_overdue) kernels.is_overdue = 1;
    hold.step(now += gap, 10s);
    return kernels.holds_timeout == 0;
  }

  /// How long the process must run until that is so.
  std::chrono::milliseconds time_until_timeout() {
    auto passed = 100ms;
    while (passed < 1min && !step_after(100ms)) passed += 100ms;
    return passed;
  }
};

}  // namespace

TEST_CASE("a kernel may time out only while it is overdue, or once nothing holds it any more") {
  process mine;
  CHECK_FALSE(mine.step_after(100ms));
  mine.is_overdue = true;
  CHECK(mine.step_after(100ms));
  mine.is_overdue = false;
  CHECK(mine.step_after(0ms));
  CHECK_FALSE(mine.step_after(100ms));
  mine.hold.release();
  CHECK(mine.kernels.holds_timeout == 0);
}

TEST_CASE("a kernel gets back the time in which its process was stopped, up to the timeout") {
  const auto [stop, expected] = GENERATE(
      table<std::chrono::milliseconds, std::chrono::milliseconds>({{2950ms, 3s}, {1h, 10s}}));
  process mine;
  mine.step_after(0ms);
  mine.is_overdue = true;
  CHECK_FALSE(mine.step_after(stop));
  const std::chrono::milliseconds waited = mine.time_until_timeout();
  CHECK(waited >= expected);
  CHECK(waited <= expected + 100ms);
}

}  // namespace timeout_hold_tests
