#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/enqueue/submit.hpp>

#include <exception>
#include <memory>
#include <utility>

namespace plenum {

/// A host call that was made with `async`, and runs while its caller does something else. Its
/// buffers are in use until it has ended, and it owns those that were passed as temporaries.
class [[nodiscard]] request {
 public:
  /// A request that has ended.
  request() = default;

  /// Leaves `other` ended.
  request(request&& other) noexcept = default;

  /// Waits for this one's own call.
  request& operator=(request other) noexcept {
    call_.swap(other.call_);
    return *this;
  }

  /// Waits for the call. If that has failed, the communicator still shows it. An exception that
  /// unwinds a request before its call has ended aborts the communicator.
  ~request() {
    if (call_) detail::finish_request(*call_, std::uncaught_exceptions() > exceptions_);
  }

  /// Waits for the call, and returns its stats or throws its failure.
  stats wait() const { return call_ ? detail::wait_for_request(*call_) : stats{}; }

  /// Whether the call has ended. Throws if it has failed.
  bool test() const { return !call_ || detail::test_request(*call_); }

 private:
  friend detail::access;

  explicit request(std::shared_ptr<detail::request_state> call) noexcept : call_(std::move(call)) {}

  std::shared_ptr<detail::request_state> call_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace plenum
