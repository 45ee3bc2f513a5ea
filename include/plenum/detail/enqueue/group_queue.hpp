#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/call.hpp>

#include <cstddef>
#include <memory>
#include <span>

namespace plenum::detail {

class request_state;

/// The calls that a thread has made in its open groups. `group_scheduler` implements it; this
/// interface keeps the scheduler out of users' files.
class group_queue {
 public:
  /// The calling thread's queue, or null outside a group. Shared libraries see the same one.
  [[gnu::visibility("default")]] static group_queue*& current() noexcept {
    static thread_local group_queue* queue = nullptr;
    return queue;
  }

  group_queue() = default;
  group_queue(const group_queue&) = delete;
  group_queue& operator=(const group_queue&) = delete;
  virtual ~group_queue() = default;

  virtual std::size_t size() const noexcept = 0;

  /// Appends all of `calls`, or throws and appends none. `awaited` is null unless they are `async`.
  virtual void push(const std::shared_ptr<rank_state>& rank, std::span<const call> calls,
                    const std::shared_ptr<const void>& reduction,
                    const std::shared_ptr<request_state>& awaited) = 0;

  virtual void drop_from(std::size_t first) noexcept = 0;
  virtual void run() = 0;
};

/// Throws if a group is open. For calls that return their result, and so cannot be deferred.
inline void require_no_group(const char* what, const char* advice) {
  if (group_queue::current() != nullptr) {
    throw_invalid_argument(what, " needs its result at once, so it cannot be in a group; ", advice);
  }
}

}  // namespace plenum::detail
