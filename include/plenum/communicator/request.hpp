#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/enqueue/async_worker.hpp>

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
    if (!call_ || call_->runner == nullptr || !call_->owner.is_current()) return;
    if (std::uncaught_exceptions() > exceptions_ &&
        !call_->runner->has_ended(*call_->task, false)) {
      const detail::rank_state& owner = call_->task->calls.front().rank();
      owner.error_state().fail(
          {errc::aborted,
           detail::concat("rank ", owner.rank(), " threw during an async call"),
           {owner.rank()}});
    }
    call_->runner->has_ended(*call_->task, true);
  }

  /// Waits for the call, and returns its stats or throws its failure.
  stats wait() const { return has_ended(true) && call_ ? call_->task->done : stats{}; }

  /// Whether the call has ended. Throws if it has failed.
  bool test() const { return has_ended(false); }

 private:
  friend detail::access;

  explicit request(std::shared_ptr<detail::request_state> call) noexcept : call_(std::move(call)) {}

  bool has_ended(bool waits) const {
    if (!call_) return true;
    call_->owner.require_current("request");
    if (!call_->task) {
      detail::throw_invalid_argument(
          "this request's call was made in a group that is still open or was dropped; "
          "wait for it after the group has closed");
    }
    if (call_->runner != nullptr && !call_->runner->has_ended(*call_->task, waits)) return false;
    if (call_->task->failure) std::rethrow_exception(call_->task->failure);
    return true;
  }

  std::shared_ptr<detail::request_state> call_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace plenum
