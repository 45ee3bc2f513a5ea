#pragma once

#include <plenum/detail/fault/diagnose.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/history.hpp>
#include <plenum/detail/fault/kernel_error.hpp>
#include <plenum/detail/fault/waits_elsewhere.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/trace/logger.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/ticker.hpp>

#include <algorithm>
#include <functional>
#include <limits>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace plenum::detail {

struct error_state::cold_state {
  cold_state(int rank, const options& settings) : log(rank), on_error(settings.on_error) {}

  logger log;
  std::optional<detail::timeline> timeline;
  std::uint64_t proxy_activity = 0;
  deadline last_proxy_activity = deadline::min();
  std::mutex publish_mutex;
  std::function<void(const error&)> on_error;
  std::atomic<bool> reported = false;
  std::optional<listed_rank> listing;

  // These call `on_error` for a rank that makes no further call. It may block, so it gets a thread.
  std::optional<ticker> watcher;
  std::thread reporter;

  void stop_watching() noexcept {
    watcher.reset();
    if (reporter.joinable()) reporter.join();
  }
};

error_state::error_state(detail::status_block shared, const detail::peer_table& job,
                         bool has_kernels, const options& settings)
    : status_block_(std::move(shared)),
      peer_table_(job),
      island_rank_(job.places().island_rank),
      kernel_ranks_(has_kernels ? job.island_size() : 0),
      timeout_seconds_(settings.timeout.count()),
      cold_(std::make_unique<cold_state>(job.rank(), settings)) {
  if (const peer_info& info = job.info(job.rank()); info.traces != 0) {
    const auto communicator = static_cast<int>(derive(job.key(), "trace")[0] % 0x7fff + 1);
    timeline_ = &cold_->timeline.emplace(
        trace_settings::from_environment(), communicator * most_ranks + job.rank(),
        concat("rank ", job.rank(), " of ", job.size(), " on ", info.host_name()));
  }
  set_stream_timeout(settings.timeout);
  // The status block of such a rank is CUDA's, and a reset of the device frees it.
  const bool may_vanish = has_kernels && job.one_island() && job.island_is_one_process();
  if (!may_vanish) cold_->listing.emplace(*this);
  if (!cold_->on_error) return;
  cold_->watcher.emplace([this] {
    try {
      if (failed()) cold_->reporter = std::thread([this] { failure(); });
    } catch (const std::system_error&) {
      return true;  // The next tick tries again.
    }
    return !cold_->reporter.joinable();
  });
}

error_state::~error_state() {
  cold_->stop_watching();
  cold_->listing.reset();
  mark_left(island_rank_);
}

const logger& error_state::log() const noexcept { return cold_->log; }

void error_state::throw_failure() {
  fail(error(errc::aborted, "a peer withdrew from a call"));  // Usually it has failed already.
  throw *failure();  // NOLINT(bugprone-unchecked-optional-access)
}

std::optional<error> error_state::failure() {
  if (!failed()) return std::nullopt;
  error cause = this->cause();
  if (cold_->reported.exchange(true)) return cause;

  log().write(concat("failed: ", cause.what(), "\n", cause.flight_record()));
  try {
    if (cold_->on_error) cold_->on_error(cause);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the failure matters more than the callback's.
  }
  return cause;
}

error error_state::cause() {
  // If only a kernel has failed so far, its report becomes the island's error.
  const std::scoped_lock lock(cold_->publish_mutex);
  for (int peer = 0; peer < kernel_ranks_ && status_block_.host_abort_flag().load() == 0; ++peer) {
    if (const abort_word word = status_block_.kernel_abort_flag(peer).load()) {
      publish(kernel_error(kernel_report::decode(word), *this, peer));
    }
  }
  return status_block_.error_of(static_cast<int>(status_block_.host_abort_flag().load() - 1))
      .read();
}

void error_state::fail(const error& cause) noexcept {
  const std::scoped_lock lock(cold_->publish_mutex);
  if (failed()) return;
  publish(cause);
  if (job_monitor* const monitor = monitor_) monitor->on_failure();
}

/// Each rank writes to a slot of its own, and the first to set the flag wins.
void error_state::publish(const error& cause) noexcept {
  status_block_.error_of(island_rank_)
      .write(cause.flight_record().empty() ? with_record(cause, island_snapshot(*this)) : cause);
  abort_word none = 0;
  status_block_.host_abort_flag().compare_exchange_strong(
      none, static_cast<abort_word>(island_rank_) + 1);
  for (rank_status& peer : status_block_.statuses()) peer.event_count.notify_all();
}

