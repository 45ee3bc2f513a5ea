#pragma once

#include <plenum/detail/util/deadline.hpp>

#include <algorithm>
#include <chrono>
#include <utility>

namespace plenum::detail {

/// Measures the time in which this process has run. Its owner reads it at least every `interval`,
/// so a much longer gap means that the process was stopped, and most of that gap is left out.
class stopwatch {
 public:
  using seconds = std::chrono::duration<double>;

  static constexpr std::chrono::milliseconds interval{100};

  void restart(seconds from = {}) noexcept {
    last_read_ = after({});
    elapsed_ = from;
  }

  seconds elapsed() noexcept {
    const deadline before = std::exchange(last_read_, after({}));
    return elapsed_ += std::min<seconds>(last_read_ - before, 2 * interval);
  }

 private:
  deadline last_read_ = after({});
  seconds elapsed_{};
};

}  // namespace plenum::detail
