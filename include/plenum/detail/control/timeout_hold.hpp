#pragma once

#include <plenum/detail/protocol/kernel_status.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/stopwatch.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

namespace plenum::detail {

/// Keeps the time in which a process was stopped out of its kernels' timeouts. A kernel and its
/// clock run on while the process is stopped. So a kernel that is overdue only says so, and times
/// out once the process lets it, which a stopped one cannot do.
class timeout_hold {
 public:
  using seconds = stopwatch::seconds;

  explicit timeout_hold(kernel_status& kernels) noexcept : kernels_(kernels) {}

  /// Call it at least every `stopwatch::interval`, so that a much longer gap shows a stop. The
  /// kernels then get as much time again, up to one `timeout`.
  void step(deadline now, seconds timeout) noexcept {
    const seconds gap = now - std::exchange(last_step_, now);
    owed_ = gap > 2 * stopwatch::interval ? std::min(owed_ + gap, timeout)
                                          : std::max(owed_ - gap, seconds());
    const bool is_overdue = std::atomic_ref(kernels_.is_overdue).exchange(0) != 0;
    // Two steps may come so close together that the kernel has not spoken again in between.
    if (is_overdue) last_overdue_ = now;
    hold(owed_ > seconds() || now > last_overdue_ + stopwatch::interval / 2);
  }

  /// Lets the kernels time out by themselves, since no further step will come.
  void release() noexcept { hold(false); }

 private:
  void hold(bool holds) noexcept { std::atomic_ref(kernels_.holds_timeout).store(holds ? 1 : 0); }

  kernel_status& kernels_;
  deadline last_step_ = after({});
  deadline last_overdue_ = deadline::min();
  seconds owed_{};
};

}  // namespace plenum::detail
