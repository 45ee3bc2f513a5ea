#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/control/control_network.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/fault/diagnose.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/snapshot.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace plenum::detail {

/// Keeps what the ranks have said of themselves, and answers petitions after a roll call.
class failure_coordinator {
 public:
  using sender = std::function<void(int, const frame&)>;

  failure_coordinator(const control_network& links, error_state& state)
      : network_(links), errors_(state) {}

  /// The number of the roll call that is open, or 0.
  std::uint64_t roll() const noexcept { return is_open_ ? roll_ : 0; }

  void note(int rank, const heartbeat& beat) {
    statement& last = statements_[rank];
    last = {beat.said, after({}), beat.answers == 0 ? last.answered : beat.answers};
  }

  void file(int rank, const diagnosis_request& asked) {
    pending_.push_back({rank, asked.ticket, asked.timeout_seconds, asked.local_error.code == errc{},
                        asked.local_error.read(), roll_ + 1, after(latecomers_grace)});
  }

  /// Returns whether it has opened a roll call. One that `cannot_wait` makes do with what it knows.
  bool sit(const sender& send, bool cannot_wait) {
    if (pending_.empty()) return false;
    if (cannot_wait || (is_open_ && all_have_answered())) {
      is_open_ = false;
      const job_snapshot all = take_snapshot();
      std::erase_if(pending_, [&](entry& next) {
        return (cannot_wait || next.roll <= roll_) && settle(next, all, send);
      });
    }
    if (is_open_ || pending_.empty() || !has_passed(next_roll_)) return false;
    ++roll_;
    next_roll_ = after(network_.beat_interval() / 4);
    return is_open_ = true;
  }

  job_snapshot take_snapshot() const {
    job_snapshot all(network_.size());
    for (const auto& [rank, last] : statements_) {
      all[rank] = {last.said, rank_snapshot::state::present, (after({}) - last.when).count()};
    }
    for (int rank = 0; rank < all.size(); ++rank) {
      if (all[rank].status == rank_snapshot::state::unknown) all[rank].age_seconds = never;
      if (network_.is_silent(rank)) all[rank].status = rank_snapshot::state::silent;
      if (network_.is_gone(rank)) all[rank].status = rank_snapshot::state::gone;
    }
    return all;
  }

 private:
  /// How long a mismatch waits for ranks that have yet to make the call, and a timeout for the word
  /// of a kernel.
  static constexpr std::chrono::milliseconds latecomers_grace{500};
  static constexpr double never = 1e300;

  struct statement {
    call_history said{};
    deadline when;
    std::uint64_t answered = 0;
  };

  struct entry {
    int rank;
    std::uint64_t ticket;
    double timeout_seconds;
    bool wants_record;
    error local_error;
    std::uint64_t roll;  ///< The first that began after it was filed.
    deadline last_orders;
  };

  bool all_have_answered() const {
    for (int rank = 0; rank < network_.size(); ++rank) {
      if (rank == network_.rank() || network_.is_gone(rank) || network_.is_silent(rank)) continue;
      const auto found = statements_.find(rank);
      if (found == statements_.end() || found->second.answered != roll_) return false;
    }
    return true;
  }

  /// False if it needs another roll call.
  bool settle(const entry& next, const job_snapshot& all, const sender& send) const {
    diagnosis_reply answer{next.ticket};
    if (next.wants_record) {
      flight_record_of(all).copy(answer.record, sizeof(answer.record) - 1);
      send(next.rank, frame::of(frame::kind::diagnosis_reply, answer));
      return true;
    }
    if (errors_.failed()) return true;
    if (next.local_error.code() == errc::timeout) {
      const std::vector<int> chain = chain_of(next.local_error, next.rank, all);
      answer.still_seconds = stillness_of(chain, all);
      if (answer.still_seconds < next.timeout_seconds) {
        send(next.rank, frame::of(frame::kind::diagnosis_reply, answer));
        return true;
      }
      if (!has_passed(next.last_orders) && may_end_in_kernel(chain, next.rank, all)) return false;
    } else if (next.local_error.code() == errc::mismatch && !has_passed(next.last_orders) &&
               disagreement(next.rank, all).lacks_voices()) {
      return false;
    }
    errors_.fail(with_record(diagnose(next.local_error, next.rank, all), all));
    return true;
  }

  const control_network& network_;
  error_state& errors_;
  std::map<int, statement> statements_;
  std::vector<entry> pending_;
  std::uint64_t roll_ = 0;
  bool is_open_ = false;
  deadline next_roll_;
};

}  // namespace plenum::detail
