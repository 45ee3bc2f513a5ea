#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/batch.hpp>
#include <plenum/detail/enqueue/concurrent_group.hpp>
#include <plenum/detail/enqueue/deferred_call.hpp>
#include <plenum/detail/enqueue/fusion.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/detail/enqueue/request_state.hpp>
#include <plenum/detail/enqueue/validate.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Sorts the calls of a group into batches, and runs the batches in an order that respects their
/// buffers. The n-th collectives of all ranks of one communicator form a batch, and so do all their
/// messages between two collectives. In a `concurrent_group`, messages also move ahead of
/// collectives whose buffers they do not use.
class group_scheduler final : public group_queue {
 public:
  group_scheduler() { calls_.reserve(usual_calls); }

  std::size_t size() const noexcept override { return calls_.size(); }

  void push(const std::shared_ptr<rank_state>& rank, std::span<const call> calls,
            const std::shared_ptr<const void>& reduction,
            const std::shared_ptr<request_state>& awaited) override {
    for (const call& call : calls) {
      if (call.is_message()) check_against_messages(*rank, call);
      if (has_resize_) check_against_resizes(call);
      has_resize_ = has_resize_ || call.container != nullptr;
    }
    for (const call& call : calls) {
      calls_.push_back({deferred_call(rank, call, reduction), awaited});
      if (call.is_message() && call.accepts_overlap) copy_overwritten_sends();
    }
    rank->open_group() = static_cast<group_queue*>(this);
  }

  void drop_from(std::size_t first) noexcept override {
    set_open_group(nullptr);
    while (calls_.size() > first) calls_.pop_back();
    set_open_group(this);
  }

  /// Runs every batch even if one fails, so that the peers of other communicators are not left
  /// waiting. Then rethrows the first failure.
  void run() override {
    set_open_group(nullptr);
    for (const deferred& each : calls_) each.rank().owner().require_current("group");
    if (is_one_batch()) {
      pending_batch all{std::vector<std::size_t>(calls_.size())};
      std::iota(all.calls.begin(), all.calls.end(), std::size_t{0});
      return run(all);
    }
    concurrent_group<deferred> streams(calls_);
    is_concurrent_ = streams.applies();
    const bool one_communicator = form_batches() == 1;
    for (std::size_t next = 0; next < batches_.size(); ++next) schedule(next, one_communicator);

    for (pending_batch& each : batches_) {
      std::sort(each.calls.begin(), each.calls.end(), [this](std::size_t a, std::size_t b) {
        const int difference = calls_[b].rank().rank() - calls_[a].rank().rank();
        return difference != 0 ? difference > 0 : a < b;
      });
    }

    std::exception_ptr first_failure;
    const auto attempt = [&](const auto& step) {
      try {
        step();
      } catch (...) {
        if (!first_failure) first_failure = std::current_exception();
      }
    };
    std::erase_if(order_, [this](std::size_t which) { return batches_[which].calls.empty(); });
    if (is_concurrent_) attempt([&] { streams.fork(); });
    for (std::size_t next = 0; next < order_.size();) {
      std::size_t count = 1;
      attempt([&] {
        for (const std::size_t index : batches_[order_[next]].calls) {
          if (is_concurrent_) streams.order(index);
        }
        count = run_from(next);
      });
      next += count;
    }
    streams.join(attempt);
    if (first_failure) std::rethrow_exception(first_failure);
  }

 private:
  static constexpr std::size_t usual_calls = 16;

  struct deferred : deferred_call {
    std::weak_ptr<request_state> awaited;  ///< Set if the call is `async`.
    std::size_t batch_index = 0;
  };

  struct pending_batch {
    std::vector<std::size_t> calls;  ///< Indices into `calls_`.
    bool visited = false;
    bool scheduled = false;
  };

  /// Whether the group holds only messages of one rank, as most do. It then needs no sorting.
  bool is_one_batch() const {
    return !calls_.empty() && std::all_of(calls_.begin(), calls_.end(), [&](const deferred& each) {
      return each.call().is_message() && &each.rank() == &calls_.front().rank();
    });
  }

  bool must_precede(const deferred& earlier, const deferred& later) const {
    const bool share_stream =
        !is_concurrent_ || earlier.call().is_message() == later.call().is_message();
    return (&earlier.rank() == &later.rank() && share_stream) || depends_on(later, earlier);
  }

  void set_open_group(const group_queue* holder) const noexcept {
    for (const deferred& each : calls_) each.rank().open_group() = holder;
  }

