#pragma once

#include <plenum/communicator/call.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/light_span.hpp>

#include <cstddef>
#include <memory>

namespace plenum::detail {

struct ticket;

/// The calls that a thread has made in its open groups.
class call_queue {
 public:
  /// The calling thread's, while it has a group open. Shared libraries see the same one.
  [[gnu::visibility("default")]] static call_queue*& current() noexcept {
    static thread_local call_queue* queue = nullptr;
    return queue;
  }

  call_queue() = default;
  call_queue(const call_queue&) = delete;
  call_queue& operator=(const call_queue&) = delete;
  virtual ~call_queue() = default;

  virtual std::size_t size() const noexcept = 0;

  /// Takes all of `requests`, or refuses all. There is a ticket if they are `async`.
  virtual void push(const std::shared_ptr<rank_state>& rank, light_span<const call> requests,
                    const std::shared_ptr<const void>& reduction,
                    const std::shared_ptr<ticket>& awaited) = 0;

  virtual void drop_from(std::size_t first) noexcept = 0;
  virtual void run() = 0;
};

/// For a call that cannot be put off.
inline void refuse_in_group(const char* what, const char* way_out) {
  if (call_queue::current() != nullptr) {
    refuse(what, " needs its result at once, so it cannot be in a group; ", way_out);
  }
}

}  // namespace plenum::detail
