#pragma once

#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/exit_hook.hpp>
#include <plenum/detail/util/progress_thread.hpp>
#include <plenum/detail/util/stopwatch.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// One kind of traffic that a `proxy` serves. Each has connections of its own, so that none waits
/// behind another's data.
class proxy_task {
 public:
  /// What a poll has found, from the least urgent to the most.
  enum class found {
    nothing,        ///< No work comes without a call of `proxy::wake`.
    possible_work,  ///< A graph, or a user's kernel, may bring some at any time.
    pending_work,
    progress,
  };

  proxy_task() = default;
  proxy_task(const proxy_task&) = delete;
  proxy_task& operator=(const proxy_task&) = delete;

  /// Does what it can without waiting.
  virtual found poll() noexcept = 0;

  /// If it waits for a transport, sleeps in that for at most `limit`, and returns true.
  virtual bool wait(std::chrono::nanoseconds limit) noexcept = 0;

  /// Whether it has yet to send data of a call that has completed for its rank.
  virtual bool has_unsent_data() const noexcept { return false; }

  /// See `network::flush`.
  virtual void flush() noexcept {}

 protected:
  ~proxy_task() = default;
};

/// The one thread that does a rank's networking for its kernels, channels and plans. It makes no
/// CUDA call, so the driver cannot block it. A GPU cannot wake a thread, so it polls for as long as
/// a kernel may need it.
class proxy {
 public:
  /// Has the rank's proxy serve a task for as long as this lives. Its end, and `exit`, wait for the
  /// task's unsent data, until the communicator fails or makes no progress for the timeout.
  class service {
   public:
    service(island& members, proxy_task& task)
        : errors_(members.error_state()), proxy_(of(members)), task_(&task) {
      proxy_->between_polls([&] { proxy_->tasks_.push_back(task_); });
      proxy_->wake();
    }
    service(const service&) = delete;
    service& operator=(const service&) = delete;

    ~service() {
      await_unsent_data();
      proxy_->between_polls([&] { std::erase(proxy_->tasks_, task_); });
    }

    proxy* operator->() const noexcept { return proxy_.get(); }

    bool has_unsent_data() const {
      bool has_some = false;
      proxy_->between_polls([&] { has_some = !errors_.failed() && task_->has_unsent_data(); });
      return has_some;
    }

   private:
    void await_unsent_data() const {
      stopwatch idle;
      std::uint64_t progress = 0;
      poll_until(deadline::max(), [&] {
        const std::uint64_t now = errors_.mine().progress;
        if (std::exchange(progress, now) != now) idle.restart();
        return !has_unsent_data() || idle.elapsed() > errors_.timeout();
      });
    }

    const error_state& errors_;
    std::shared_ptr<proxy> proxy_;
    proxy_task* task_;
    exit_hook at_exit_{[this] {
      await_unsent_data();
      proxy_->between_polls([&] { task_->flush(); });
    }};
  };

  /// With a core to spare, it keeps polling even if a call is queued behind a long kernel.
  explicit proxy(int cores) : has_own_core_(cores >= 2) {}

  /// Call it once a task's `poll` would find new work.
  void wake() {
    is_woken_ = true;
    thread_.hurry();
  }

  /// Runs `change`, which may touch what belongs to the proxy's thread.
  template <class Change>
  void between_polls(const Change& change) {
    ++visitors_;
    const std::scoped_lock lock(mutex_);
    --visitors_;
    change();
  }

 private:
  using found = proxy_task::found;

  static std::shared_ptr<proxy> of(island& members) {
    std::shared_ptr<proxy> running = members.proxy().lock();
    if (!running) members.proxy() = running = std::make_shared<proxy>(members.peer_table().cores());
    return running;
  }

  /// One round over all tasks, and a pause that grows with the time since the last progress.
  bool serve() {
    using namespace std::chrono_literals;
    while (visitors_ != 0) std::this_thread::yield();  // A mutex alone could starve them.
    std::unique_lock lock(mutex_);
    found most = found::nothing;
    for (proxy_task* const next : tasks_) most = std::max(most, next->poll());

    // TCP mends its connections only in `wait`, which another task's traffic must not put off.
    const deadline now = after({});
    if (now - last_mending_ > 50ms) {
      last_mending_ = now;
      for (proxy_task* const next : tasks_) next->wait({});
    }
    if (most == found::progress || (is_woken_ && is_woken_.exchange(false))) last_progress_ = now;
    const auto idle = std::chrono::duration_cast<std::chrono::nanoseconds>(now - last_progress_);
    if (idle < (most == found::pending_work && has_own_core_ ? 50ms : 1ms)) {
      lock.unlock();
      if (idle > (has_own_core_ ? 50us : 0us)) std::this_thread::yield();
      return true;
    }
    if (most == found::nothing) return false;

    std::chrono::nanoseconds pause = std::min<std::chrono::nanoseconds>(idle / 64, 500us);
    for (proxy_task* const next : tasks_) {
      if (next->wait(pause)) pause = {};
    }
    lock.unlock();
    std::this_thread::sleep_for(pause);
    return true;
  }

  bool has_own_core_;
  std::mutex mutex_;
  std::atomic<int> visitors_ = 0;
  std::atomic<bool> is_woken_ = false;
  std::vector<proxy_task*> tasks_;
  deadline last_progress_ = after({});
  deadline last_mending_ = last_progress_;
  progress_thread thread_{[this] {
    return serve() ? progress_thread::found::progress : progress_thread::found::nothing;
  }};
};

/// Tells the island's kernels that a proxy thread is at work, and will report a timeout itself.
inline void show_proxy_activity(island& members) noexcept {
  members.error_state().mine().proxy_activity.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace plenum::detail
