#pragma once

#include <plenum/memory/region.hpp>

#include <algorithm>
#include <functional>
#include <iterator>
#include <mutex>
#include <utility>
#include <vector>

namespace plenum::detail {

/// GPU memory that other processes may still have mapped. CUDA forbids freeing it until they have
/// closed it, so the process keeps a list of such memory.
struct deferred_free {
  region memory;
  std::function<bool()> is_closed;

  /// Adds `next` to the list, and collects.
  static void add(deferred_free next) {
    std::unique_lock lock(pending().mutex);
    pending().frees.push_back(std::move(next));
    lock.unlock();
    collect();
  }

  /// Frees all memory of the list that has been closed. That waits for the process's kernels, so
  /// only calls that allocate or free anyway do it.
  static void collect() {
    std::vector<deferred_free> closed;  // destroyed outside the lock
    const std::scoped_lock lock(pending().mutex);
    std::vector<deferred_free>& frees = pending().frees;
    const auto rest = std::partition(frees.begin(), frees.end(),
                                     [](const deferred_free& next) { return !next.is_closed(); });
    closed.assign(std::make_move_iterator(rest), std::make_move_iterator(frees.end()));
    frees.erase(rest, frees.end());
  }

 private:
  struct list {
    std::mutex mutex;
    std::vector<deferred_free> frees;
  };

  /// Never destroyed, since CUDA may have shut down by then.
  static list& pending() {
    static list& of_process = *new list;
    return of_process;
  }
};

}  // namespace plenum::detail