error_state::seconds error_state::diagnose_and_fail(const error& local_error) {
  if (failed()) return {};
  if (job_monitor* const monitor = monitor_) return monitor->request_diagnosis(local_error);
  fail(diagnose(local_error, peer_table_.rank(), island_snapshot(*this)));
  return {};
}

void error_state::retire() noexcept {
  cold_->stop_watching();
  cold_->reported = true;
}

void error_state::mark_left(int island_rank) const noexcept {
  status_block_.status_of(island_rank).left.store(true);
  status_block_.status_of(island_rank).event_count.notify_all();
}

void error_state::set_timeout(seconds timeout) noexcept {
  timeout_seconds_ = timeout.count();
  if (!has_proxies()) set_stream_timeout(timeout);
}

error_state::seconds error_state::stream_timeout() const noexcept {
  return std::chrono::duration<double, std::nano>(
      static_cast<double>(std::atomic_ref(status_block_.timeouts_ns()[island_rank_]).load()));
}

void error_state::set_stream_timeout(seconds timeout) noexcept {
  constexpr double longest_seconds = 1e10;
  std::atomic_ref(status_block_.timeouts_ns()[island_rank_])
      .store(static_cast<abort_word>(std::min(timeout.count(), longest_seconds) * 1e9));
}

bool error_state::has_proxies() const noexcept {
  return kernel_ranks_ != 0 && !peer_table_.one_island();
}

bool error_state::defer_timeout_to_proxies() noexcept {
  mine().last_alive.store(std::chrono::steady_clock::now().time_since_epoch().count(),
                          std::memory_order_relaxed);
  if (!has_proxies()) return false;
  std::uint64_t sum = 0;
  for (const rank_status& peer : status_block_.statuses()) sum += peer.proxy_activity;
  if (std::exchange(cold_->proxy_activity, sum) != sum) cold_->last_proxy_activity = after({});
  const bool are_idle = has_passed(cold_->last_proxy_activity + timeout());
  set_stream_timeout(are_idle ? timeout() : seconds::max());
  return true;
}

std::uint64_t error_state::progress() const noexcept {
  if (!has_proxies()) return mine().progress;
  std::uint64_t sum = 0;
  for (const rank_status& peer : status_block_.statuses()) sum += peer.progress;
  return sum;
}

std::uint64_t error_state::activity() const noexcept {
  std::uint64_t mixed = progress();
  const auto mix = [&](auto next) { mixed = mixed * 1'000'003 + static_cast<std::uint64_t>(next); };
  mix(mine().recorder.recorded());
  mix(mine().awaited());
  if (kernel_ranks_ == 0) return mixed;
  const kernel_status& kernels = mine().kernels;
  for (const auto& slot : kernels.notes) mix(flag_of(load_live(slot[0])));
  mix(load_live(kernels.awaited));
  mix(arrival_of(kernels).value_or(call_note{}).entry.number);
  if (!has_proxies()) return mixed;
  for (const rank_status& peer : status_block_.statuses()) {
    const int awaited = peer.awaited();
    if (awaited == nobody || peer_table_.in_my_island(awaited)) continue;
    mix(awaited);  // A proxy of the island waits for it, and this rank's kernels may wait for that.
    break;
  }
  return mixed;
}

std::string error_state::waits_elsewhere() const {
  return cold_->listing ? cold_->listing->waits_elsewhere() : "";
}

std::string error_state::flight_record() const {
  job_monitor* const monitor = monitor_;
  return monitor != nullptr ? monitor->flight_record() : flight_record_of(island_snapshot(*this));
}

call_history error_state::history_of(int island_rank) const noexcept {
  const rank_status& theirs = status_block_.status_of(island_rank);
  call_history history =
      merged_history(theirs, peer_table_.in_my_process(peer_table_.member(island_rank)));
  history.awaited = theirs.awaited();
  const packet by_kernel = load_live(theirs.kernels.awaited);
  if (history.awaited == nobody && by_kernel != 0) {
    history.awaited = peer_table_.rank_named(static_cast<int>(by_kernel - 1));
  }
  history.idle_seconds = std::numeric_limits<double>::infinity();
  return history;
}

}  // namespace plenum::detail