  /// Whether the call at `index` is a message in the same batch as the next message of `rank`.
  bool is_concurrent_with_next(std::size_t index, const rank_state& rank) const {
    const auto collectives = [&](const rank_state& whose, std::size_t end) {
      return std::count_if(calls_.begin(), calls_.begin() + static_cast<std::ptrdiff_t>(end),
                           [&](const deferred& each) {
                             return &each.rank() == &whose && !each.call().is_message();
                           });
    };
    const deferred& other = calls_[index];
    return other.call().is_message() && other.rank().communicator_id() == rank.communicator_id() &&
           collectives(other.rank(), index) == collectives(rank, calls_.size());
  }

  /// Throws if `added` shares memory with a concurrent message and either of them receives. If both
  /// accept overlap, two receives may share memory, and a rank may send from where it receives.
  void check_against_messages(const rank_state& rank, const call& added) const {
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      const deferred& other = calls_[index];
      const bool is_accepted = added.accepts_overlap && other.call().accepts_overlap &&
                               (&other.rank() == &rank || added.sends == other.call().sends);
      if (is_accepted || !conflict(other.call(), added) || !is_concurrent_with_next(index, rank)) {
        continue;
      }
      throw_invalid_argument(
          "the messages of a group travel at once, and two of rank ", rank.rank(),
          &other.rank() == &rank ? "" : concat(" and rank ", other.rank().rank()),
          " use memory that one receives into; give them buffers that lie apart");
    }
  }

  /// `added` has the address and the length that a container had before its `resize`.
  void check_against_resizes(const call& added) const {
    for (const deferred& earlier : calls_) {
      if (earlier.call().container == nullptr || !conflict(earlier.call(), added)) continue;
      throw_invalid_argument(
          "an earlier receive of the group resizes this container; use it after the group has "
          "closed");
    }
  }

  /// If the newest message and a concurrent one of its rank are a send and a receive that overlap,
  /// makes the send read a copy, so that it sends what the buffer held before the group.
  void copy_overwritten_sends() {
    deferred& newest = calls_.back();
    for (std::size_t index = calls_.size() - 1; index-- > 0;) {
      deferred& other = calls_[index];
      if (&other.rank() != &newest.rank()) continue;
      if (!other.call().is_message()) return;
      if (other.call().sends == newest.call().sends) continue;
      if (conflict(other.call(), newest.call())) {
        (newest.call().sends ? newest : other).copy_input_first();
      }
    }
  }

  bool may_move_ahead(std::size_t index) const {
    return is_concurrent_ &&
           std::none_of(
               calls_.begin(), calls_.begin() + static_cast<std::ptrdiff_t>(index),
               [&](const deferred& earlier) { return depends_on(calls_[index], earlier); });
  }

  /// Assigns each call to a batch, and returns the number of communicators in the group.
  std::size_t form_batches() {
    struct rank_position {
      std::size_t collectives = 0;
      std::size_t messages = 0;  ///< The number of collectives that its latest messages follow.
    };
    struct communicator_batches {
      std::uint64_t id;
      std::vector<rank_position> of_rank;
      std::vector<std::size_t> batches = {};  ///< Messages and collectives alternate.
    };
    std::vector<communicator_batches> comms;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      const rank_state& rank = calls_[index].rank();
      std::size_t which = 0;
      while (which < comms.size() && comms[which].id != rank.communicator_id()) ++which;
      if (which == comms.size()) {
        comms.push_back({rank.communicator_id(),
                         std::vector<rank_position>(static_cast<std::size_t>(rank.size()))});
      }
      communicator_batches& known = comms[which];
      auto& [collectives, messages] = known.of_rank[static_cast<std::size_t>(rank.rank())];
      const bool is_message = calls_[index].call().is_message();
      if (is_message && messages != collectives && !may_move_ahead(index)) messages = collectives;
      const std::size_t slot = is_message ? 2 * messages : 2 * collectives++ + 1;
      while (slot >= known.batches.size()) {
        known.batches.push_back(batches_.size());
        batches_.emplace_back();
      }
      calls_[index].batch_index = known.batches[slot];
      batches_[known.batches[slot]].calls.push_back(index);
    }
    return comms.size();
  }

  /// Appends a batch to `order_`, after every batch that it depends on (a topological sort). The
  /// batches of a single communicator are already in order.
  void schedule(std::size_t which, bool is_sorted) {  // NOLINT(misc-no-recursion)
    pending_batch& next = batches_[which];
    if (next.scheduled) return;
    if (std::exchange(next.visited, true)) {
      throw_invalid_argument(
          "the ranks of a group use one buffer on several communicators in different orders; "
          "make their calls in one order");
    }
    for (const std::size_t mine : next.calls) {
      for (std::size_t earlier = first_unscheduled_; !is_sorted && earlier < mine; ++earlier) {
        const deferred& other = calls_[earlier];
        if (other.batch_index != which && must_precede(other, calls_[mine])) {
          schedule(other.batch_index, false);
        }
      }
    }
    next.scheduled = true;
    order_.push_back(which);
    while (first_unscheduled_ < calls_.size() &&
           batches_[calls_[first_unscheduled_].batch_index].scheduled) {
      ++first_unscheduled_;
    }
  }

  /// Runs the batch at `start` in `order_`, and returns how many batches have run. If the
  /// following batches could be fused with it, the ranks compare their proposals during this first
  /// call. If they all agree, the rest then run as one fused call.
  std::size_t run_from(std::size_t start) {
    const pending_batch& first = batches_[order_[start]];
    if (start + 2 >= order_.size() ||
        calls_[first.calls.front()].rank().local().packing_passes() == nullptr) {
      run(first);
      return 1;
    }
    std::vector<fused_calls> fusions;
    fusions.reserve(first.calls.size());
    for (const std::size_t index : first.calls) fusions.emplace_back(calls_[index].issued());
    std::size_t count = 1;
    while (start + count < order_.size() && extend(fusions, batches_[order_[start + count]])) {
      ++count;
    }

    // Fusing only two calls would add launches.
    for (std::size_t i = 0; count > 2 && i < fusions.size(); ++i) {
      calls_[first.calls[i]].propose_fusion(fusions[i].counts_digest());
    }
    const deferred& head = calls_[first.calls.front()];
    run(first);
    if (count <= 2 || !head.rank().barrier().all_fuse(head.call().fusion_digest)) return 1;

    std::vector<issued_call> packed;
    packed.reserve(fusions.size());
    try {
      for (fused_calls& each : fusions) packed.push_back(each.pack());
    } catch (const error& cause) {
      head.rank().error_state().fail(cause);
      throw;
    }
    run_batch(packed);
    return count;
  }

  /// Adds the calls of `next` to `fusions`, one for each rank, if all of them can be added.
  bool extend(std::vector<fused_calls>& fusions, const pending_batch& next) const {
    if (next.calls.size() != fusions.size()) return false;
    for (std::size_t i = 0; i < fusions.size(); ++i) {
      if (!fusions[i].can_add(calls_[next.calls[i]].issued())) return false;
    }
    for (std::size_t i = 0; i < fusions.size(); ++i) fusions[i].add(calls_[next.calls[i]].issued());
    return true;
  }

  void run(const pending_batch& next) {
    const auto is_async = [this](std::size_t index) { return !calls_[index].awaited.expired(); };
    if (std::any_of(next.calls.begin(), next.calls.end(), is_async)) return start_requests(next);
    std::vector<issued_call> issued;
    issued.reserve(next.calls.size());
    for (const std::size_t index : next.calls) {
      await_earlier_calls(calls_[index].rank(), calls_[index].call());
      issued.push_back(calls_[index].issued());
    }
    run_batch(issued);
  }

  /// Starts each call of a batch in the background. Then it waits for those that are not `async`,
  /// and for those whose buffers a later call of another rank uses.
  void start_requests(const pending_batch& next) {
    std::vector<std::shared_ptr<request_state>> started;
    std::vector<request_state*> blocking;
    for (const std::size_t index : next.calls) {
      const std::shared_ptr<request_state> own = calls_[index].awaited.lock();
      started.push_back(own ? own : std::make_shared<request_state>());
      if (!own || is_needed_by_other_rank(index)) blocking.push_back(started.back().get());
    }
    for (std::size_t i = 0; i < started.size(); ++i) {
      try {
        started[i]->start(std::move(calls_[next.calls[i]]));
      } catch (...) {
        for (const std::shared_ptr<request_state>& each : started) each->finish(true);
        throw;
      }
    }
    for (request_state* const each : blocking) each->finish(false);
    for (request_state* const each : blocking) each->wait();
  }

  bool is_needed_by_other_rank(std::size_t index) const {
    const deferred& mine = calls_[index];
    return std::any_of(calls_.begin() + static_cast<std::ptrdiff_t>(index), calls_.end(),
                       [&](const deferred& later) {
                         return later.issued().rank != &mine.rank() &&
                                conflict(mine.call(), later.call());
                       });
  }

  std::vector<deferred> calls_;
  std::vector<pending_batch> batches_;
  std::vector<std::size_t> order_;
  std::size_t first_unscheduled_ = 0;
  bool is_concurrent_ = false;
  bool has_resize_ = false;
};

}  // namespace plenum::detail
