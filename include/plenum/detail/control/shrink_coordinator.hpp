#pragma once

#include <plenum/detail/bootstrap/child_rendezvous.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/control/control_network.hpp>
#include <plenum/detail/control/monitor_messages.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The coordinator's part in a `shrink`. It invites all ranks that have voted to a rendezvous. Once
/// all that are alive have built the new communicator, it tells them to keep it. Otherwise it
/// invites them again.
///
/// Decisions depend only on the votes, so if the coordinator dies, its successor decides the same.
class shrink_coordinator {
 public:
  using sender = std::function<void(int, const frame&)>;

  shrink_coordinator(const control_network& links, const secret& key, rendezvous::addresses hosts)
      : network_(links), key_(key), hosts_(std::move(hosts)) {}

  void update(int rank, const shrink_vote& latest) {
    if (latest.reached != shrink_vote::stage::none || votes_.contains(rank)) {
      votes_[rank].latest = latest;
    }
  }

  /// Decides if it can. A live rank that has not voted gets the shortest timeout among the voters.
  void step(const sender& send) {
    const auto has_dropped_out = [this](int rank) {
      return network_.is_gone(rank) || (is_waiting(rank) && !has_built(rank, invitation_));
    };
    if (std::any_of(invited_.begin(), invited_.end(), has_dropped_out)) keep_alive_.reset();

    membership_id_ = next_membership();
    std::vector<int> members;
    std::uint64_t lost = 0;
    control_network::seconds timeout = control_network::seconds::max();
    for (const auto& [rank, theirs] : votes_) {
      if (theirs.is_left_out && theirs.latest.waits()) send(rank, exclusion());
      if (!is_member(rank)) continue;
      members.push_back(rank);
      lost = std::max(lost, theirs.latest.lost);
      timeout = std::min(timeout, control_network::seconds(theirs.latest.timeout_seconds));
    }
    if (members.empty()) since_ = deadline::max();
    if (members.empty()) return;
    since_ = std::min(since_, after({}));

    const std::vector<int> absent = missing_ranks(members, lost);
    const auto is_overdue = [&](int rank) {
      return (network_.is_silent(rank) && network_.silence_of(rank) > timeout) ||
             has_passed(since_ + timeout);
    };
    if (!std::all_of(absent.begin(), absent.end(), is_overdue)) return;

    const shrink_decision answer = decide(members);
    for (const int rank : absent) {
      votes_[rank].is_left_out = true;
      send(rank, exclusion());
    }
    send_decision(members, answer, send);
  }

 private:
  struct entry {
    shrink_vote latest;
    std::uint32_t answered_turn = 0;
    bool is_left_out = false;
  };

  static frame exclusion() {
    return frame::of(frame::kind::shrink_decision,
                     shrink_decision{shrink_decision::order::exclude});
  }

  entry entry_of(int rank) const {
    const auto found = votes_.find(rank);
    return found == votes_.end() ? entry() : found->second;
  }

  bool is_left_out(int rank) const {
    const entry theirs = entry_of(rank);
    return theirs.is_left_out || theirs.latest.is_out();
  }

  bool is_waiting(int rank) const {
    const entry theirs = entry_of(rank);
    return theirs.latest.waits() && !theirs.is_left_out &&
           theirs.latest.turn > theirs.answered_turn;
  }

  bool is_member(int rank) const {
    return is_waiting(rank) && !network_.is_gone(rank) &&
           entry_of(rank).latest.membership_id == membership_id_;
  }

  /// The coordinator has only the size and hash of the survivor set. Until that many ranks have
  /// voted or died, it must wait for every live rank.
  std::vector<int> missing_ranks(const std::vector<int>& members, std::uint64_t lost) const {
    std::vector<int> absent;
    std::uint64_t known = members.size() + lost;
    for (int rank = 0; rank < network_.size(); ++rank) {
      if (network_.is_gone(rank) || is_member(rank) || is_left_out(rank)) continue;
      const shrink_vote theirs = entry_of(rank).latest;
      const bool is_ahead = theirs.reached == shrink_vote::stage::kept &&
                            has_built(members.front(), theirs.invitation);
      is_ahead ? static_cast<void>(++known) : absent.push_back(rank);
    }
    return known >= membership_id_.size ? std::vector<int>() : absent;
  }

  /// The survivor set to serve: the one already invited, or else a complete one, or else any.
  membership_id next_membership() const {
    const auto is_in = [this](int rank) { return !network_.is_gone(rank) && !is_left_out(rank); };
    if (std::any_of(invited_.begin(), invited_.end(), is_in)) return membership_id_;
    std::map<std::uint32_t, std::uint64_t> present;
    membership_id any;
    for (const auto& [rank, theirs] : votes_) {
      if (!is_waiting(rank) || !is_in(rank)) continue;
      any = theirs.latest.membership_id;
      if (++present[any.digest] + theirs.latest.lost >= any.size) break;
    }
    return any;
  }

  bool has_built(int rank, std::uint64_t invitation) const {
    const shrink_vote theirs = entry_of(rank).latest;
    return theirs.reached == shrink_vote::stage::built && theirs.invitation == invitation;
  }

  shrink_decision decide(const std::vector<int>& members) {
    const std::uint64_t common = entry_of(members.front()).latest.invitation;
    const bool all_have_built = std::all_of(members.begin(), members.end(),
                                            [&](int rank) { return has_built(rank, common); });
    // If ranks have dropped out, only the coordinator that sent the invitation can safely retry: a
    // successor cannot know whether some rank was already told to keep the communicator.
    if (all_have_built && (common != invitation_ || members == invited_)) {
      invited_.clear();
      return {shrink_decision::order::keep};
    }
    keep_alive_ = std::make_shared<bool>();
    const auto server = members.size() == 1 ? child_rendezvous()
                                            : child_rendezvous::open(key_, hosts_, keep_alive_);
    invited_ = members;
    invitation_ = random_secret()[0];
    return {.size = static_cast<int>(members.size()), .invitation = invitation_, .server = server};
  }

  void send_decision(const std::vector<int>& members, shrink_decision answer, const sender& send) {
    for (const int rank : members) {
      entry& theirs = votes_[rank];
      answer.turn = theirs.answered_turn = theirs.latest.turn;
      send(rank, frame::of(frame::kind::shrink_decision, answer));
      ++answer.rank;
    }
    since_ = deadline::max();
  }

  const control_network& network_;
  secret key_;
  rendezvous::addresses hosts_;
  std::map<int, entry> votes_;
  deadline since_ = deadline::max();

  membership_id membership_id_;
  std::uint64_t invitation_ = 0;
  std::vector<int> invited_;
  std::shared_ptr<const void> keep_alive_;  ///< The root server waits only while this lives.
};

}  // namespace plenum::detail
