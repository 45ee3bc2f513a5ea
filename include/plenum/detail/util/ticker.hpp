#pragma once

#include <plenum/detail/util/per_process.hpp>

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

namespace plenum::detail {

/// Runs a task every `interval`, and once more when the ticker is destroyed. The tickers of a
/// process share one thread, so a task must not block. Unlike the control thread it needs no Asio,
/// and so also serves ranks that stay in one process.
class ticker {
 public:
  static constexpr std::chrono::milliseconds interval{10};

  /// `task()` returns whether to continue.
  explicit ticker(std::function<bool()> task) : task_(std::move(task)) { thread_->add(task_); }

  ticker(const ticker&) = delete;
  ticker& operator=(const ticker&) = delete;

  ~ticker() {
    if (thread_->remove(task_)) task_();
  }

 private:
  class shared_thread {
   public:
    shared_thread() = default;
    shared_thread(const shared_thread&) = delete;
    shared_thread& operator=(const shared_thread&) = delete;

    ~shared_thread() {
      {
        const std::scoped_lock lock(mutex_);
        closing_ = true;
      }
      closed_.notify_one();
      thread_.join();
    }

    void add(const std::function<bool()>& task) {
      const std::scoped_lock lock(mutex_);
      tasks_.insert(&task);
    }

    /// Returns false if the task has ended by itself.
    bool remove(const std::function<bool()>& task) {
      const std::scoped_lock lock(mutex_);
      return tasks_.erase(&task) != 0;
    }

   private:
    void run() {
      std::unique_lock lock(mutex_);
      while (!closed_.wait_for(lock, interval, [this] { return closing_; })) {
        std::erase_if(tasks_, [](const std::function<bool()>* task) { return !(*task)(); });
      }
    }

    std::mutex mutex_;
    std::condition_variable closed_;
    std::set<const std::function<bool()>*> tasks_;
    bool closing_ = false;
    std::thread thread_{[this] { run(); }};
  };

  std::function<bool()> task_;
  std::shared_ptr<shared_thread> thread_ = shared_in_process<shared_thread>();
};

}  // namespace plenum::detail
