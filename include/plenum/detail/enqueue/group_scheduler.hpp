#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/async_worker.hpp>
#include <plenum/detail/enqueue/batch.hpp>
#include <plenum/detail/enqueue/deferred_call.hpp>
#include <plenum/detail/enqueue/fusion.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Runs the calls of a group. The n-th collectives of the ranks of one communicator form a batch,
/// which runs as one. So do all their messages between two collectives.
class group_scheduler final : public group_queue {
 public:
  std::size_t size() const noexcept override { return calls_.size(); }

  void push(const std::shared_ptr<rank_state>& rank, std::span<const call> requests,
            const std::shared_ptr<const void>& reduction,
            const std::shared_ptr<request_state>& awaited) override {
    for (const call& request : requests) {
      if (request.is_message()) check_against_messages(*rank, request);
    }
    for (const call& request : requests) {
      calls_.push_back({deferred_call(rank, request, reduction), awaited});
      if (request.is_message() && request.accepts_overlap) copy_overwritten_sends();
    }
    rank->open_group() = static_cast<group_queue*>(this);
  }

  void drop_from(std::size_t first) noexcept override {
    mark_ranks(nullptr);
    while (calls_.size() > first) calls_.pop_back();
    mark_ranks(this);
  }

  /// One communicator's failure does not keep the peers of another waiting.
  void run() override {
    mark_ranks(nullptr);
    for (const deferred& each : calls_) each.rank().owner().require_current("group");
    const bool one_communicator = form_batches() == 1;
    for (std::size_t next = 0; next < batches_.size(); ++next) schedule(next, one_communicator);

    for (batch& each : batches_) {
      std::sort(each.calls.begin(), each.calls.end(), [this](std::size_t a, std::size_t b) {
        const int lead = calls_[b].rank().rank() - calls_[a].rank().rank();
        return lead != 0 ? lead > 0 : a < b;
      });
    }

    std::exception_ptr first_failure;
    std::erase_if(order_, [this](std::size_t which) { return batches_[which].calls.empty(); });
    for (std::size_t next = 0; next < order_.size();) {
      try {
        next += run_from(next);
      } catch (...) {
        if (!first_failure) first_failure = std::current_exception();
        ++next;
      }
    }
    if (first_failure) std::rethrow_exception(first_failure);
  }

 private:
  struct deferred : deferred_call {
    std::weak_ptr<request_state> awaited;  ///< If the call is `async`.
    std::size_t batch = 0;

    bool must_precede(const deferred& later) const {
      return &rank() == &later.rank() || conflict(request(), later.request());
    }
  };

  struct batch {
    std::vector<std::size_t> calls;
    bool visited = false;
    bool scheduled = false;
  };

  void mark_ranks(const group_queue* holder) const noexcept {
    for (const deferred& each : calls_) each.rank().open_group() = holder;
  }

  /// Whether the call at `index` is a message that travels at once with the next of `rank`.
  bool travels_with_next(std::size_t index, const rank_state& rank) const {
    const auto collectives = [&](const rank_state& whose, std::size_t end) {
      return std::count_if(calls_.begin(), calls_.begin() + static_cast<std::ptrdiff_t>(end),
                           [&](const deferred& each) {
                             return &each.rank() == &whose && !each.request().is_message();
                           });
    };
    const deferred& other = calls_[index];
    return other.request().is_message() &&
           other.rank().communicator_id() == rank.communicator_id() &&
           collectives(other.rank(), index) == collectives(rank, calls_.size());
  }

