#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace plenum::detail {

/// A thread that runs a task every `interval`, and once more when the ticker is destroyed.
class ticker {
 public:
  static constexpr std::chrono::milliseconds interval{10};

  /// `task()` returns whether to continue.
  explicit ticker(std::function<bool()> task)
      : task_(std::move(task)), thread_([this] { run(); }) {}

  ticker(const ticker&) = delete;
  ticker& operator=(const ticker&) = delete;

  ~ticker() {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    closed_.notify_one();
    thread_.join();
  }

 private:
  bool closes_within_interval() {
    std::unique_lock lock(mutex_);
    return closed_.wait_for(lock, interval, [this] { return closing_; });
  }

  void run() {
    for (bool last = false; !last;) {
      last = closes_within_interval();
      if (!task_()) return;
    }
  }

  std::function<bool()> task_;
  std::mutex mutex_;
  std::condition_variable closed_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace plenum::detail
