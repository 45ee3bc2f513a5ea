#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace plenum::detail {

/// Runs `work(i)` for every i below `count` at once, each on a thread of its own, and rethrows the
/// first exception. `give_up(i)` follows a throw, and must end whatever the others wait for.
inline void run_on_threads(int count, const std::function<void(int)>& work,
                           const std::function<void(int)>& give_up) {
  std::mutex mutex;
  std::exception_ptr first;
  const auto failed = [&](int i) {
    {
      const std::scoped_lock lock(mutex);
      if (!first) first = std::current_exception();
    }
    give_up(i);
  };

  std::vector<std::thread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) {
    try {
      threads.emplace_back([&, i] {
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
  for (std::thread& thread : threads) thread.join();
  if (first) std::rethrow_exception(first);
}

}  // namespace plenum::detail
