#pragma once

#include <plenum/algorithm/alarm.hpp>
#include <plenum/communicator/board.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

namespace plenum::detail {

/// "0.25 s"
inline std::string name_duration(std::chrono::duration<double> duration) {
  std::string text = std::to_string(duration.count());
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text + " s";
}

/// Whether a communicator has failed, and why. The first failure on any rank stands for all, for
/// good. Any thread may call any member.
class health {
 public:
  health(detail::board shared, int rank, int ranks, bool has_kernels, const options& settings)
      : board_(std::move(shared)),
        rank_(rank),
        ranks_(ranks),
        kernel_ranks_(has_kernels ? ranks : 0),
        timeout_(settings.timeout),
        on_error_(settings.on_error) {
    // Without a watcher, a rank that makes no further call would never hear of a failure.
    if (on_error_) watcher_ = std::thread([this] { watch(); });
  }

  health(const health&) = delete;
  health& operator=(const health&) = delete;

  ~health() {
    if (watcher_.joinable()) {
      {
        const std::scoped_lock lock(watcher_mutex_);
        closing_ = true;
      }
      closed_.notify_one();
      watcher_.join();
    }
    presence& mine = board_.presence_of(rank_);
    mine.left.store(true);
    mine.bell.ring();
  }

  const detail::board& board() const noexcept { return board_; }
  std::chrono::duration<double> timeout() const noexcept { return timeout_; }

  bool failed() const noexcept {
    alarm_word any = board_.host_alarm().load();
    for (int rank = 0; rank < kernel_ranks_; ++rank) any |= board_.kernel_alarm(rank).load();
    return any != 0;
  }

  /// Fails the communicator, unless it has failed already.
  void fail(const error& cause) noexcept {
    const std::scoped_lock lock(verdict_mutex_);
    if (!failed()) publish(cause);
  }

  /// The failure. The first thread to find it calls `on_error`, under no lock.
  std::optional<error> failure() {
    if (!failed()) return std::nullopt;
    adopt_kernel_report();
    error cause = board_.verdict_of(static_cast<int>(board_.host_alarm().load() - 1)).read();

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
    board_.verdict_of(rank_).write(cause);
    alarm_word none = 0;
    board_.host_alarm().compare_exchange_strong(none, static_cast<alarm_word>(rank_) + 1);
    for (int rank = 0; rank < ranks_; ++rank) board_.presence_of(rank).bell.ring();
  }

  void adopt_kernel_report() {
    const std::scoped_lock lock(verdict_mutex_);
    for (int rank = 0; rank < kernel_ranks_ && board_.host_alarm().load() == 0; ++rank) {
      if (const alarm_word word = board_.kernel_alarm(rank).load()) {
        publish(explain(rank, kernel_report::decode(word)));
      }
    }
  }

  error explain(int rank, const kernel_report& report) const {
    const std::string subject = concat("call ", report.call, ": the kernel of rank ", rank);
    if (report.code == errc::mismatch) {
      return {errc::mismatch,
              concat(subject, " met rank ", report.peer,
                     " in another call; ranks must replay their graphs in one order"),
              {std::min(rank, report.peer), std::max(rank, report.peer)}};
    }
    if (report.code == errc::peer_lost) {
      return {errc::peer_lost,
              concat(subject, " waited for rank ", report.peer,
                     ", which has destroyed its communicator"),
              {report.peer}};
    }
    if (report.code == errc::timeout) {
      return {
          errc::timeout,
          concat(
              subject, " waited ", name_duration(timeout_), " for that of rank ", report.peer,
              ", whose stream is held up or whose graph was not launched. On a shared GPU it may "
              "also lack room (lower max_blocks) or a queue (raise CUDA_DEVICE_MAX_CONNECTIONS)"),
          {report.peer}};
    }
    return {report.code,
            concat(subject,
                   " ran at the same time as another of its communicator; order graph launches "
                   "against the communicator's other calls"),
            {rank}};
  }

  void watch() {
    constexpr std::chrono::milliseconds interval(10);
    std::unique_lock lock(watcher_mutex_);
    while (!closed_.wait_for(lock, interval, [this] { return closing_; }) && !failed()) {
    }
    lock.unlock();
    failure();
  }

  detail::board board_;
  int rank_;
  int ranks_;
  int kernel_ranks_;
  std::chrono::duration<double> timeout_;
  std::mutex verdict_mutex_;

  std::function<void(const error&)> on_error_;
  std::atomic<bool> reported_ = false;

  std::mutex watcher_mutex_;
  std::condition_variable closed_;
  bool closing_ = false;
  std::thread watcher_;
};

}  // namespace plenum::detail
