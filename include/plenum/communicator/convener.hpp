#pragma once

#include <plenum/bootstrap/frame.hpp>
#include <plenum/bootstrap/mesh.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/bootstrap/reunion.hpp>
#include <plenum/bootstrap/secret.hpp>
#include <plenum/communicator/heartbeat.hpp>
#include <plenum/communicator/party.hpp>
#include <plenum/core/deadline.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The hub's part in a `shrink`. It invites all that ask to a rendezvous, and lets them keep the
/// new communicator once all that live have built it; otherwise it invites them again.
///
/// That depends only on what the ranks say, so if the hub dies halfway, the next one decides alike.
class convener {
 public:
  using sender = std::function<void(int, const frame&)>;

  convener(const mesh& links, const secret& key, rendezvous::addresses hosts)
      : mesh_(links), key_(key), hosts_(std::move(hosts)) {}

  void note(int rank, const plea& latest) {
    if (latest.reached != plea::stage::none || pleas_.contains(rank)) pleas_[rank].latest = latest;
  }

  /// It waits for a rank that neither asks nor is gone for the shortest timeout of those that ask.
  void sit(const sender& send) {
    const auto has_dropped_out = [this](int rank) {
      return mesh_.is_gone(rank) || (is_waiting(rank) && !has_built(rank, invitation_));
    };
    if (std::any_of(invited_.begin(), invited_.end(), has_dropped_out)) standing_.reset();

    party_ = next_party();
    std::vector<int> members;
    std::uint64_t lost = 0;
    mesh::seconds timeout = mesh::seconds::max();
    for (const auto& [rank, theirs] : pleas_) {
      if (theirs.is_left_out && theirs.latest.waits()) send(rank, dismissal());
      if (!is_member(rank)) continue;
      members.push_back(rank);
      lost = std::max(lost, theirs.latest.lost);
      timeout = std::min(timeout, mesh::seconds(theirs.latest.timeout_seconds));
    }
    if (members.empty()) since_ = deadline::max();
    if (members.empty()) return;
    since_ = std::min(since_, after({}));

    const std::vector<int> absent = absentees(members, lost);
    const auto is_overdue = [&](int rank) {
      return (mesh_.is_silent(rank) && mesh_.silence_of(rank) > timeout) ||
             has_passed(since_ + timeout);
    };
    if (!std::all_of(absent.begin(), absent.end(), is_overdue)) return;

    const summons answer = decide(members);
    for (const int rank : absent) {
      pleas_[rank].is_left_out = true;
      send(rank, dismissal());
    }
    summon(members, answer, send);
  }

 private:
  struct entry {
    plea latest;
    std::uint32_t answered_turn = 0;
    bool is_left_out = false;
  };

  static frame dismissal() {
    return frame::of(frame::kind::summons, summons{summons::order::stay_out});
  }

  entry entry_of(int rank) const {
    const auto found = pleas_.find(rank);
    return found == pleas_.end() ? entry() : found->second;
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
    return is_waiting(rank) && !mesh_.is_gone(rank) && entry_of(rank).latest.party == party_;
  }

  /// The hub knows a party only by its name, so until that is complete any rank may belong to it.
  std::vector<int> absentees(const std::vector<int>& members, std::uint64_t lost) const {
    std::vector<int> absent;
    std::uint64_t known = members.size() + lost;
    for (int rank = 0; rank < mesh_.size(); ++rank) {
      if (mesh_.is_gone(rank) || is_member(rank) || is_left_out(rank)) continue;
      const plea theirs = entry_of(rank).latest;
      const bool is_ahead =
          theirs.reached == plea::stage::kept && has_built(members.front(), theirs.invitation);
      is_ahead ? static_cast<void>(++known) : absent.push_back(rank);
    }
    return known >= party_.size ? std::vector<int>() : absent;
  }

  /// The one that has been invited, or else one that is complete, or else any that waits.
  party next_party() const {
    const auto is_in = [this](int rank) { return !mesh_.is_gone(rank) && !is_left_out(rank); };
    if (std::any_of(invited_.begin(), invited_.end(), is_in)) return party_;
    std::map<std::uint32_t, std::uint64_t> present;
    party any;
    for (const auto& [rank, theirs] : pleas_) {
      if (!is_waiting(rank) || !is_in(rank)) continue;
      any = theirs.latest.party;
      if (++present[any.digest] + theirs.latest.lost >= any.size) break;
    }
    return any;
  }

  bool has_built(int rank, std::uint64_t invitation) const {
    const plea theirs = entry_of(rank).latest;
    return theirs.reached == plea::stage::built && theirs.invitation == invitation;
  }

  summons decide(const std::vector<int>& members) {
    const std::uint64_t common = entry_of(members.front()).latest.invitation;
    const bool all_have_built = std::all_of(members.begin(), members.end(),
                                            [&](int rank) { return has_built(rank, common); });
    // Only the hub that has invited them knows that none has been told to keep it.
    if (all_have_built && (common != invitation_ || members == invited_)) {
      invited_.clear();
      return {summons::order::keep};
    }
    standing_ = std::make_shared<bool>();
    const auto place =
        members.size() == 1 ? reunion<true>() : reunion<true>::open(key_, hosts_, standing_);
    invited_ = members;
    invitation_ = random_secret()[0];
    return {.size = static_cast<int>(members.size()), .invitation = invitation_, .place = place};
  }

  void summon(const std::vector<int>& members, summons answer, const sender& send) {
    for (const int rank : members) {
      entry& theirs = pleas_[rank];
      answer.turn = theirs.answered_turn = theirs.latest.turn;
      send(rank, frame::of(frame::kind::summons, answer));
      ++answer.rank;
    }
    since_ = deadline::max();
  }

  const mesh& mesh_;
  secret key_;
  rendezvous::addresses hosts_;
  std::map<int, entry> pleas_;
  deadline since_ = deadline::max();

  party party_;
  std::uint64_t invitation_ = 0;
  std::vector<int> invited_;
  std::shared_ptr<const void> standing_;  ///< The rendezvous waits only while this is held.
};

}  // namespace plenum::detail
