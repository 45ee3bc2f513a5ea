#pragma once

#include <plenum/communicator/batch.hpp>
#include <plenum/communicator/call.hpp>
#include <plenum/communicator/held_call.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/stats.hpp>

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace plenum::detail {

/// One `async` call, or several messages that travel at once, and how they have ended.
struct errand {
  std::vector<held_call> calls;
  stats done = {};
  std::exception_ptr failure = {};
  bool has_ended = false;
  errand* next = nullptr;
};

/// Runs one rank's errands in their order, on a thread of its own.
PLENUM_ON_DEMAND
class errand_runner final : public backlog {
 public:
  errand_runner() = default;
  errand_runner(const errand_runner&) = delete;
  errand_runner& operator=(const errand_runner&) = delete;

  ~errand_runner() override {
    push(end_);
    thread_.join();
  }

  /// The errand must live until it has ended.
  void push(errand& task) {
    const std::scoped_lock lock(mutex_);
    (first_ == nullptr ? first_ : last_->next) = &task;
    last_ = &task;
    changed_.notify_all();
  }

  bool has_ended(const errand& task, bool waits) override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return task.has_ended || !waits; });
    return task.has_ended;
  }

  void drain() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return first_ == nullptr; });
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return first_ != nullptr; });
      errand& task = *first_;
      if (&task == &end_) return;
      lock.unlock();
      run(task);
      lock.lock();
      task.has_ended = true;
      first_ = task.next;
      changed_.notify_all();
    }
  }

  static void run(errand& task) noexcept {
    try {
      std::vector<issued_call> issued;
      issued.reserve(task.calls.size());
      for (const held_call& each : task.calls) issued.push_back(each.issued());
      task.done = run_batch(issued);
    } catch (...) {
      task.failure = std::current_exception();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  errand* first_ = nullptr;
  errand* last_ = nullptr;
  errand end_;
  std::thread thread_{[this] { serve(); }};
};

/// Hands an errand to the thread of its rank.
PLENUM_ON_DEMAND
void start_errand(errand& task) {
  std::unique_ptr<backlog>& runner = task.calls.front().rank().background();
  if (!runner) runner = std::make_unique<errand_runner<>>();
  static_cast<errand_runner<>&>(*runner).push(task);
}

/// What a `request` knows of its call. In a group, that has no errand until the group closes.
struct ticket {
  std::shared_ptr<errand> task;
  backlog* runner = nullptr;  ///< Null if the group has run the call itself.

  void follow(const std::shared_ptr<errand>& started) {
    task = started;
    runner = task->calls.front().rank().background().get();
  }
};

}  // namespace plenum::detail
