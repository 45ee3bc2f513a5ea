#pragma once

#include <plenum/detail/bootstrap/child_rendezvous.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/control/agreement.hpp>
#include <plenum/detail/control/control_channel.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/util/rank_set.hpp>
#include <plenum/detail/util/secret.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The coordinator's part in a `shrink`. It invites all ranks that have voted to a rendezvous. Once
/// all that are alive have built the new communicator, it tells them to keep it. Otherwise it
/// invites them again.
///
/// Decisions depend only on the votes, so if the coordinator dies, its successor decides the same.
/// Two coordinators cannot make two sides go on: each rank's `agreement` sees to that.
class shrink_coordinator {
 public:
  using sender = std::function<void(int, const frame&)>;

  shrink_coordinator(const control_channel& channel, const peer_table& job,
                     rendezvous::addresses hosts, sender send)
      : channel_(channel), job_(job), hosts_(std::move(hosts)), send_(std::move(send)) {}

  /// A vote that comes again may have missed its answer, and so gets it again.
  void update(int rank, const shrink_vote& latest) {
    entry& theirs = votes_[rank];
    if (latest.turn < theirs.latest.turn) return;
    theirs.latest = latest;
    if (!latest.waits() || latest.coordinator != channel_.rank()) return;
    if (theirs.is_left_out) return send_(rank, exclusion());
    if (theirs.answered_turn == latest.turn && theirs.answer) send_(rank, *theirs.answer);
  }

  /// Decides if it can, and returns whether any rank is waiting. A live rank that has not voted
  /// gets the shortest timeout among the voters.
  bool step() {
    if (votes_.empty()) return false;
    if (std::ranges::any_of(invited_.list(), [this](int rank) { return has_dropped_out(rank); })) {
      server_lease_.reset();
    }
    survivors_ = next_survivors();
    rank_set members;
    seconds timeout = seconds::max();
    for (const auto& [rank, theirs] : votes_) {
      if (!is_waiting(rank) || theirs.latest.ranks != survivors_) continue;
      members.add(rank);
      timeout = std::min(timeout, seconds(theirs.latest.timeout_seconds));
    }
    if (members.empty()) {
      since_ = short_since_ = seconds::max();
      return false;
    }
    since_ = std::min(since_, channel_.now());

    const std::vector<int> absent = missing_ranks(members);
    const auto is_overdue = [&](int rank) {
      return (channel_.is_silent(rank) && channel_.silence_of(rank) > timeout) ||
             channel_.now() - since_ > timeout;
    };
    if (std::ranges::all_of(absent, is_overdue)) decide(members, absent);
    return true;
  }

  static frame exclusion() { return shrink_decision{{shrink_decision::order::exclude}}.encode(); }

 private:
  using seconds = control_channel::seconds;
  using stage = shrink_vote::stage;
  using order = shrink_decision::order;

  /// How long a minority waits to hear from a dead rank's host that the rank is gone.
  static constexpr std::chrono::milliseconds wait_for_witnesses{500};

  struct entry {
    shrink_vote latest;
    std::uint32_t answered_turn = 0;
    std::shared_ptr<const frame> answer;
    bool is_left_out = false;
  };

  const entry& entry_of(int rank) const {
    const auto found = votes_.find(rank);
    return found == votes_.end() ? no_vote_ : found->second;
  }

  /// Whether the rank will not vote in this `shrink`.
  bool is_out(int rank) const {
    const entry& theirs = entry_of(rank);
    return channel_.is_lost(rank) || theirs.is_left_out || theirs.latest.is_out() ||
           withdrawn_.has(rank) || has_reached(rank, stage::withdrawn, invitation_);
  }

  bool is_waiting(int rank) const {
    const entry& theirs = entry_of(rank);
    return theirs.latest.waits() && theirs.latest.coordinator == channel_.rank() &&
           theirs.latest.turn > theirs.answered_turn && !theirs.is_left_out &&
           !channel_.is_lost(rank);
  }

  bool has_reached(int rank, stage reached, std::uint64_t invitation) const {
    const shrink_vote& theirs = entry_of(rank).latest;
    return theirs.reached == reached && theirs.invitation == invitation && invitation != 0;
  }

