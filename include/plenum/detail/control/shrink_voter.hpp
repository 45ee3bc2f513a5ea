#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/control/agreement.hpp>
#include <plenum/detail/control/control_channel.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/control/shrink_coordinator.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/util/rank_set.hpp>

#include <chrono>
#include <cstdint>
#include <future>
#include <optional>
#include <utility>
#include <variant>

namespace plenum::detail {

/// Every rank's part in a `shrink`. It sends the rank's votes, and checks the coordinator's
/// decisions against the rank's `agreement`.
class shrink_voter {
 public:
  using stage = shrink_vote::stage;

  /// An order to join or to keep, or else why this rank does not go on.
  using result = std::variant<shrink_decision, error>;

  shrink_voter(control_channel& channel, error_state& errors, shrink_coordinator& coordinator)
      : channel_(channel), errors_(errors), coordinator_(coordinator), agreement_(channel.size()) {}

  detail::agreement& agreement() noexcept { return agreement_; }
  bool may_coordinate() const noexcept { return vote_.reached != stage::evicted; }

  /// `patience` is how long, beyond the coordinator's own wait, it waits for a decision.
  std::future<result> cast(stage reached, const rank_set& survivors,
                           control_channel::seconds patience) {
    std::future<result> decided = waiter_.emplace().get_future();
    limit_ = channel_.now() + patience;
    vote_.ranks = survivors;
    ++vote_.turn;
    if (reached == stage::asking) vote_.invitation = 0;
    vote_.is_out() ? settle(vote_.reached, left_out_error(channel_.rank())) : advance(reached);
    return decided;
  }

  /// Tells the coordinator that this rank has given up on the communicator it was invited to.
  void withdraw() {
    if (!vote_.is_out()) advance(stage::withdrawn);
  }

  bool is_waiting() const noexcept { return vote_.waits(); }

  /// Takes no further part, not even as the coordinator. A wait for a decision ends with `cause`.
  void resign(const error& cause) { settle(stage::evicted, cause); }

  /// Returns whether a vote waits for its decision.
  bool step() {
    if (!vote_.waits()) return false;
    if (channel_.now() > limit_ + 2 * errors_.timeout()) {
      resign(left_out_error(channel_.rank()));
    } else if (vote_.coordinator != channel_.coordinator() || vote_.gone != channel_.gone() ||
               vote_.timeout_seconds != errors_.timeout().count()) {
      advance(vote_.reached);
    }
    return true;
  }

  void on_link(int rank) const {
    if (vote_.reached != stage::none) channel_.send(rank, vote_.encode());
  }

  void receive(int rank, const shrink_vote& theirs) {
    if (theirs.reached == stage::evicted) channel_.rule_out_as_coordinator(rank);
    if (theirs.waits() && agreement_.left_out().has(rank)) {
      return channel_.send(rank, shrink_coordinator::exclusion());
    }
    coordinator_.update(rank, theirs);
  }

  void receive(int rank, const shrink_decision& decision) {
    using enum shrink_decision::order;
    if (decision.action == exclude) {
      return settle(rank == channel_.rank() ? stage::left_out : stage::evicted,
                    left_out_error(channel_.rank()));
    }
    if (!vote_.waits() || decision.turn != vote_.turn || rank != vote_.coordinator) return;
    if (decision.action == refuse) {
      settle(stage::none, minority_error(decision.ranks, vote_.ranks - decision.gone));
    } else if (decision.action == keep && vote_.reached == stage::built) {
      agreement_.keep(side_, vote_.ranks);
      settle(stage::kept, decision);
    } else if (decision.action == join && decision.ranks.has(channel_.rank())) {
      consider(decision);
    }
  }

 private:
  void consider(const shrink_decision& invitation) {
    vote_.invitation = invitation.invitation;
    side_ = invitation.ranks;
    if (const std::optional<rank_set> voters =
            agreement_.join(side_, vote_.ranks, invitation.gone)) {
      return settle(stage::withdrawn, minority_error(side_, *voters));
    }
    if (agreement_.may_outlive()) errors_.mine().may_outlive = true;
    settle(stage::none, invitation);
  }

  void settle(stage reached, result outcome) {
    advance(reached);
    if (waiter_) waiter_->set_value(std::move(outcome));
    waiter_.reset();
  }

  /// The vote goes over every link, so that a successor of the coordinator has it too.
  void advance(stage reached) {
    vote_.reached = reached;
    vote_.coordinator = channel_.coordinator();
    vote_.timeout_seconds = errors_.timeout().count();
    vote_.gone = channel_.gone();
    channel_.broadcast(vote_.encode());
    coordinator_.update(channel_.rank(), vote_);
  }

  control_channel& channel_;
  error_state& errors_;
  shrink_coordinator& coordinator_;
  detail::agreement agreement_;
  shrink_vote vote_;
  rank_set side_;
  std::optional<std::promise<result>> waiter_;
  control_channel::seconds limit_{};
};

}  // namespace plenum::detail
