#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/async_worker.hpp>
#include <plenum/detail/enqueue/batch.hpp>
#include <plenum/detail/enqueue/deferred_call.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_engine.hpp>
#include <plenum/detail/host/send_recv.hpp>
#include <plenum/detail/util/fork.hpp>

#include <exception>
#include <optional>
#include <utility>

namespace plenum::detail {

/// Waits for the rank's `async` calls that must end before `next` begins. Collectives run in order.
/// A message is ordered with another call only if one of them writes a buffer of the other. A
/// collective that `is_queued` on the worker gets its turn there.
inline void await_earlier_calls(rank_state& rank, const call& next, bool is_queued = false) {
  if (async_worker* const worker = rank.worker()) {
    if (next.is_message()) {
      worker->await_conflicts(next);
    } else if (!is_queued) {
      worker->drain();
    }
  }
  if (message_engine* const messages = rank.local().messages()) {
    messages->await_conflicts(next);
  }
}

/// The state behind a `request`: one collective, or a message, or a send and a receive.
class request_state {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): that would zero a kilobyte of empty optionals.
  request_state() noexcept {}
  request_state(const request_state&) = delete;
  request_state& operator=(const request_state&) = delete;

  /// Starts a call in the background. A `send_recv` starts its two one after the other.
  void start(deferred_call made) {
    rank_ = &made.rank();
    await_earlier_calls(*rank_, made.call(), true);
    async_worker* const worker = made.call().is_message() ? nullptr : &worker_of(*rank_);
    if (!started_) started_.emplace();
    if (worker != nullptr) return worker->push(task_.emplace(std::move(made)));
    started_message& added = messages_[messages_[0] ? 1 : 0].emplace(std::move(made));
    record_call(*rank_, added.made.call());
    engine().start(added.state);
    engine().hand_over();
  }

  /// Ends a request that has nothing to do, since its messages have `no_peer`.
  void skip() noexcept { is_skipped_ = true; }

  /// Whether the call has ended. If it `polls`, the calling thread first does what it can for it.
  bool has_ended(bool polls) {
    require_issued();
    if (task_) return rank_->worker()->has_ended(*task_, polls);
    bool all = true;
    for (const std::optional<started_message>& next : messages_) {
      if (polls && next && !next->state.has_ended()) engine().test(next->state);
      all = all && (!next || next->state.has_ended());
    }
    return all;
  }

  /// Waits for the call, and returns its stats or throws its failure.
  stats wait() {
    require_issued();
    await_end();
    if (task_ && task_->failure) std::rethrow_exception(task_->failure);
    stats done = task_ ? task_->done : stats{};
    for (std::optional<started_message>& next : messages_) {
      if (!next) continue;
      if (next->state.outcome == host_message::state::failed) rank_->error_state().throw_failure();
      add_result(done, next->state);
      log_once(*next);
    }
    return done;
  }

  /// Waits for the call, which it first aborts if an exception `is_unwinding` its caller.
  void finish(bool is_unwinding) {
    if (!started_ || !owner_.is_current()) return;
    if (is_unwinding && !has_ended(false)) {
      rank_->error_state().fail({errc::aborted,
                                 concat("rank ", rank_->rank(), " threw during an async call"),
                                 {rank_->rank()}});
    }
    await_end();
  }

  /// Does what it can for the call without blocking, and returns whether a message has moved.
  bool poll() {
    if (task_) rank_->worker()->has_ended(*task_, true);
    return messages_[0] && engine().poll();
  }

  /// Whether polling `other` advances this request too.
  bool advances_with(const request_state& other) const noexcept {
    return rank_ == other.rank_ && task_.has_value() == other.task_.has_value();
  }

  bool is_collective() const noexcept { return task_.has_value(); }

  /// A message of this request that has not ended, and that another rank can end. Null if none.
  const host_message* awaited_message() const noexcept {
    for (const std::optional<started_message>& next : messages_) {
      if (next && !next->state.has_ended() && next->made.call().peer != rank_->rank()) {
        return &next->state;
      }
    }
    return nullptr;
  }

  message_engine& engine() const noexcept { return *rank_->local().messages(); }

  bool is_reported = false;  ///< Whether `wait_any` has returned it.

 private:
  struct started_message {
    explicit started_message(deferred_call&& issued) : made(std::move(issued)) {
      state.call = &made.call();
    }

    deferred_call made;
    host_message state;
    bool is_logged = false;
  };

  void require_issued() const {
    owner_.require_current("request");
    if (started_ || is_skipped_) return;
    throw_invalid_argument(
        "this request's call was made in a group that is still open or was dropped; "
        "wait for it after the group has closed");
  }

  void await_end() {
    if (task_) return rank_->worker()->wait(*task_);
    for (const std::optional<started_message>& next : messages_) {
      if (next) engine().wait(next->state);
    }
  }

  void log_once(started_message& ended) const {
    if (!rank_->error_state().log().shows(logger::level::calls)) return;
    const issued_call issued = ended.made.issued();
    if (!std::exchange(ended.is_logged, true)) log_calls({&issued, 1}, ended.state.result);
  }

  owning_process owner_;
  rank_state* rank_ = nullptr;  ///< The calls keep it alive.
  std::optional<async_calls::entry> started_;
  bool is_skipped_ = false;
  std::optional<async_task> task_;
  std::optional<started_message> messages_[2];
};

}  // namespace plenum::detail
