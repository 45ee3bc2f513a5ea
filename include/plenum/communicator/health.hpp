#pragma once

#include <plenum/algorithm/alarm.hpp>
#include <plenum/communicator/board.hpp>
#include <plenum/communicator/roster.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/text.hpp>
#include <plenum/core/ticker.hpp>

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace plenum::detail {

/// Whether a communicator has failed, and why. The first failure on any rank stands for all, for
/// good. Any thread may call any member.
class health {
 public:
  health(detail::board shared, const detail::roster& job, bool has_kernels, const options& settings)
      : board_(std::move(shared)),
        roster_(job),
        seat_(job.places().seat),
        seats_(static_cast<int>(job.members().size())),
        kernel_ranks_(has_kernels ? seats_ : 0),
        timeout_(settings.timeout),
        on_error_(settings.on_error) {
    // Without a watcher, a rank that makes no further call would never hear of a failure.
    if (on_error_) watcher_.emplace([this] { return !failure(); });
  }

  health(const health&) = delete;
  health& operator=(const health&) = delete;

  ~health() {
    watcher_.reset();
    mark_left(seat_);
  }

  const detail::roster& roster() const noexcept { return roster_; }
  const detail::board& board() const noexcept { return board_; }
  std::chrono::duration<double> timeout() const noexcept { return timeout_; }

  bool failed() const noexcept {
    alarm_word any = board_.host_alarm().load();
    for (int rank = 0; rank < kernel_ranks_; ++rank) any |= board_.kernel_alarm(rank).load();
    return any != 0;
  }

  /// Calls `on_error` no more. For a communicator that is gone, but whose last call is not.
  void retire() noexcept {
    watcher_.reset();
    reported_ = true;
  }

  /// Ends the waits for a rank of the island that makes no more calls.
  void mark_left(int seat) const noexcept {
    board_.presence_of(seat).left.store(true);
    board_.presence_of(seat).bell.ring();
  }

  /// Fails the communicator, unless it has failed already.
  void fail(const error& cause) noexcept {
    const std::scoped_lock lock(verdict_mutex_);
    if (!failed()) publish(cause);
  }

  /// Why the communicator has `failed()`.
  error cause() {
    adopt_kernel_report();
    return board_.verdict_of(static_cast<int>(board_.host_alarm().load() - 1)).read();
  }

  /// The failure. The first thread to find it calls `on_error`, under no lock.
  std::optional<error> failure() {
    if (!failed()) return std::nullopt;
    error cause = this->cause();

    if (!reported_.exchange(true) && on_error_) {
      try {
        on_error_(cause);
      } catch (...) {  // NOLINT(bugprone-empty-catch)
                       // The failure matters more than the callback's.
      }
    }
    return cause;
  }

  void throw_if_failed() {
    if (failed()) [[unlikely]] {
      throw_failure();
    }
  }

  /// For a wait that has ended badly: whoever ended it has failed the communicator first.
  [[noreturn]] void throw_failure() {
    fail(error(errc::aborted, "a peer withdrew from a call"));
    throw *failure();  // NOLINT(bugprone-unchecked-optional-access)
  }

 private:
  void publish(const error& cause) noexcept {
    board_.verdict_of(seat_).write(cause);
    alarm_word none = 0;
    board_.host_alarm().compare_exchange_strong(none, static_cast<alarm_word>(seat_) + 1);
    for (int seat = 0; seat < seats_; ++seat) board_.presence_of(seat).bell.ring();
  }

  void adopt_kernel_report() {
    const std::scoped_lock lock(verdict_mutex_);
    for (int rank = 0; rank < kernel_ranks_ && board_.host_alarm().load() == 0; ++rank) {
      if (const alarm_word word = board_.kernel_alarm(rank).load()) {
        publish(explain(rank, kernel_report::decode(word)));
      }
    }
  }

  error explain(int seat, const kernel_report& report) const {
    const int rank = roster_.member(seat);

    const std::string subject = concat("call ", report.call, ": the kernel of rank ", rank);
    if (report.code == errc::invalid_argument) {
      return {errc::invalid_usage,
              concat(subject, report.peer == 0
                                  ? " has send counts that exceed its input"
                                  : " is sent more than its output holds; pass a larger one"),
              {rank}};
    }
    const int peer = roster_.member(report.peer);
    if (report.code == errc::mismatch) {
      return {errc::mismatch,
              concat(subject, " met rank ", peer,
                     " in another call; ranks must replay their graphs in one order"),
              {std::min(rank, peer), std::max(rank, peer)}};
    }
    if (report.code == errc::peer_lost) {
      return {errc::peer_lost,
              concat(subject, " waited for rank ", peer,
                     ", which has destroyed its communicator or ended"),
              {peer}};
    }
    if (report.code == errc::timeout) {
      return {
          errc::timeout,
          concat(
              subject, " waited ", name_duration(timeout_), " for that of rank ", peer,
              ", whose stream is held up or whose graph was not launched. On a shared GPU it may "
              "also lack room (lower max_blocks) or a queue (raise CUDA_DEVICE_MAX_CONNECTIONS)"),
          {peer}};
    }
    return {report.code,
            concat(subject,
                   " ran at the same time as another of its communicator; order graph launches "
                   "against the communicator's other calls"),
            {rank}};
  }

  detail::board board_;
  const detail::roster& roster_;
  int seat_;
  int seats_;
  int kernel_ranks_;
  std::chrono::duration<double> timeout_;
  std::mutex verdict_mutex_;

  std::function<void(const error&)> on_error_;
  std::atomic<bool> reported_ = false;

  std::optional<ticker> watcher_;
};

}  // namespace plenum::detail
