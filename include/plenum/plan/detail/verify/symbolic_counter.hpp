#pragma once

#include <plenum/plan/detail/verify/checks.hpp>
#include <plenum/plan/detail/verify/memory_limit.hpp>
#include <plenum/plan/detail/verify/shadow_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace plenum::detail {

/// A link's signals or a semaphore, for the verifier.
///
/// One run of a plan stands for all only if each wait is ended by the same signals in all. So waits
/// must be ordered, and signals too, but for those that one block takes in a row.
class symbolic_counter {
 public:
  explicit symbolic_counter(std::uint64_t initial) : temp_storage_(initial) {}

  bool can_take(std::uint64_t count) const { return temp_storage_ + untaken_.size() >= count; }

  /// How many more have been raised than taken.
  std::int64_t surplus() const { return surplus_; }
  const plan_event& last_step() const { return last_step_; }

  void raise(const plan_checks::actor& who) {
    std::size_t rival = raised_.size();
    for (const auto& [rail_peer, theirs] : by_rail_peer_) {
      const auto unordered = std::ranges::partition_point(
          theirs, [&](std::size_t i) { return who.knows.follows(raised_[i].event); });
      if (unordered != theirs.end()) rival = std::min(rival, *unordered);
    }
    by_rail_peer_[who.now.rail_peer].push_back(raised_.size());
    raised_.push_back({who.now, rival});
    untaken_.push_back(who.knows);
    note(who.now, 1);
  }

  /// `acted` is the time of the taker's last step that was no wait.
  void take(const plan_checks& checks, const plan_event& now, plan_knowledge& knows,
            std::uint32_t acted) {
    if (taker_ && !knows.follows(*taker_)) {
      checks.race(*taker_, now, "either may take what is meant for the other");
    }
    const bool is_in_a_row = taker_ && taker_->rail_peer == now.rail_peer && taker_->time > acted;
    if (!is_in_a_row) rows_.push_back(raised_.size() - untaken_.size());
    taker_ = now;
    note(now, -1);
    if (temp_storage_ != 0) {
      --temp_storage_;
      return;
    }
    knows.see(untaken_.front());
    untaken_.pop_front();
  }

  void require_order(const plan_checks& checks) const {
    for (std::size_t i = 0; i < raised_.size(); ++i) {
      const auto row = std::ranges::upper_bound(rows_, raised_[i].rival);
      if (row == rows_.end() || *row > i) continue;
      checks.race(raised_[raised_[i].rival].event, raised_[i].event,
                  "either may end the wait that is meant for the other");
    }
  }

 private:
  struct signal {
    plan_event event;
    std::size_t rival;  ///< The first that it is not ordered after, or itself.
  };

  void note(const plan_event& step, int change) {
    surplus_ += change;
    last_step_ = step;
  }

  std::uint64_t temp_storage_;
  std::int64_t surplus_ = 0;
  plan_event last_step_;
  limited_vector<signal> raised_;
  limited_map<std::size_t, limited_vector<std::size_t>> by_rail_peer_;
  limited_deque<plan_knowledge> untaken_;
  std::optional<plan_event> taker_;
  limited_vector<std::size_t> rows_;  ///< How many had been taken when each row of waits began.
};

}  // namespace plenum::detail
