#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>
#include <ctime>

namespace plenum::detail {

/// Lets threads sleep on a futex until a rank has stored something. It works in memory that
/// processes share, starts as zero bytes, and makes a system call only if a thread sleeps.
class event_count {
 public:
  void notify_all() noexcept {
    if ((word_.fetch_add(one_event) & has_sleepers) == 0) return;
    word_.fetch_and(~has_sleepers);
    futex(FUTEX_WAKE, INT_MAX, nullptr);
  }

  /// Call this, check the awaited condition once more, then pass the result to `wait`.
  std::uint32_t prepare_wait() noexcept { return word_.fetch_or(has_sleepers) | has_sleepers; }

  /// Returns at the first notification since `prepare_wait`, after `limit` (which must be under a
  /// second), or spuriously.
  void wait(std::uint32_t key, std::chrono::nanoseconds limit) noexcept {
    const timespec duration{0, limit.count()};
    futex(FUTEX_WAIT, key, &duration);
  }

 private:
  static constexpr std::uint32_t has_sleepers = 1;
  static constexpr std::uint32_t one_event = 2;

  void futex(int operation, std::uint32_t value, const timespec* limit) noexcept {
    syscall(SYS_futex, &word_, operation, value, limit, nullptr, 0);
  }

  std::atomic<std::uint32_t> word_;
};

}  // namespace plenum::detail
