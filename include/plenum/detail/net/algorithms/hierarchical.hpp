#pragma once

#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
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
  explicit hierarchical_reduce(net_context& call)
      : call_(call), islands_(call.islands), shape_(call.shape), flat_(call.is_flat()) {
    const std::size_t count = call.extents.longest();
    const int participants = flat_ ? islands_.ranks : islands_.count();
    // Blocks are rounded up to equal length, so each may add one element to the chunk.
    chunk_ =
        call.scratch.room_for(shape_.accumulator_bytes, static_cast<std::size_t>(participants));

    const std::size_t bytes = lesser(count, chunk_) * shape_.accumulator_bytes;
    rails_ = flat_ ? 1
                   : static_cast<int>(std::clamp<std::size_t>(
                         bytes / least_rail_bytes, 1, static_cast<std::size_t>(islands_.smallest)));
    plan_ = schedule::is_kind(call.signature.algorithm)
                ? schedule(call.signature.algorithm, participants)
                : cheapest_schedule(participants, bytes / static_cast<std::size_t>(rails_),
                                    order_of(call.signature), call.round_bytes);
    if (!call.extents.pattern().to_root) {
      if (flat_ && shape_.is_plain && !plan_.folds_left()) chunk_ = count;  // Needs no scratch.
      return;
    }
    root_ = flat_ ? call.extents.root() : islands_.island_of(call.extents.root());
    if (plan_.kind() == algorithm::recursive_doubling) {
      plan_ = schedule(algorithm::tree, participants);
    }
  }

  void run() {
    call_.done.algorithm = plan_.kind();
    const segment whole{0, call_.extents.longest()};
    std::size_t first = 0;
    do {
      const segment part = whole.window(first, chunk_);
      flat_ || call_.island_size() == 1 ? run_alone(part) : run_in_island(part);
      first += part.length;
    } while (first < whole.length);
  }

 private:
  static constexpr std::size_t least_rail_bytes = 64 * kibibyte;

  using enum island_scratch::area;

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

  void run_in_island(segment part) {
    const std::size_t size = shape_.element_bytes;
    const std::size_t slice = ceil_div(part.length, static_cast<std::size_t>(rails_));
    const auto slice_of = [&](int rail) {
      return segment{0, part.length}.window(static_cast<std::size_t>(rail) * slice, slice);
    };

    call_.executor.copy(call_.own(staging), call_.input(part), part.length * size);
    call_.island_barrier();
    if (islands_.island_rank < rails_) {
      const segment mine = slice_of(islands_.island_rank);
      std::byte* const totals = shape_.is_plain ? call_.own(result) : call_.own(work);
      call_.executor.fold(
          {{call_.scratch.starts_for_folds, mine.offset * size, 0, call_.island_size()},
           holding::elements,
           totals,
           holding::accumulators,
           mine.length});
      call_.done.bytes += static_cast<std::size_t>(call_.island_size() - 1) * mine.length * size;
      run_schedule(totals, holding::accumulators, totals, call_.own(result), mine.length);
    } else {
      call_.exchange({});
    }
    call_.island_barrier();
    for (int rail = 0; rail < rails_ && gets_result(); ++rail) {
      call_.fetch(call_.output(part) + slice_of(rail).offset * size, rail,
                  call_.scratch.of(rail, result), slice_of(rail).length * size);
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
  const island_map& islands_;
  const reduction_shape& shape_;
  bool flat_;
  int rails_ = 1;
  int root_ = nobody;  ///< The root's index in the schedule.
  std::size_t chunk_ = 0;
  schedule plan_{algorithm::pairwise, 1};
};

}  // namespace plenum::detail
