#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <utility>

namespace plenum::detail {

/// Does something if the process calls `exit` while this lives. The newest goes first.
class exit_hook {
 public:
  explicit exit_hook(std::function<void()> action) : action_(std::move(action)) {
    [[maybe_unused]] static const int installed = std::atexit(run_all);
    const std::scoped_lock lock(home_.mutex);
    next_ = std::exchange(home_.first, this);
  }

  /// Makes the hooks run before any static object that exists now is destroyed. Otherwise those
  /// that are younger than the first hook go before them.
  static void precede_all_statics() noexcept { std::atexit(run_all); }

  exit_hook(const exit_hook&) = delete;
  exit_hook& operator=(const exit_hook&) = delete;

  ~exit_hook() {
    const std::scoped_lock lock(home_.mutex);
    *link_to(this) = next_;
  }

 private:
  struct window_table {
    window_table* parents;  ///< Those of the process that forked this one are not to run here.
    pid_t process = getpid();
    std::mutex mutex = {};
    exit_hook* first = nullptr;
  };

  /// It is never destroyed, so that hooks may outlast the statics.
  static window_table& of_this_process() {
    static std::atomic<window_table*> newest = nullptr;
    for (window_table* found = newest;;) {
      if (found != nullptr && found->process == getpid()) return *found;
      auto* const made = new window_table{found};
      if (newest.compare_exchange_strong(found, made)) return *made;
      delete made;
    }
  }

  static void run_all() {
    window_table& home = of_this_process();
    const std::scoped_lock lock(home.mutex);
    for (const exit_hook* hook = home.first; hook != nullptr; hook = hook->next_) hook->action_();
  }

  exit_hook** link_to(const exit_hook* hook) const {
    exit_hook** link = &home_.first;
    while (*link != hook) link = &(*link)->next_;
    return link;
  }

  std::function<void()> action_;
  window_table& home_ = of_this_process();
  exit_hook* next_ = nullptr;
};

}  // namespace plenum::detail
