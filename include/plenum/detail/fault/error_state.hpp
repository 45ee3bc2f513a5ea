#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/fault/diagnose.hpp>
#include <plenum/detail/fault/kernel_failure.hpp>
#include <plenum/detail/fault/snapshot.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/trace/logger.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/ticker.hpp>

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
class job_monitor {
 public:
  job_monitor() = default;
  job_monitor(const job_monitor&) = delete;
  job_monitor& operator=(const job_monitor&) = delete;
  virtual ~job_monitor() = default;

  /// As `error_state::suspect`.
  virtual std::chrono::duration<double> hear(const error& local_error) = 0;

  virtual std::string flight_record() = 0;
};

/// Whether a communicator has failed, and why. The first failure on any rank stands for all, for
/// good. Any thread may call any member.
class error_state {
 public:
  error_state(detail::status_block shared, const detail::peer_table& job, bool has_kernels,
              const options& settings)
      : status_block_(std::move(shared)),
        peer_table_(job),
        island_rank_(job.places().island_rank),
        island_size_(job.island_size()),
        kernel_ranks_(has_kernels ? island_size_ : 0),
        log_(job.rank()),
        timeline_(job.info(job.rank()).traces == 0 ? nullptr : start_timeline(job)),
        on_error_(settings.on_error) {
    timeout_seconds_ = settings.timeout.count();
    set_stream_timeout(settings.timeout);
    // Without a watcher, a rank that makes no further call would never hear of a failure.
    if (on_error_) watcher_.emplace([this] { return !failure(); });
  }

  error_state(const error_state&) = delete;
  error_state& operator=(const error_state&) = delete;

  ~error_state() {
    watcher_.reset();
    mark_left(island_rank_);
  }

  const detail::peer_table& peer_table() const noexcept { return peer_table_; }
  const detail::status_block& status_block() const noexcept { return status_block_; }
  rank_status& mine() const noexcept { return status_block_.status_of(island_rank_); }
  const logger& log() const noexcept { return log_; }

  /// Null unless this rank is traced.
  detail::timeline* timeline() const noexcept { return timeline_.get(); }

  std::chrono::duration<double> timeout() const noexcept {
    return std::chrono::duration<double>(timeout_seconds_.load());
  }

  /// Waits that have begun, in kernels too, take it up.
  void set_timeout(std::chrono::duration<double> timeout) noexcept {
    timeout_seconds_ = timeout.count();
    if (!has_proxies()) set_stream_timeout(timeout);
  }

  /// That of the rank's kernels and stream waits.
  std::chrono::duration<double> stream_timeout() const noexcept {
    return std::chrono::duration<double, std::nano>(
        static_cast<double>(std::atomic_ref(status_block_.timeouts_ns()[island_rank_]).load()));
  }

  /// A stream that waits for a mate's leaves the timeout to that mate's network thread for as long
  /// as this is at work. One thread calls it, every few milliseconds.
  void defer_timeout_to_proxies() noexcept {
    if (!has_proxies()) return;
    std::uint64_t pulses = 0;
    for (int island_rank = 0; island_rank < island_size_; ++island_rank)
      pulses += status_block_.status_of(island_rank).proxy_activity;
    if (std::exchange(proxy_activity_, pulses) != pulses) last_proxy_activity_ = after({});
    const bool is_covered = !has_passed(last_proxy_activity_ + timeout());
    set_stream_timeout(is_covered ? std::chrono::duration<double>::max() : timeout());
  }

  /// Changes when this rank makes progress. A stream shows none, so its mates' network threads
  /// count.
  std::uint64_t progress() const noexcept {
    if (!has_proxies()) return mine().progress;
    std::uint64_t sum = 0;
    for (int island_rank = 0; island_rank < island_size_; ++island_rank)
      sum += status_block_.status_of(island_rank).progress;
    return sum;
  }

  /// Likewise, a rank of another island that they wait for, or `nobody`.
  int awaited_by_proxies() const {
    for (int island_rank = 0; has_proxies() && island_rank < island_size_; ++island_rank) {
      const int awaited = status_block_.status_of(island_rank).awaited();
      if (awaited != nobody && !peer_table_.in_my_island(awaited)) return awaited;
    }
    return nobody;
  }

  /// For as long as the rank makes calls.
  void report_to(job_monitor& higher) noexcept { monitor_ = &higher; }

  bool failed() const noexcept {
    abort_word any = status_block_.host_abort_flag().load();
    for (int rank = 0; rank < kernel_ranks_; ++rank)
      any |= status_block_.kernel_abort_flag(rank).load();
    return any != 0;
  }

  /// Calls `on_error` no more. For a communicator that is gone, but whose last call is not.
  void retire() noexcept {
    watcher_.reset();
    reported_ = true;
  }

