#pragma once

#include <plenum/detail/util/deadline.hpp>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace plenum::detail {

/// Polls in the background for as long as there is work, and otherwise sleeps. Waking a thread
/// costs its caller microseconds, so this one keeps looking for a while after the last work.
class progress_thread {
 public:
  enum class found { nothing, pending_work, progress };

  explicit progress_thread(std::function<found()> poll) : poll_(std::move(poll)) {}

  progress_thread(const progress_thread&) = delete;
  progress_thread& operator=(const progress_thread&) = delete;

  ~progress_thread() {
    is_closing_ = true;
    hurry();
    thread_.join();
  }

  /// Call it once `poll` would find new work. The next poll comes within `interval`.
  void wake() {
    if (is_asleep_) hurry();
  }

  /// Has it poll at once.
  void hurry() {
    {
      const std::scoped_lock lock(mutex_);
      is_hurried_ = true;
    }
    woken_.notify_one();
  }

 private:
  static constexpr std::chrono::microseconds interval{500};

  void run() {
    using namespace std::chrono_literals;
    deadline last_work = after({});
    deadline last_progress = deadline::min();
    while (!is_closing_) {
      is_asleep_ = has_passed(last_work + 50ms);  // before the poll, so that no `wake` is missed
      const found state = poll_();
      if (state != found::nothing) {
        is_asleep_ = false;
        last_work = after({});
      }
      if (state == found::progress) last_progress = last_work;
      if (!has_passed(last_progress + 200us)) {
        if (state != found::progress) std::this_thread::yield();
        continue;
      }
      std::unique_lock lock(mutex_);
      const auto is_hurried = [this] { return is_hurried_; };
      if (is_asleep_) {
        woken_.wait(lock, is_hurried);
      } else {
        woken_.wait_for(lock, interval, is_hurried);
      }
      is_hurried_ = false;
    }
  }

  std::function<found()> poll_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_hurried_ = false;
  std::atomic<bool> is_asleep_ = false;
  std::atomic<bool> is_closing_ = false;
  std::thread thread_{[this] { run(); }};
};

}  // namespace plenum::detail
