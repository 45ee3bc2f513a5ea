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

/// What a rank rings after it has stored something that others may sleep on. It works in memory
/// that processes share, starts as zero bytes, and makes a system call only if someone sleeps.
class event_count {
 public:
  void ring() noexcept {
    if ((word_.fetch_add(one_ring) & has_sleepers) == 0) return;
    word_.fetch_and(~has_sleepers);
    futex(FUTEX_WAKE, INT_MAX, nullptr);
  }

  /// Call this, look once more for what is awaited, then pass the result to `sleep`.
  std::uint32_t listen() noexcept { return word_.fetch_or(has_sleepers) | has_sleepers; }

  /// Returns after the first ring since `listen`, after `limit` (under a second), or for no reason.
  void sleep(std::uint32_t heard, std::chrono::nanoseconds limit) noexcept {
    const timespec duration{0, limit.count()};
    futex(FUTEX_WAIT, heard, &duration);
  }

 private:
  static constexpr std::uint32_t has_sleepers = 1;
  static constexpr std::uint32_t one_ring = 2;

  void futex(int operation, std::uint32_t value, const timespec* limit) noexcept {
    syscall(SYS_futex, &word_, operation, value, limit, nullptr, 0);
  }

  std::atomic<std::uint32_t> word_;
};

}  // namespace plenum::detail
