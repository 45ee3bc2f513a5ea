#pragma once

#include <chrono>
#include <thread>

namespace plenum::detail {

/// A point in time. It counts seconds in a `double`, so that no timeout can overflow it.
using deadline = std::chrono::time_point<std::chrono::steady_clock, std::chrono::duration<double>>;

inline deadline after(std::chrono::duration<double> timeout) {
  return std::chrono::steady_clock::now() + timeout;
}

inline bool has_passed(deadline limit) { return std::chrono::steady_clock::now() >= limit; }

/// Backoff for a polling thread that has been idle since `began`: it yields at first, then sleeps
/// for longer and longer.
inline void back_off(deadline began) {
  using namespace std::chrono_literals;
  const std::chrono::duration<double> idle = after({}) - began;
  if (idle < 1ms) return std::this_thread::yield();
  std::this_thread::sleep_for(idle < 32ms ? idle / 64 : 500us);
}

/// Polls `happened()` with short sleeps, and returns false if `limit` passes first. Not for the
/// fast path.
template <class Condition>
bool poll_until(deadline limit, const Condition& happened) {
  while (!happened()) {
    if (has_passed(limit)) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  return true;
}

}  // namespace plenum::detail
