#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace plenum::detail {

/// The one `T` of this process. A child of `fork` gets a new one, since its parent's may be locked
/// and may refer to threads that the child lacks. It is never destroyed, so it outlives statics.
template <class T>
T& of_this_process() {
  struct entry {
    entry* inherited;  ///< Keeps the parent's reachable, for leak checkers.
    pid_t process = getpid();
    T value = {};
  };
  static std::atomic<entry*> newest = nullptr;
  for (entry* found = newest;;) {
    if (found != nullptr && found->process == getpid()) return found->value;
    auto* const made = new entry{found};
    if (newest.compare_exchange_strong(found, made)) return made->value;
    delete made;
  }
}

/// A `T` that all of this process share, and that lives only as long as any holds it.
template <class T>
std::shared_ptr<T> shared_in_process() {
  struct registry {
    std::mutex mutex;
    std::weak_ptr<T> current;
  };
  auto& shared = of_this_process<registry>();
  const std::scoped_lock lock(shared.mutex);
  std::shared_ptr<T> found = shared.current.lock();
  if (!found) shared.current = found = std::make_shared<T>();
  return found;
}

}  // namespace plenum::detail
