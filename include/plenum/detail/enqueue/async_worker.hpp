#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/batch.hpp>
#include <plenum/detail/enqueue/deferred_call.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/exit_hook.hpp>
#include <plenum/detail/util/progress_thread.hpp>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <iterator>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace plenum::detail {

/// An `async` collective, and its outcome.
struct async_task {
  explicit async_task(deferred_call&& issued) : made(std::move(issued)) {}

  deferred_call made;
  stats done;
  std::exception_ptr failure;
  bool has_ended = false;
  async_task* next = nullptr;
};

/// Counts the process's unfinished `async` calls, so that `exit` can cancel them before it destroys
/// any static object, which might be one of their buffers.
///
/// `exit` first destroys the thread-locals of its thread, and only then can the exit hooks be moved
/// ahead of all statics. So the main thread, and every thread that starts a call, has an
/// `exit_watch`.
class async_calls {
 public:
  /// Counts one call for as long as it lives.
  class entry {
   public:
    entry() noexcept {
      watch_this_thread();
      ++count_;
    }
    entry(const entry&) = delete;
    entry& operator=(const entry&) = delete;
    ~entry() { --count_; }

   private:
    std::atomic<int>& count_ = own_counter();
  };

 private:
  /// Ranks that are threads would slow each other down with a single counter.
  struct alignas(cache_line) counter {
    std::atomic<int> unfinished;
  };

  struct exit_watch {
    ~exit_watch() {
      const auto is_in_use = [](const counter& next) { return next.unfinished != 0; };
      if (std::ranges::any_of(counters, is_in_use)) exit_hook::precede_all_statics();
    }
  };

  static std::atomic<int>& own_counter() noexcept {
    static std::atomic<std::size_t> threads = 0;
    static thread_local const std::size_t own = threads++ % std::size(counters);
    return counters[own].unfinished;
  }

  static bool watch_this_thread() noexcept {
    [[maybe_unused]] static thread_local const exit_watch watch;
    return true;
  }

  static inline counter counters[16];
  static inline const bool watches_main_thread = watch_this_thread();
};

/// Runs one rank's `async` collectives in order, in the background. A thread that waits for one
/// which has not begun runs it itself. So a small call need not wake a thread, which would take ten
/// times as long as the call.
class async_worker {
 public:
  explicit async_worker(const rank_state& rank) : rank_(rank) {}

  /// `task` must stay alive until it has ended.
  void push(async_task& task) {
    const bool is_short = suits_caller(task);
    {
      const std::scoped_lock lock(mutex_);
      (first_ == nullptr ? first_ : last_->next) = &task;
      last_ = &task;
      has_news_ = true;
    }
    is_short ? background_.wake() : background_.hurry();
  }

  /// If the caller `polls`, it is eager for the result, but must not block.
  bool has_ended(const async_task& task, bool polls) {
    const std::scoped_lock lock(mutex_);
    if (polls && !task.has_ended && is_idle()) background_.hurry();
    return task.has_ended;
  }

  void wait(const async_task& task) {
    wait_until([&] { return task.has_ended; }, true);
  }

  void drain() {
    wait_until([this] { return first_ == nullptr; }, true);
  }

  /// Waits for the calls whose buffers `message` would disturb, or depends on.
  void await_conflicts(const call& message) {
    const auto has_none = [&] {
      const async_task* next = first_;
      while (next != nullptr && !conflict(next->made.call(), message)) next = next->next;
      return next == nullptr;
    };
    wait_until(has_none, true);
  }

 private:
  /// A plan makes calls of its own, which a group that the waiting thread has open would collect.
  static bool suits_caller(const async_task& task) {
    const call& made = task.made.call();
    return made.own_algorithm == nullptr && made.input_bytes + made.output_bytes <= 32 * kibibyte;
  }

  bool is_idle() const { return runner_ == std::thread::id(); }

  template <class Condition>
  void wait_until(const Condition& holds, bool helps) {
    for (std::unique_lock lock(mutex_); !holds();) {
      if (helps && is_idle() && suits_caller(*first_)) {
        run_first(lock);
        continue;
      }
      if (is_idle()) background_.hurry();
      changed_.wait(lock);
    }
  }

  /// It reports no progress, since the thread would then spin, and take every short call.
  progress_thread::found serve() {
    std::unique_lock lock(mutex_);
    while (first_ != nullptr && is_idle()) run_first(lock);
    const bool is_in_use = std::exchange(has_news_, false) || first_ != nullptr;
    return is_in_use ? progress_thread::found::pending_work : progress_thread::found::nothing;
  }

  void run_first(std::unique_lock<std::mutex>& lock) noexcept {
    async_task& task = *first_;
    runner_ = std::this_thread::get_id();
    lock.unlock();
    try {
      const issued_call issued = task.made.issued();
      task.done = run_batch({&issued, 1});
    } catch (...) {
      task.failure = std::current_exception();
    }
    lock.lock();
    runner_ = {};
    task.has_ended = true;
    first_ = task.next;
    changed_.notify_all();
  }

  /// Aborts the unfinished calls and waits for them, before `exit` frees their buffers.
  void cancel() {
    std::unique_lock lock(mutex_);
    if (first_ == nullptr) return;
    const bool is_in_call = runner_ == std::this_thread::get_id();  // `on_error` may call `exit`
    lock.unlock();
    rank_.error_state().fail(exit_error(rank_.rank()));
    if (!is_in_call) wait_until([this] { return first_ == nullptr; }, false);
  }

  const rank_state& rank_;
  std::mutex mutex_;
  std::condition_variable changed_;
  async_task* first_ = nullptr;
  async_task* last_ = nullptr;
  std::thread::id runner_;  ///< The thread that is running `first_`, if any.
  bool has_news_ = false;   ///< Whether a call has come since the last `serve`.
  progress_thread background_{[this] { return serve(); }};
  exit_hook at_exit_{[this] { cancel(); }};
};

/// The rank's worker, which is started on first use.
inline async_worker& worker_of(rank_state& rank) {
  if (rank.worker() == nullptr) {
    rank.set_worker(std::make_shared<async_worker>(rank), [](async_worker& own) { own.drain(); });
  }
  return *rank.worker();
}

}  // namespace plenum::detail
