#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <list>
#include <mutex>
#include <utility>

namespace plenum::detail {

/// Does something if the process calls `exit` while this lives.
class exit_hook {
 public:
  explicit exit_hook(std::function<void()> action) : home_(of_this_process()) {
    [[maybe_unused]] static const int installed = std::atexit(run_all);
    const std::scoped_lock lock(home_.mutex);
    entry_ = home_.actions.insert(home_.actions.end(), std::move(action));
  }

  exit_hook(const exit_hook&) = delete;
  exit_hook& operator=(const exit_hook&) = delete;

  ~exit_hook() {
    const std::scoped_lock lock(home_.mutex);
    home_.actions.erase(entry_);
  }

 private:
  using action_list = std::list<std::function<void()>>;

  struct registry {
    registry* parents;  ///< Those of the process that forked this one are not to run here.
    pid_t process = getpid();
    std::mutex mutex = {};
    action_list actions = {};
  };

  /// It is never destroyed, so that hooks may outlast the statics.
  static registry& of_this_process() {
    static std::atomic<registry*> newest = nullptr;
    for (registry* found = newest;;) {
      if (found != nullptr && found->process == getpid()) return *found;
      auto* const made = new registry{found};
      if (newest.compare_exchange_strong(found, made)) return *made;
      delete made;
    }
  }

  static void run_all() {
    registry& home = of_this_process();
    const std::scoped_lock lock(home.mutex);
    for (const std::function<void()>& action : home.actions) action();
  }

  registry& home_;
  action_list::iterator entry_;
};

}  // namespace plenum::detail
