#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/leak.hpp>

#include <pthread.h>
#include <unistd.h>

#include <memory>
#include <utility>

// A child of `fork` inherits neither a rank's threads nor the memory that the rank shares with
// other processes. So it must not use or destroy objects that its parent created.

namespace plenum::detail {

/// Remembers which process created an object. Checking that costs no system call.
class owning_process {
 public:
  bool is_current() const noexcept { return owner_ == current; }

  void require_current(const char* object) const {
    if (!is_current()) [[unlikely]] {
      throw_in_child(object);
    }
  }

 private:
  /// A distinct type cannot alias `int`, so a loop that stores integers need not reload it.
  enum class process_id : pid_t {};

  static process_id follow_forks() noexcept {
    pthread_atfork(nullptr, nullptr, [] { current = process_id{getpid()}; });
    return process_id{getpid()};
  }

  [[noreturn, gnu::cold]] static void throw_in_child(const char* object) {
    throw error(errc::invalid_usage,
                concat("a child of fork cannot use its parent's ", object,
                       "; make one in the child, or copy what it needs before the fork"));
  }

  static inline process_id current = follow_forks();
  process_id owner_ = current;
};

/// A pointer to the same object, which a child of `fork` leaks instead of destroying.
template <class T>
std::shared_ptr<T> kept_from_children(std::shared_ptr<T> object) {
  T* const address = object.get();
  return {address, [held = std::move(object), owner = owning_process()](T* /*address*/) mutable {
            if (!owner.is_current()) leak(std::move(held));
            held = nullptr;
          }};
}

}  // namespace plenum::detail
