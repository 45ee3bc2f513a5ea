#pragma once

#include <plenum/algorithm/alarm.hpp>
#include <plenum/bootstrap/secret.hpp>
#include <plenum/communicator/board.hpp>
#include <plenum/communicator/evidence.hpp>
#include <plenum/communicator/inquest.hpp>
#include <plenum/communicator/kernel_failure.hpp>
#include <plenum/communicator/roster.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/logger.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/ticker.hpp>
#include <plenum/core/timeline.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace plenum::detail {

/// Who can ask all ranks how they are, if they are in several processes or islands.
class court {
 public:
  court() = default;
  court(const court&) = delete;
  court& operator=(const court&) = delete;
  virtual ~court() = default;

  /// As `health::suspect`.
  virtual std::chrono::duration<double> hear(const error& suspicion) = 0;

  virtual std::string flight_record() = 0;
};

/// Whether a communicator has failed, and why. The first failure on any rank stands for all, for
/// good. Any thread may call any member.
class health {
 public:
  health(detail::board shared, const detail::roster& job, bool has_kernels, const options& settings)
      : board_(std::move(shared)),
        roster_(job),
        seat_(job.places().seat),
        seats_(job.seats()),
        kernel_ranks_(has_kernels ? seats_ : 0),
        log_(job.rank()),
        timeline_(job.card(job.rank()).traces == 0 ? nullptr : start_timeline(job)),
        on_error_(settings.on_error) {
    timeout_seconds_ = settings.timeout.count();
    set_stream_timeout(settings.timeout);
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
  presence& mine() const noexcept { return board_.presence_of(seat_); }
  const logger& log() const noexcept { return log_; }

  /// Null unless this rank is traced.
  detail::timeline* timeline() const noexcept { return timeline_.get(); }

  std::chrono::duration<double> timeout() const noexcept {
    return std::chrono::duration<double>(timeout_seconds_.load());
  }

  /// Waits that have begun, in kernels too, take it up.
  void set_timeout(std::chrono::duration<double> timeout) noexcept {
    timeout_seconds_ = timeout.count();
    if (!has_relays()) set_stream_timeout(timeout);
  }

  /// That of the rank's kernels and stream waits.
  std::chrono::duration<double> stream_timeout() const noexcept {
    return std::chrono::duration<double, std::nano>(
        static_cast<double>(std::atomic_ref(board_.timeouts_ns()[seat_]).load()));
  }

  /// A stream that waits for a mate's leaves the timeout to that mate's network thread for as long
  /// as this is at work. One thread calls it, every few milliseconds.
  void cover_for_relays() noexcept {
    if (!has_relays()) return;
    std::uint64_t pulses = 0;
    for (int seat = 0; seat < seats_; ++seat) pulses += board_.presence_of(seat).relay_pulses;
    if (std::exchange(relay_pulses_, pulses) != pulses) last_relay_pulse_ = after({});
    const bool is_covered = !has_passed(last_relay_pulse_ + timeout());
    set_stream_timeout(is_covered ? std::chrono::duration<double>::max() : timeout());
  }

  /// Changes when this rank makes progress. A stream shows none, so its mates' network threads
  /// count.
  std::uint64_t progress() const noexcept {
    if (!has_relays()) return mine().progress;
    std::uint64_t sum = 0;
    for (int seat = 0; seat < seats_; ++seat) sum += board_.presence_of(seat).progress;
    return sum;
  }

  /// Likewise, a rank of another island that they wait for, or `nobody`.
  int awaited_by_relays() const {
    for (int seat = 0; has_relays() && seat < seats_; ++seat) {
      const int awaited = board_.presence_of(seat).awaited();
      if (awaited != nobody && !roster_.is_mate(awaited)) return awaited;
    }
    return nobody;
  }

  /// For as long as the rank makes calls.
  void answer_to(court& higher) noexcept { court_ = &higher; }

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
  [[gnu::cold, gnu::noinline]] void fail(const error& cause) noexcept {
    const std::scoped_lock lock(verdict_mutex_);
    if (!failed()) publish(cause);
  }

  /// Fails the communicator with what all ranks show to be the cause of a timeout, a mismatch or a
  /// broken link. A timeout is void if those who are awaited, directly or not, have made progress
  /// within it; then this returns how long ago.
  [[gnu::cold, gnu::noinline]] std::chrono::duration<double> suspect(const error& suspicion) {
    if (failed()) return {};
    if (court_ != nullptr) return court_->hear(suspicion);
    fail(judge(suspicion, roster_.rank(), island_evidence()));
    return {};
  }

  /// The last calls of all ranks.
  std::string flight_record() const {
    return court_ != nullptr ? court_->flight_record() : flight_record_of(island_evidence());
  }

  /// What the board says of a rank. It cannot tell when that last made progress.
  testimony testimony_of(int seat) const noexcept {
    const presence& theirs = board_.presence_of(seat);
    testimony said = theirs.recorder.read(roster_.in_my_process(roster_.member(seat)));
    said.awaited = theirs.awaited();
    said.still_seconds = std::numeric_limits<double>::infinity();
    return said;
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
    if (reported_.exchange(true)) return cause;

    log_.write(concat("failed: ", cause.what(), "\n", cause.flight_record()));
    try {
      if (on_error_) on_error_(cause);
    } catch (...) {  // NOLINT(bugprone-empty-catch): the failure matters more than the callback's.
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
  [[gnu::cold]] static std::unique_ptr<detail::timeline> start_timeline(const detail::roster& job) {
    const auto family = static_cast<int>(derive(job.key(), "trace")[0] % 0x7fff + 1);
    return std::make_unique<detail::timeline>(
        trace_settings::from_environment(), family * most_ranks + job.rank(),
        concat("rank ", job.rank(), " of ", job.size(), " on ", job.card(job.rank()).host_name()));
  }

  bool has_relays() const noexcept { return kernel_ranks_ != 0 && !roster_.one_island(); }

  void set_stream_timeout(std::chrono::duration<double> timeout) noexcept {
    constexpr double longest_seconds = 1e10;
    std::atomic_ref(board_.timeouts_ns()[seat_])
        .store(static_cast<alarm_word>(std::min(timeout.count(), longest_seconds) * 1e9));
  }

  evidence island_evidence() const {
    evidence all(roster_.size());
    for (int seat = 0; seat < seats_; ++seat) {
      all[roster_.member(seat)] = {testimony_of(seat), board_.presence_of(seat).left
                                                           ? witness::state::gone
                                                           : witness::state::present};
    }
    return all;
  }

  void publish(const error& cause) noexcept {
    board_.verdict_of(seat_).write(
        cause.flight_record().empty() ? with_record(cause, island_evidence()) : cause);
    alarm_word none = 0;
    board_.host_alarm().compare_exchange_strong(none, static_cast<alarm_word>(seat_) + 1);
    for (int seat = 0; seat < seats_; ++seat) board_.presence_of(seat).bell.ring();
  }

  void adopt_kernel_report() {
    const std::scoped_lock lock(verdict_mutex_);
    for (int seat = 0; seat < kernel_ranks_ && board_.host_alarm().load() == 0; ++seat) {
      if (const alarm_word word = board_.kernel_alarm(seat).load()) {
        publish(explain(kernel_report::decode(word), roster_, seat, timeout()));
      }
    }
  }

  detail::board board_;
  const detail::roster& roster_;
  int seat_;
  int seats_;
  int kernel_ranks_;
  std::atomic<double> timeout_seconds_ = 0;
  std::uint64_t relay_pulses_ = 0;
  deadline last_relay_pulse_ = deadline::min();
  std::mutex verdict_mutex_;
  court* court_ = nullptr;
  logger log_;
  std::unique_ptr<detail::timeline> timeline_;

  std::function<void(const error&)> on_error_;
  std::atomic<bool> reported_ = false;

  std::optional<ticker> watcher_;
};

}  // namespace plenum::detail
