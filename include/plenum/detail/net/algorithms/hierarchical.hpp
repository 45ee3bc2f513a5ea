#pragma once

#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/net/algorithms/pipeline.hpp>
#include <plenum/detail/net/algorithms/schedule.hpp>
#include <plenum/detail/net/algorithms/scheduled_reduce.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>

// All-reduce and reduce between islands, one chunk at a time. Each island first reduces the chunk
// into its first few ranks, a slice for each. The ranks that have the same island rank form a rail
// across the islands, and reduce their slice with a `schedule`. Finally the ranks that need the
// result copy the slices.

namespace plenum::detail {

class hierarchical_reduce {
 public:
  explicit hierarchical_reduce(net_context& call) : call_(call) {
    const std::size_t bytes = lesser(whole_.length, pipeline_.room()) * shape_.accumulator_bytes;
    rails_ = flat_ ? 1
                   : static_cast<int>(std::clamp<std::size_t>(
                         bytes / least_rail_bytes, 1, static_cast<std::size_t>(islands_.smallest)));
    plan_ = schedule::is_kind(call.signature.algorithm)
                ? schedule(call.signature.algorithm, participants_)
                : cheapest_schedule(participants_, bytes / static_cast<std::size_t>(rails_),
                                    order_of(call.signature), call.round_bytes);
    if (!call.extents.pattern().to_root) return;
    root_ = flat_ ? call.extents.root() : islands_.island_of(call.extents.root());
    if (plan_.kind() == algorithm::recursive_doubling) {
      plan_ = schedule(algorithm::tree, participants_);
    }
  }

  void run() {
    call_.done.algorithm = plan_.kind();
    if (!flat_ && call_.island_size() != 1) {
      call_.offer_input();
      return pipeline_.run(*this);
    }
    const bool needs_no_scratch =
        flat_ && shape_.is_plain && !plan_.folds_left() && root_ == nobody;
    if (needs_no_scratch) return run_alone(whole_);
    for (std::size_t index = 0; index < pipeline_.chunks(); ++index) {
      run_alone(pipeline_.at(index).of(whole_));
    }
  }

 private:
  friend chunk_pipeline;
  using chunk = chunk_pipeline::chunk;
  using enum island_scratch::area;

  /// A shorter slice would cost its rail little but latency.
  static constexpr std::size_t least_rail_bytes = 8 * kibibyte;

  bool gets_result() const { return call_.extents.has_output(call_.rank()); }

  void run_alone(segment part) {
    // Other ranks of the island may still be copying the previous call's slices from `result`.
    std::byte* const results = gets_result() ? call_.output(part) : call_.own(staging);
    std::byte* const totals = shape_.is_plain ? results : call_.own(work);
    if (shape_.is_plain || (flat_ && plan_.folds_left())) {
      return run_schedule(call_.input(part), holding::elements, totals, results, part.length);
    }
    call_.executor.fold({operands::row(call_.input(part), 0, 1), holding::elements, totals,
                         holding::accumulators, part.length});
    run_schedule(totals, holding::accumulators, totals, results, part.length);
  }

  /// Where in a chunk the slice of a rail is. It is empty for a rank that is on no rail.
  segment slice_of(const chunk& next, int rail) const {
    const std::size_t length = next.of(whole_).length;
    const std::size_t slice = ceil_div(length, static_cast<std::size_t>(rails_));
    return segment{0, length}.window(static_cast<std::size_t>(rail) * slice, slice);
  }

  void publish(const chunk& next) {
    call_.publish(call_.own(staging) + next.half, next.of(whole_));
  }

  void combine(const chunk& next) {
    const segment mine = slice_of(next, islands_.island_rank);
    call_.fold_published(call_.own(work) + next.half, next.half + mine.offset * size_,
                         {next.first + mine.offset, mine.length});
  }

  void transfer(const chunk& next) {
    if (islands_.island_rank >= rails_) return call_.exchange({});
    std::byte* const totals = call_.own(work) + next.half;
    std::byte* const results = call_.own(result) + next.half;
    run_schedule(totals, holding::accumulators, shape_.is_plain ? results : totals, results,
                 slice_of(next, islands_.island_rank).length);
  }

  void collect(const chunk& next) {
    for (int rail = 0; rail < rails_ && gets_result(); ++rail) {
      const segment slice = slice_of(next, rail);
      call_.read_scratch(call_.output(next.of(whole_)) + slice.offset * size_, rail,
                         call_.scratch.of(rail, result) + next.half, slice.length * size_);
    }
  }

  void run_schedule(const std::byte* operand, holding holds, std::byte* totals, std::byte* results,
                    std::size_t count) {
    const auto rank_of = [this](int index) {
      return flat_ ? index : islands_.rank_at(index, islands_.island_rank);
    };
    scheduled_reduce::run(call_, {plan_, flat_ ? call_.rank() : islands_.island, rank_of, root_},
                          {operand, holds, totals, call_.own(waiting), results, count});
  }

  net_context& call_;
  const island_map& islands_ = call_.islands;
  const reduction_shape& shape_ = call_.shape;
  std::size_t size_ = shape_.element_bytes;
  segment whole_{0, call_.extents.longest()};
  bool flat_ = call_.is_flat();
  int participants_ = flat_ ? islands_.ranks : islands_.count();
  // A schedule rounds its blocks up to equal length, so each may add one element to a chunk.
  chunk_pipeline pipeline_{call_, shape_.accumulator_bytes,
                           static_cast<std::size_t>(participants_)};
  int rails_ = 1;
  int root_ = nobody;  ///< The root's index in the schedule.
  schedule plan_{algorithm::pairwise, 1};
};

}  // namespace plenum::detail
