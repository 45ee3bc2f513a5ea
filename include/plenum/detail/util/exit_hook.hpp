#pragma once

#include <plenum/detail/util/per_process.hpp>

#include <cstdlib>
#include <functional>
#include <mutex>
#include <utility>

namespace plenum::detail {

/// Runs an action if the process calls `exit` while this object lives. The newest hook runs first.
class exit_hook {
 public:
  explicit exit_hook(std::function<void()> action) : action_(std::move(action)) {
    [[maybe_unused]] static const int installed = std::atexit(run_all);
    const std::scoped_lock lock(list_.mutex);
    next_ = std::exchange(list_.first, this);
  }

  /// Makes the hooks run before the destructor of any static object that exists now. Otherwise
  /// statics that were constructed after the first hook are destroyed before the hooks run.
  static void precede_all_statics() noexcept { std::atexit(run_all); }

  exit_hook(const exit_hook&) = delete;
  exit_hook& operator=(const exit_hook&) = delete;

  ~exit_hook() {
    const std::scoped_lock lock(list_.mutex);
    *link_to(this) = next_;
  }

 private:
  struct hook_list {
    std::mutex mutex;
    exit_hook* first = nullptr;
  };

  static void run_all() {
    auto& list = of_this_process<hook_list>();
    const std::scoped_lock lock(list.mutex);
    for (const exit_hook* hook = list.first; hook != nullptr; hook = hook->next_) hook->action_();
  }

  exit_hook** link_to(const exit_hook* hook) const {
    exit_hook** link = &list_.first;
    while (*link != hook) link = &(*link)->next_;
    return link;
  }

  std::function<void()> action_;
  hook_list& list_ = of_this_process<hook_list>();
  exit_hook* next_ = nullptr;
};

}  // namespace plenum::detail
