#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/enqueue/submit.hpp>

#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <utility>
#include <vector>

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

  /// Advances the call without blocking, and returns whether it has ended. Throws if it has failed.
  bool test() const { return !call_ || detail::test_request(*call_); }

 private:
  friend detail::access;

  explicit request(std::shared_ptr<detail::request_state> call) noexcept : call_(std::move(call)) {}

  std::shared_ptr<detail::request_state> call_;
  int exceptions_ = std::uncaught_exceptions();
};

/// Waits until one of `requests` has ended, and returns its index, or throws its failure. Its
/// `wait()` then gives the stats. It passes over empty requests and those that it has returned
/// before, and returns the size of the range if there are no others.
inline std::size_t wait_any(std::span<const request> requests) {
  std::vector<detail::request_state*> calls;
  calls.reserve(requests.size());
  for (const request& next : requests) calls.push_back(detail::access::call_of(next));
  return detail::wait_for_any(calls);
}

/// Waits for all `requests`, and then throws the first failure among them, if there is one.
inline void wait_all(std::span<const request> requests) {
  for (const request& next : requests) {
    if (auto* const call = detail::access::call_of(next)) detail::finish_request(*call, false);
  }
  for (const request& next : requests) next.wait();
}

}  // namespace plenum
