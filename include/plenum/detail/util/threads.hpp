#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/table.hpp>

#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace plenum::detail {

/// How likely an exception is to be the root cause. The first one caught need not be: while a
/// failing thread unwinds its stack, others may already throw because it is late or gone.
enum class relevance { none, abort, absence, cause };

inline relevance relevance_of_current_exception() {
  try {
    throw;
  } catch (const error& failure) {
    if (failure.code() == errc::aborted) return relevance::abort;
    const bool misses = failure.code() == errc::timeout || failure.code() == errc::peer_lost;
    return misses ? relevance::absence : relevance::cause;
  } catch (...) {
    return relevance::cause;
  }
}

/// Runs `work(i)` concurrently for every i below `count`, each on its own thread, and rethrows the
/// first of the most relevant exceptions. If `work(i)` throws, it calls `give_up(i)`, which must
/// unblock the other threads.
inline void run_on_threads(int count, const std::function<void(int)>& work,
                           const std::function<void(int)>& give_up) {
  std::mutex mutex;
  std::exception_ptr first;
  relevance best = relevance::none;
  const auto failed = [&](int i) {
    {
      const std::scoped_lock lock(mutex);
      if (const relevance mine = relevance_of_current_exception(); mine > best) {
        first = std::current_exception();
        best = mine;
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
