#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/batch.hpp>
#include <plenum/detail/enqueue/deferred_call.hpp>
#include <plenum/detail/util/exit_hook.hpp>
#include <plenum/detail/util/fork.hpp>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace plenum::detail {

/// One `async` collective, or several messages that run concurrently, and the outcome.
struct async_task {
  std::vector<deferred_call> calls;
  stats done = {};
  std::exception_ptr failure = {};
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
  static void note_start() noexcept {
    watch_this_thread();
    ++unfinished;
  }
  static void note_end() noexcept { --unfinished; }

 private:
  struct exit_watch {
    ~exit_watch() {
      if (unfinished != 0) exit_hook::precede_all_statics();
    }
  };

  static bool watch_this_thread() noexcept {
    [[maybe_unused]] static thread_local const exit_watch watch;
    return true;
  }

  static inline std::atomic<int> unfinished = 0;
  static inline const bool watches_main_thread = watch_this_thread();
};

/// Runs one rank's `async` tasks in order, on a thread of its own.
class async_worker {
 public:
  explicit async_worker(const rank_state& rank) : rank_(rank) {}
  async_worker(const async_worker&) = delete;
  async_worker& operator=(const async_worker&) = delete;

  ~async_worker() {
    push(end_);
    thread_.join();
  }

  /// `task` must stay alive until it has ended.
  void push(async_task& task) {
    if (&task != &end_) async_calls::note_start();
    const std::scoped_lock lock(mutex_);
    (first_ == nullptr ? first_ : last_->next) = &task;
    last_ = &task;
    changed_.notify_all();
  }

  bool has_ended(const async_task& task, bool waits) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return task.has_ended || !waits; });
    return task.has_ended;
  }

  void drain() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return is_idle(); });
  }

 private:
  /// Aborts the unfinished calls and waits for them, before `exit` frees their buffers.
  void cancel() {
    if (const std::scoped_lock lock(mutex_); is_idle()) return;
    rank_.error_state().fail({errc::aborted,
                              concat("rank ", rank_.rank(), " called exit during an async call"),
                              {rank_.rank()}});
    if (std::this_thread::get_id() != thread_id_) drain();  // `on_error` may call `exit` here
  }

  bool is_idle() const { return first_ == nullptr || first_ == &end_; }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return first_ != nullptr; });
      async_task& task = *first_;
      if (&task == &end_) return;
      lock.unlock();
      run(task);
      async_calls::note_end();
      lock.lock();
      task.has_ended = true;
      first_ = task.next;
      changed_.notify_all();
    }
  }

  static void run(async_task& task) noexcept {
    try {
      std::vector<issued_call> issued;
      issued.reserve(task.calls.size());
      for (const deferred_call& each : task.calls) issued.push_back(each.issued());
      task.done = run_batch(issued);
    } catch (...) {
      task.failure = std::current_exception();
    }
  }

  const rank_state& rank_;
  std::mutex mutex_;
  std::condition_variable changed_;
  async_task* first_ = nullptr;
  async_task* last_ = nullptr;
  async_task end_;  ///< A sentinel that stops the thread.
  std::thread thread_{[this] { serve(); }};
  std::thread::id thread_id_ = thread_.get_id();
  exit_hook at_exit_{[this] { cancel(); }};
};

/// Queues a task on its rank's worker, which is started on first use.
inline void start_task(async_task& task) {
  rank_state& rank = task.calls.front().rank();
  if (rank.worker() == nullptr) {
    rank.set_worker(std::make_shared<async_worker>(rank), [](async_worker& own) { own.drain(); });
  }
  rank.worker()->push(task);
}

/// The state behind a `request`.
struct request_state {
  std::shared_ptr<async_task> task;  ///< Null while the call waits in an open group.
  async_worker* worker = nullptr;    ///< Null if a group ran the call on the caller's thread.
  owning_process owner;

  void follow(const std::shared_ptr<async_task>& started) {
    task = started;
    worker = task->calls.front().rank().worker();
  }

  /// Whether the call has ended, after waiting for that if `waits`. Rethrows the call's failure.
  bool has_ended(bool waits) const {
    owner.require_current("request");
    if (!task) {
      throw_invalid_argument(
          "this request's call was made in a group that is still open or was dropped; "
          "wait for it after the group has closed");
    }
    if (worker != nullptr && !worker->has_ended(*task, waits)) return false;
    if (task->failure) std::rethrow_exception(task->failure);
    return true;
  }
};

}  // namespace plenum::detail
