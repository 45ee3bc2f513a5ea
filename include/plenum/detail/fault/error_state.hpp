#pragma once

// Every user's file includes this header, so it defines only what the inner loops call.

#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/fault/status_block.hpp>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace plenum::detail {

class logger;
class peer_table;
class timeline;

/// Asks the whole job for its state, where a job has several processes or islands.
class job_monitor {
 public:
  job_monitor() = default;
  job_monitor(const job_monitor&) = delete;
  job_monitor& operator=(const job_monitor&) = delete;
  virtual ~job_monitor() = default;

  // These implement `error_state::diagnose_and_fail` and `error_state::flight_record`.
  virtual std::chrono::duration<double> request_diagnosis(const error& local_error) = 0;
  virtual std::string flight_record() = 0;

  /// This rank has just failed the communicator.
  virtual void on_failure() noexcept = 0;
};

/// Whether a communicator has failed, and why. The first failure on any rank becomes the permanent
/// error of all ranks. Any thread may call any member.
class error_state {
 public:
  using seconds = std::chrono::duration<double>;

  PLENUM_DECL error_state(detail::status_block shared, const detail::peer_table& job,
                          bool has_kernels, const options& settings);
  error_state(const error_state&) = delete;
  error_state& operator=(const error_state&) = delete;
  PLENUM_DECL ~error_state();

  const detail::peer_table& peer_table() const noexcept { return peer_table_; }
  const detail::status_block& status_block() const noexcept { return status_block_; }
  rank_status& mine() const noexcept { return status_block_.status_of(island_rank_); }
  PLENUM_DECL const logger& log() const noexcept;

  /// Null unless this rank is traced.
  detail::timeline* timeline() const noexcept { return timeline_; }

  bool failed() const noexcept {
    abort_word any = status_block_.host_abort_flag().load();
    for (int rank = 0; rank < kernel_ranks_; ++rank) {
      any |= status_block_.kernel_abort_flag(rank).load();
    }
    return any != 0;
  }

  void throw_if_failed() {
    if (failed()) [[unlikely]] {
      throw_failure();
    }
  }

  /// Throws the communicator's error, after a wait has returned false.
  [[noreturn]] PLENUM_DECL void throw_failure();

  /// The error, if there is one. The first thread that finds it calls `on_error`, under no lock.
  PLENUM_DECL std::optional<error> failure();

  /// The error of a communicator that has `failed()`. This never calls `on_error`.
  PLENUM_DECL error cause();

  /// Fails the communicator, unless it has failed already.
  [[gnu::cold]] PLENUM_DECL void fail(const error& cause) noexcept;

  /// Reports a timeout, a mismatch or a broken link as this rank sees it, and fails the
  /// communicator with the root cause that the state of all ranks shows. A timeout is dismissed if
  /// a rank that is awaited, directly or through others, has made progress within it. The result is
  /// then the time since that progress.
  [[gnu::cold]] PLENUM_DECL seconds diagnose_and_fail(const error& local_error);

  /// Stops calling `on_error`, for a destroyed communicator whose last call is still running.
  PLENUM_DECL void retire() noexcept;

  /// Ends all waits for a rank of the island that will make no more calls.
  PLENUM_DECL void mark_left(int island_rank) const noexcept;

  seconds timeout() const noexcept { return seconds(timeout_seconds_.load()); }

  /// Also applies to waits that have already begun, including those in kernels.
  PLENUM_DECL void set_timeout(seconds timeout) noexcept;

  /// The timeout of this rank's kernels and stream waits.
  PLENUM_DECL seconds stream_timeout() const noexcept;

  /// Disables `stream_timeout()` while any proxy thread of the island is active. The proxy knows
  /// which remote rank is late, so it reports the timeout. The monitor calls this at every
  /// tick, which also shows the island that this rank's process is running. Returns whether there
  /// are such threads.
  PLENUM_DECL bool defer_timeout_to_proxies() noexcept;

  /// A counter that changes when this rank makes progress. The progress of a stream cannot be seen,
  /// so for a device rank it includes that of all proxy threads of the island.
  PLENUM_DECL std::uint64_t progress() const noexcept;

  /// A number that changes when this rank's history or progress does. It is cheap to read.
  PLENUM_DECL std::uint64_t activity() const noexcept;

  /// Where this process waits in other communicators, as text.
  PLENUM_DECL std::string waits_elsewhere() const;

  /// `monitor` must live for as long as this rank makes calls.
  void report_to(job_monitor& monitor) noexcept { monitor_ = &monitor; }

  /// The last calls of all ranks, as text.
  PLENUM_DECL std::string flight_record() const;

  /// A rank's history from the status block, which does not say when it last made progress.
  PLENUM_DECL call_history history_of(int island_rank) const noexcept;

 private:
  struct cold_state;

  PLENUM_DECL bool has_proxies() const noexcept;
  PLENUM_DECL void set_stream_timeout(seconds timeout) noexcept;
  PLENUM_DECL void publish(const error& cause) noexcept;

  detail::status_block status_block_;
  const detail::peer_table& peer_table_;
  int island_rank_;
  int kernel_ranks_;  ///< The island's size, or 0 if it runs no kernels.
  std::atomic<double> timeout_seconds_;
  std::atomic<job_monitor*> monitor_ = nullptr;
  detail::timeline* timeline_ = nullptr;
  std::unique_ptr<cold_state> cold_;
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/fault/error_state.ipp>
#endif
