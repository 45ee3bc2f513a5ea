#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/table.hpp>

#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace plenum::detail {

inline bool current_exception_is_abort() {
  try {
    throw;
  } catch (const error& cause) {
    return cause.code() == errc::aborted;
  } catch (...) {
    return false;
  }
}

/// Runs `work(i)` for every i below `count` at once, each on a thread of its own, and rethrows the
/// first exception. `give_up(i)` follows a throw, and must end whatever the others wait for.
inline void run_on_threads(int count, const std::function<void(int)>& work,
                           const std::function<void(int)>& give_up) {
  std::mutex mutex;
  std::exception_ptr first;
  bool first_is_echo = false;  // of another thread's exception, which may be slower to arrive
  const auto failed = [&](int i) {
    {
      const std::scoped_lock lock(mutex);
      const bool is_echo = current_exception_is_abort();
      if (!first || (first_is_echo && !is_echo)) {
        first = std::current_exception();
        first_is_echo = is_echo;
      }
    }
    give_up(i);
  };

  table<std::thread> threads(count);
  for (int i = 0; i < count; ++i) {
    try {
      threads[i] = std::thread([&, i] {
        try {
          work(i);
        } catch (...) {
          failed(i);
        }
      });
    } catch (...) {
      failed(i);
      break;
    }
  }
  for (std::thread& thread : threads) {
    if (thread.joinable()) thread.join();
  }
  if (first) std::rethrow_exception(first);
}

}  // namespace plenum::detail
