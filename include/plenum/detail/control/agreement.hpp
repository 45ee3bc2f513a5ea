#pragma once

#include <plenum/detail/util/rank_set.hpp>

#include <algorithm>
#include <optional>
#include <vector>

namespace plenum::detail {

/// Whether `side` has more than half of the `voters`, or half with the lowest. Two sides that share
/// no rank never both do.
inline bool is_majority(const rank_set& side, const rank_set& voters) {
  const int lead = (voters & side).count() - (voters - side).count();
  return lead > 0 || (lead == 0 && (voters.empty() || side.has(voters.list().front())));
}

/// One rank's part in making sure that at most one side of a communicator goes on. It is a pure
/// state machine, and trusts a coordinator only to say truly which ranks are gone.
///
/// The rule is dynamic linear voting. A rank joins only a side that has a majority of the
/// communicator. It must also have one of each side that the rank has joined before: an attempt
/// that failed here may have succeeded on other ranks, which could then shrink it.
///
/// `HasMajority` is a parameter so that a test can show what happens without it.
template <bool (*HasMajority)(const rank_set&, const rank_set&)>
class basic_agreement {
 public:
  explicit basic_agreement(int size) : all_(rank_set::all(size)), quorums_{all_} {}

  /// Joins `side` in a `shrink` that is meant to keep `survivors`. If it must not, it returns the
  /// voters of which `side` has no majority.
  std::optional<rank_set> join(const rank_set& side, const rank_set& survivors,
                               const rank_set& gone) {
    for (const rank_set& quorum : quorums_) {
      rank_set voters = (quorum & survivors) - gone;
      if (!HasMajority(side, voters)) return voters;
    }
    if (std::ranges::count(quorums_, side) == 0) quorums_.push_back(side);
    may_outlive_ = may_outlive_ || !(all_ - gone - side).empty();
    return std::nullopt;
  }

  /// Keeps the `side` that it has joined last, which ends the `shrink`.
  void keep(const rank_set& side, const rank_set& survivors) {
    left_out_ = left_out_ | (survivors - side);
    quorums_ = {all_ - left_out_};
  }

  /// Notes that `grow` has made this communicator from one of the ranks `old`. Some of those may
  /// have failed to join, and may shrink the old one.
  void begin_growth(const rank_set& old) { quorums_.push_back(old); }

  /// Notes that all ranks have joined.
  void end_growth() { quorums_ = {all_}; }

  /// Whether this rank's vote may have helped some ranks to go on without others. If so, it must
  /// not count as gone when it leaves or dies, or those others would gain a majority.
  bool may_outlive() const noexcept { return may_outlive_; }

  /// The ranks that this one has gone on without, though they were not excluded.
  const rank_set& left_out() const noexcept { return left_out_; }

  friend bool operator==(const basic_agreement&, const basic_agreement&) = default;

 private:
  rank_set all_;
  std::vector<rank_set> quorums_;
  rank_set left_out_;
  bool may_outlive_ = false;
};

using agreement = basic_agreement<is_majority>;

}  // namespace plenum::detail