  /// Refuses a message that shares memory with another that travels at once, if either receives.
  /// Where calls accept overlap, two receives may share memory, and a rank may send what it
  /// receives into.
  void check_against_messages(const rank_state& rank, const call& request) const {
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      const deferred& other = calls_[index];
      const bool is_accepted = request.accepts_overlap && other.request().accepts_overlap &&
                               (&other.rank() == &rank || request.sends == other.request().sends);
      if (is_accepted || !conflict(other.request(), request) || !travels_with_next(index, rank)) {
        continue;
      }
      throw_invalid_argument(
          "the messages of a group travel at once, and two of rank ", rank.rank(),
          &other.rank() == &rank ? "" : concat(" and rank ", other.rank().rank()),
          " use memory that one receives into; give them buffers that lie apart");
    }
  }

  /// Makes a send carry what its buffer held before the group, if the newest message is the send or
  /// a receive that would change that.
  void copy_overwritten_sends() {
    deferred& newest = calls_.back();
    for (std::size_t index = calls_.size() - 1; index-- > 0;) {
      deferred& other = calls_[index];
      if (&other.rank() != &newest.rank()) continue;
      if (!other.request().is_message()) return;
      if (other.request().sends == newest.request().sends) continue;
      if (conflict(other.request(), newest.request())) {
        (newest.request().sends ? newest : other).copy_input_first();
      }
    }
  }

  /// Returns the number of communicators.
  std::size_t form_batches() {
    struct family {
      std::uint64_t identity;
      std::vector<std::size_t> collectives_of_rank;
      std::vector<std::size_t> batches = {};  ///< For messages and for a collective, in turn.
    };
    std::vector<family> families;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      const rank_state& rank = calls_[index].rank();
      std::size_t which = 0;
      while (which < families.size() && families[which].identity != rank.communicator_id()) ++which;
      if (which == families.size()) {
        families.push_back({rank.communicator_id(),
                            std::vector<std::size_t>(static_cast<std::size_t>(rank.size()))});
      }
      family& known = families[which];
      std::size_t& collectives = known.collectives_of_rank[static_cast<std::size_t>(rank.rank())];
      const std::size_t turn =
          calls_[index].request().is_message() ? 2 * collectives : 2 * collectives++ + 1;
      while (turn >= known.batches.size()) {
        known.batches.push_back(batches_.size());
        batches_.emplace_back();
      }
      calls_[index].batch = known.batches[turn];
      batches_[known.batches[turn]].calls.push_back(index);
    }
    return families.size();
  }

  /// Appends a batch to the order, after those with a call that one of its own must follow.
  void schedule(std::size_t which, bool in_turn) {  // NOLINT(misc-no-recursion)
    batch& next = batches_[which];
    if (next.scheduled) return;
    if (std::exchange(next.visited, true)) {
      throw_invalid_argument(
          "the ranks of a group use one buffer on several communicators in different orders; "
          "make their calls in one order");
    }
    for (const std::size_t mine : next.calls) {
      for (std::size_t earlier = first_unscheduled_; !in_turn && earlier < mine; ++earlier) {
        const deferred& other = calls_[earlier];
        if (other.batch != which && other.must_precede(calls_[mine])) schedule(other.batch, false);
      }
    }
    next.scheduled = true;
    order_.push_back(which);
    while (first_unscheduled_ < calls_.size() &&
           batches_[calls_[first_unscheduled_].batch].scheduled) {
      ++first_unscheduled_;
    }
  }

  /// Runs the batch at `place` in the order, in bundles with those after it if it can. Returns how
  /// many it has run.
  std::size_t run_from(std::size_t place) {
    const batch& first = batches_[order_[place]];
    std::vector<fused_calls> fusions;
    fusions.reserve(first.calls.size());
    for (const std::size_t index : first.calls) fusions.emplace_back(calls_[index].issued());
    std::size_t count = 1;
    while (place + count < order_.size() && extend(fusions, batches_[order_[place + count]])) {
      ++count;
    }

    // Two calls take fewer launches as they are.
    for (std::size_t i = 0; count > 2 && i < fusions.size(); ++i) {
      calls_[first.calls[i]].offer(fusions[i].offer());
    }
    const deferred& leader = calls_[first.calls.front()];
    run(first);
    if (count <= 2 || !leader.rank().barrier().all_fuse(leader.request().fusion_digest)) return 1;

    std::vector<issued_call> packed;
    packed.reserve(fusions.size());
    try {
      for (fused_calls& each : fusions) packed.push_back(each.pack());
    } catch (const error& cause) {
      leader.rank().error_state().fail(cause);
      throw;
    }
    run_batch(packed);
    return count;
  }

  bool extend(std::vector<fused_calls>& fusions, const batch& next) const {
    if (next.calls.size() != fusions.size()) return false;
    for (std::size_t i = 0; i < fusions.size(); ++i) {
      if (!fusions[i].admits(calls_[next.calls[i]].issued())) return false;
    }
    for (std::size_t i = 0; i < fusions.size(); ++i) fusions[i].add(calls_[next.calls[i]].issued());
    return true;
  }

  void run(const batch& next) {
    const rank_state& first = calls_[next.calls.front()].rank();
    const auto may_be_late = [&](std::size_t index) {
      const deferred& mine = calls_[index];
      const auto needs_it = [&](const deferred& later) {
        return later.issued().rank != &first && conflict(mine.request(), later.request());
      };
      return !mine.awaited.expired() && &mine.rank() == &first &&
             std::none_of(calls_.begin() + static_cast<std::ptrdiff_t>(index), calls_.end(),
                          needs_it);
    };
    if (std::all_of(next.calls.begin(), next.calls.end(), may_be_late)) return hand_over(next);

    std::vector<issued_call> issued;
    issued.reserve(next.calls.size());
    std::shared_ptr<async_task> outcome;
    for (const std::size_t index : next.calls) {
      calls_[index].rank().await_async_calls();
      issued.push_back(calls_[index].issued());
      if (const std::shared_ptr<request_state> awaited = calls_[index].awaited.lock()) {
        awaited->task = outcome = outcome ? outcome : std::make_shared<async_task>();
      }
    }
    try {
      run_batch(issued);
    } catch (...) {
      if (outcome) outcome->failure = std::current_exception();
      throw;
    }
  }

  /// Leaves a batch to its rank's own thread.
  void hand_over(const batch& next) {
    const auto task = std::make_shared<async_task>();
    for (const std::size_t index : next.calls) task->calls.push_back(std::move(calls_[index]));
    start_task(*task);
    for (const std::size_t index : next.calls) calls_[index].awaited.lock()->follow(task);
  }

  std::vector<deferred> calls_;
  std::vector<batch> batches_;
  std::vector<std::size_t> order_;
  std::size_t first_unscheduled_ = 0;
};

}  // namespace plenum::detail