  /// Ends the waits for a rank of the island that makes no more calls.
  void mark_left(int island_rank) const noexcept {
    status_block_.status_of(island_rank).left.store(true);
    status_block_.status_of(island_rank).event_count.ring();
  }

  /// Fails the communicator, unless it has failed already.
  [[gnu::cold, gnu::noinline]] void fail(const error& cause) noexcept {
    const std::scoped_lock lock(publish_mutex_);
    if (!failed()) publish(cause);
  }

  /// Fails the communicator with what all ranks show to be the cause of a timeout, a mismatch or a
  /// broken link. A timeout is void if those who are awaited, directly or not, have made progress
  /// within it; then this returns how long ago.
  [[gnu::cold, gnu::noinline]] std::chrono::duration<double> suspect(const error& local_error) {
    if (failed()) return {};
    if (monitor_ != nullptr) return monitor_->hear(local_error);
    fail(diagnose(local_error, peer_table_.rank(), island_snapshot()));
    return {};
  }

  /// The last calls of all ranks.
  std::string flight_record() const {
    return monitor_ != nullptr ? monitor_->flight_record() : flight_record_of(island_snapshot());
  }

  /// What the board says of a rank. It cannot tell when that last made progress.
  call_history history_of(int island_rank) const noexcept {
    const rank_status& theirs = status_block_.status_of(island_rank);
    call_history said =
        theirs.recorder.read(peer_table_.in_my_process(peer_table_.member(island_rank)));
    said.awaited = theirs.awaited();
    said.still_seconds = std::numeric_limits<double>::infinity();
    return said;
  }

  /// Why the communicator has `failed()`.
  error cause() {
    adopt_kernel_report();
    return status_block_.error_of(static_cast<int>(status_block_.host_abort_flag().load() - 1))
        .read();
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
  [[gnu::cold]] static std::unique_ptr<detail::timeline> start_timeline(
      const detail::peer_table& job) {
    const auto family = static_cast<int>(derive(job.key(), "trace")[0] % 0x7fff + 1);
    return std::make_unique<detail::timeline>(
        trace_settings::from_environment(), family * most_ranks + job.rank(),
        concat("rank ", job.rank(), " of ", job.size(), " on ", job.info(job.rank()).host_name()));
  }

  bool has_proxies() const noexcept { return kernel_ranks_ != 0 && !peer_table_.one_island(); }

  void set_stream_timeout(std::chrono::duration<double> timeout) noexcept {
    constexpr double longest_seconds = 1e10;
    std::atomic_ref(status_block_.timeouts_ns()[island_rank_])
        .store(static_cast<abort_word>(std::min(timeout.count(), longest_seconds) * 1e9));
  }

  job_snapshot island_snapshot() const {
    job_snapshot all(peer_table_.size());
    for (int island_rank = 0; island_rank < island_size_; ++island_rank) {
      all[peer_table_.member(island_rank)] = {history_of(island_rank),
                                              status_block_.status_of(island_rank).left
                                                  ? rank_snapshot::state::gone
                                                  : rank_snapshot::state::present};
    }
    return all;
  }

  void publish(const error& cause) noexcept {
    status_block_.error_of(island_rank_)
        .write(cause.flight_record().empty() ? with_record(cause, island_snapshot()) : cause);
    abort_word none = 0;
    status_block_.host_abort_flag().compare_exchange_strong(
        none, static_cast<abort_word>(island_rank_) + 1);
    for (int island_rank = 0; island_rank < island_size_; ++island_rank)
      status_block_.status_of(island_rank).event_count.ring();
  }

  void adopt_kernel_report() {
    const std::scoped_lock lock(publish_mutex_);
    for (int island_rank = 0;
         island_rank < kernel_ranks_ && status_block_.host_abort_flag().load() == 0;
         ++island_rank) {
      if (const abort_word word = status_block_.kernel_abort_flag(island_rank).load()) {
        publish(explain(kernel_report::decode(word), peer_table_, island_rank, timeout()));
      }
    }
  }

  detail::status_block status_block_;
  const detail::peer_table& peer_table_;
  int island_rank_;
  int island_size_;
  int kernel_ranks_;
  std::atomic<double> timeout_seconds_ = 0;
  std::uint64_t proxy_activity_ = 0;
  deadline last_proxy_activity_ = deadline::min();
  std::mutex publish_mutex_;
  job_monitor* monitor_ = nullptr;
  logger log_;
  std::unique_ptr<detail::timeline> timeline_;

  std::function<void(const error&)> on_error_;
  std::atomic<bool> reported_ = false;

  std::optional<ticker> watcher_;
};

}  // namespace plenum::detail
