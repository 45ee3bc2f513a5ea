#pragma once

#include <plenum/plan/detail/verify/checks.hpp>
#include <plenum/plan/detail/verify/memory_limit.hpp>
#include <plenum/plan/detail/verify/shadow_memory.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace plenum::detail {

/// The verifier's model of a semaphore, or of the signal counter at one end of a link.
///
/// One execution proves a plan correct for all timings only if each wait consumes the same signals
/// under every timing. All waits on a counter must therefore be ordered. Signals must be ordered
/// too, unless they are consumed in one batch: by waits of one block with no other step in between.
class symbolic_counter {
 public:
  explicit symbolic_counter(std::uint64_t initial) : initial_(initial) {}

  bool can_take(std::uint64_t count) const { return initial_ + pending_.size() >= count; }

  /// The number of signals minus the number of waits.
  std::int64_t surplus() const { return surplus_; }
  const plan_event& last_event() const { return last_event_; }

  void raise(const plan_step& step) {
    std::size_t first_unordered = signals_.size();
    for (const auto& [actor, indices] : by_actor_) {
      const auto unordered = std::ranges::partition_point(
          indices, [&](std::size_t i) { return step.clocks.follows(signals_[i].event); });
      if (unordered != indices.end()) first_unordered = std::min(first_unordered, *unordered);
    }
    by_actor_[step.event.actor].push_back(signals_.size());
    signals_.push_back({step.event, first_unordered});
    pending_.push_back(step.clocks);
    record(step.event, 1);
  }

  /// Consumes one signal. `last_non_wait` is the time of the block's latest step other than a wait.
  void take(const plan_checks& checks, const plan_event& event, vector_clocks& clocks,
            std::uint32_t last_non_wait) {
    if (last_wait_ && !clocks.follows(*last_wait_)) {
      checks.race(*last_wait_, event, "either may take what is meant for the other");
    }
    const bool extends_batch =
        last_wait_ && last_wait_->actor == event.actor && last_wait_->time > last_non_wait;
    if (!extends_batch) batch_starts_.push_back(signals_.size() - pending_.size());
    last_wait_ = event;
    record(event, -1);
    if (initial_ != 0) {
      --initial_;
      return;
    }
    clocks.see(pending_.front());
    pending_.pop_front();
  }

  /// Reports a race if two unordered signals were consumed in different batches.
  void require_order(const plan_checks& checks) const {
    for (std::size_t i = 0; i < signals_.size(); ++i) {
      const auto batch = std::ranges::upper_bound(batch_starts_, signals_[i].first_unordered);
      if (batch == batch_starts_.end() || *batch > i) continue;
      checks.race(signals_[signals_[i].first_unordered].event, signals_[i].event,
                  "either may end the wait that is meant for the other");
    }
  }

 private:
  struct signal {
    plan_event event;
    std::size_t first_unordered;  ///< The first signal not ordered before this one, or itself.
  };

  void record(const plan_event& event, int change) {
    surplus_ += change;
    last_event_ = event;
  }

  std::uint64_t initial_;  ///< What is left of the initial value.
  std::int64_t surplus_ = 0;
  plan_event last_event_;
  limited_vector<signal> signals_;
  limited_map<std::size_t, limited_vector<std::size_t>> by_actor_;  ///< Indices into `signals_`.
  limited_deque<vector_clocks> pending_;
  std::optional<plan_event> last_wait_;
  limited_vector<std::size_t> batch_starts_;  ///< The first signal that each batch consumes.
};

}  // namespace plenum::detail