  bool has_dropped_out(int rank) const {
    return is_out(rank) || (is_waiting(rank) && !has_reached(rank, stage::built, invitation_));
  }

  std::vector<int> missing_ranks(const rank_set& members) const {
    const shrink_vote& first = entry_of(members.list().front()).latest;
    std::vector<int> absent = (survivors_ - members).list();
    std::erase_if(absent, [&](int rank) {
      const bool is_ahead =
          first.reached == stage::built && has_reached(rank, stage::kept, first.invitation);
      return is_ahead || is_out(rank);
    });
    return absent;
  }

  /// The survivors to serve: those already invited, or else a set that is complete, or else any.
  rank_set next_survivors() const {
    if (!std::ranges::all_of(invited_.list(), [this](int rank) { return is_out(rank); })) {
      return survivors_;
    }
    rank_set any;
    for (const auto& [rank, theirs] : votes_) {
      if (!is_waiting(rank) || theirs.latest.ranks == any) continue;
      any = theirs.latest.ranks;
      const auto is_accounted_for = [&](int other) {
        return channel_.is_lost(other) ||
               (is_waiting(other) && entry_of(other).latest.ranks == any);
      };
      if (std::ranges::all_of(any.list(), is_accounted_for)) break;
    }
    return any;
  }

  void decide(const rank_set& members, const std::vector<int>& absent) {
    const std::uint64_t common = entry_of(members.list().front()).latest.invitation;
    const bool all_have_built = std::ranges::all_of(
        members.list(), [&](int rank) { return has_reached(rank, stage::built, common); });
    // If ranks have dropped out, only the coordinator that sent the invitation can retry: a
    // successor cannot know whether some rank was already told to keep the communicator.
    if (all_have_built && (common != invitation_ || members == invited_)) {
      return conclude({{order::keep}, members});
    }
    if (!is_majority(members, survivors_ - channel_.gone())) {
      short_since_ = std::min(short_since_, channel_.now());
      if (channel_.now() - short_since_ < wait_for_witnesses) return;
      return conclude({{order::refuse}, members, channel_.gone()});
    }
    for (const int rank : invited_.list()) {
      if (has_reached(rank, stage::withdrawn, invitation_)) withdrawn_.add(rank);
    }
    invited_ = members;
    invitation_ = random_secret()[0];
    const auto server =
        members.count() == 1
            ? child_rendezvous()
            : child_rendezvous::open(job_.key(), hosts_, job_.one_host(), server_lease_);
    for (const int rank : absent) {
      votes_[rank].is_left_out = true;
      send_(rank, exclusion());
    }
    answer({{order::join, 0, invitation_, server}, members, channel_.gone()});
  }

  void conclude(const shrink_decision& last) {
    invited_ = withdrawn_ = {};
    invitation_ = 0;
    server_lease_.reset();
    answer(last);
  }

  /// This rank's own answer comes last, since its process may then exit.
  void answer(shrink_decision decision) {
    std::vector<int> members = decision.ranks.list();
    if (std::erase(members, channel_.rank()) != 0) members.push_back(channel_.rank());
    for (const int rank : members) {
      entry& theirs = votes_[rank];
      decision.turn = theirs.answered_turn = theirs.latest.turn;
      theirs.answer = std::make_shared<frame>(decision.encode());
      send_(rank, *theirs.answer);
    }
    since_ = short_since_ = seconds::max();
  }

  const control_channel& channel_;
  const peer_table& job_;
  rendezvous::addresses hosts_;
  sender send_;
  std::map<int, entry> votes_;
  entry no_vote_;
  seconds since_ = seconds::max();        ///< When the first of the waiting ranks voted.
  seconds short_since_ = seconds::max();  ///< When they were first found to be no majority.

  rank_set survivors_;
  std::uint64_t invitation_ = 0;
  rank_set invited_;
  rank_set withdrawn_;  ///< From earlier invitations of this `shrink`.
  std::shared_ptr<const void> server_lease_;
};

}  // namespace plenum::detail
