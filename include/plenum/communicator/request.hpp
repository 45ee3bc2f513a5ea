#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/enqueue/submit.hpp>

#include <exception>
#include <memory>
#include <utility>

namespace plenum {

/// A handle on a host call that was made with `async`, and runs in the background. The call's
/// buffers are in use until it has ended. Buffers that were passed as temporaries are kept alive.
class [[nodiscard]] request {
 public:
  /// An empty request, which counts as ended.
  request() = default;

  /// Takes over the call of `other`, which becomes empty.
  request(request&& other) noexcept = default;

  /// Takes over the call of `other`, and waits for this request's previous call.
  request& operator=(request other) noexcept {
    call_.swap(other.call_);
    return *this;
  }

  /// Waits for the call. A failure is not thrown, but shows in the communicator's `status()`. If an
  /// exception destroys the request before its call has ended, the communicator is aborted.
  ~request() {
    if (call_) detail::finish_request(*call_, std::uncaught_exceptions() > exceptions_);
  }

  /// Waits for the call, and returns its stats or throws its failure.
  stats wait() const { return call_ ? detail::wait_for_request(*call_) : stats{}; }

  /// Returns whether the call has ended, without blocking. Throws if it has failed.
  bool test() const { return !call_ || detail::test_request(*call_); }

 private:
  friend detail::access;

  explicit request(std::shared_ptr<detail::request_state> call) noexcept : call_(std::move(call)) {}

  std::shared_ptr<detail::request_state> call_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace plenum
