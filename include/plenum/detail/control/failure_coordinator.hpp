#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/control/control_channel.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/fault/diagnose.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/snapshot.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <chrono>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Keeps each rank's latest status, and answers diagnosis requests. Before it blames a rank, it
/// polls all ranks for a fresh status.
class failure_coordinator {
 public:
  using sender = std::function<void(int, const frame&)>;

  failure_coordinator(const control_channel& channel, error_state& state, sender send)
      : channel_(channel), errors_(state), send_(std::move(send)) {}

  /// The number of the status poll in progress, or 0.
  std::uint64_t poll_id() const noexcept { return is_polling_ ? poll_id_ : 0; }

  bool has_requests() const noexcept { return !pending_.empty(); }

  void update(int rank, const heartbeat& latest) {
    status_report& last = reports_[rank];
    last = {latest.history, channel_.now(),
            latest.poll_reply == 0 ? last.answered : latest.poll_reply,
            std::string(latest.elsewhere, strnlen(latest.elsewhere, sizeof(latest.elsewhere)))};
  }

  void enqueue(int rank, const diagnosis_request& request) {
    pending_.push_back({rank, request.request_id, request.timeout_seconds,
                        request.local_error.code == errc{}, request.local_error.read(),
                        poll_id_ + 1, after(grace_period)});
  }

  /// Answers the requests that it can, and returns whether it started a status poll. If
  /// `cannot_wait`, it answers from the statuses that it already has.
  bool step(bool cannot_wait) {
    if (pending_.empty()) return false;
    if (cannot_wait || (is_polling_ && all_have_answered())) {
      is_polling_ = false;
      job_snapshot all = take_snapshot();
      all[channel_.rank()].elsewhere = errors_.waits_elsewhere();
      std::erase_if(pending_, [&](entry& next) {
        return (cannot_wait || next.poll_id <= poll_id_) && try_answer(next, all);
      });
    }
    if (is_polling_ || pending_.empty() || !has_passed(next_poll_)) return false;
    ++poll_id_;
    next_poll_ = after(channel_.heartbeat_interval() / 4);
    return is_polling_ = true;
  }

  job_snapshot take_snapshot() const {
    job_snapshot all(channel_.size());
    for (const auto& [rank, last] : reports_) {
      all[rank] = {last.history, rank_snapshot::state::present,
                   (channel_.now() - last.when).count(), last.elsewhere};
    }
    for (int rank = 0; rank < all.size(); ++rank) {
      if (all[rank].status == rank_snapshot::state::unknown) all[rank].age_seconds = never;
      if (channel_.is_silent(rank)) all[rank].status = rank_snapshot::state::silent;
      if (channel_.is_lost(rank)) all[rank].status = rank_snapshot::state::gone;
    }
    return all;
  }

 private:
  /// How long the diagnosis of a mismatch waits for ranks that have not made the call yet, and that
  /// of a timeout waits for a kernel's report.
  static constexpr std::chrono::milliseconds grace_period{500};
  static constexpr double never = 1e300;

  struct status_report {
    call_history history{};
    control_channel::seconds when{};
    std::uint64_t answered = 0;
    std::string elsewhere;
  };

  struct entry {
    int rank;
    std::uint64_t request_id;
    double timeout_seconds;
    bool wants_record;
    error local_error;
    std::uint64_t poll_id;  ///< The first status poll that starts after the request.
    deadline grace_ends;
  };

  bool all_have_answered() const {
    for (int rank = 0; rank < channel_.size(); ++rank) {
      if (rank == channel_.rank() || channel_.is_lost(rank) || channel_.is_silent(rank)) continue;
      const auto found = reports_.find(rank);
      if (found == reports_.end() || found->second.answered != poll_id_) return false;
    }
    return true;
  }

  /// Returns false if the request needs another status poll.
  bool try_answer(const entry& next, const job_snapshot& all) const {
    diagnosis_reply answer{next.request_id};
    if (next.wants_record) {
      flight_record_of(all).copy(answer.record, sizeof(answer.record) - 1);
      send_(next.rank, frame::of(frame::kind::diagnosis_reply, answer));
      return true;
    }
    if (errors_.failed()) return true;
    if (next.local_error.code() == errc::timeout) {
      const std::vector<int> chain = chain_of(next.local_error, next.rank, all);
      answer.idle_seconds = idle_seconds_of(chain, all);
      if (answer.idle_seconds < next.timeout_seconds) {
        send_(next.rank, frame::of(frame::kind::diagnosis_reply, answer));
        return true;
      }
      if (!has_passed(next.grace_ends) && may_end_in_kernel(chain, next.rank, all)) return false;
    } else if (next.local_error.code() == errc::mismatch && !has_passed(next.grace_ends) &&
               disagreement(next.rank, all).awaits_more_calls()) {
      return false;
    }
    errors_.fail(with_record(diagnose(next.local_error, next.rank, all), all));
    return true;
  }

  const control_channel& channel_;
  error_state& errors_;
  sender send_;
  std::map<int, status_report> reports_;
  std::vector<entry> pending_;
  std::uint64_t poll_id_ = 0;
  bool is_polling_ = false;
  deadline next_poll_;
};

}  // namespace plenum::detail
