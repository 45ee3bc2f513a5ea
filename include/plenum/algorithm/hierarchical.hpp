#pragma once

#include <plenum/algorithm/archipelago.hpp>
#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/executor.hpp>
#include <plenum/algorithm/fold.hpp>
#include <plenum/algorithm/schedule.hpp>
#include <plenum/algorithm/scheduled.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/signature.hpp>
#include <plenum/core/stats.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

// The all-reduce across islands, chunk by chunk. Each island reduces into the first few of its
// ranks, a slice for each. Those of one seat on all islands form a rail, and run a schedule. Then
// all ranks of an island fetch the slices.

namespace plenum::detail {

/// The scratch areas of an island's ranks, all of one size.
struct island_scratch {
  const std::uintptr_t* starts = nullptr;
  const std::uintptr_t* starts_for_folds = nullptr;  ///< The same table, in the space's memory.
  std::size_t bytes = 0;

  std::byte* of(int seat) const {
    return reinterpret_cast<std::byte*>(starts[seat]);  // NOLINT(performance-no-int-to-ptr)
  }
};

class hierarchical_all_reduce {
 public:
  hierarchical_all_reduce(executor& space, const archipelago& job, const island_scratch& scratch,
                          const signature& call, const reduction_shape& shape)
      : space_(space),
        job_(job),
        scratch_(scratch),
        shape_(shape),
        count_(call.bytes() / shape.element_bytes) {
    const ordering needed = order_of(call);
    // An island's partial result is of use only if its operands may be combined first.
    flat_ = needed == ordering::left_fold || (needed == ordering::by_rank && job.interleaved) ||
            job.count() == job.ranks;
    seats_ = flat_ ? 1 : static_cast<int>(job.members().size());
    const int parties = flat_ ? job.ranks : job.count();
    chunk_ = chunk_for(parties);

    const std::size_t bytes = lesser(count_, chunk_) * shape.accumulator_bytes;
    rails_ = flat_ ? 1
                   : static_cast<int>(std::clamp<std::size_t>(
                         bytes / least_rail_bytes, 1, static_cast<std::size_t>(job.smallest)));
    plan_ = schedule::is_kind(call.algorithm)
                ? schedule(call.algorithm, parties)
                : cheapest_schedule(parties, bytes / static_cast<std::size_t>(rails_), needed);
    if (flat_ && shape.is_plain && !plan_.folds_left()) chunk_ = count_;  // it needs no scratch
  }

  stats run(rank_buffers buffers) {
    done_.algorithm = plan_.kind();
    std::size_t first = 0;
    do {
      const std::size_t offset = first * shape_.element_bytes;
      const std::size_t count = lesser(chunk_, count_ - first);
      const rank_buffers part{buffers.input + offset, buffers.output + offset};
      seats_ == 1 ? run_alone(part, count) : run_in_island(part, count);
      first += count;
    } while (first < count_);
    return done_;
  }

 private:
  static constexpr std::size_t least_rail_bytes = 64 * kibibyte;
  static constexpr std::size_t area_alignment = 256;

  /// A scratch area is cut into these, in this order.
  enum class area { staging, result, work, waiting };

  std::size_t area_bytes() const { return scratch_.bytes / 4 / area_alignment * area_alignment; }

  std::byte* area_of(int seat, area which) const {
    return scratch_.of(seat) + static_cast<std::size_t>(which) * area_bytes();
  }

  /// Blocks are of one length, so together they may exceed their chunk by an element each.
  std::size_t chunk_for(int parties) const {
    const std::size_t room = area_bytes() / shape_.accumulator_bytes;
    const auto slack = static_cast<std::size_t>(parties);
    if (room <= slack) {
      throw error(errc::invalid_usage,
                  concat("options.scratch_bytes is too small for elements of ",
                         shape_.element_bytes, " bytes on ", job_.ranks, " ranks; raise it to ",
                         4 * round_up((slack + 1) * shape_.accumulator_bytes, area_alignment)));
    }
    return room - slack;
  }

  void run_alone(rank_buffers part, std::size_t count) {
    std::byte* const work = shape_.is_plain ? part.output : area_of(job_.seat, area::work);
    if (shape_.is_plain || (flat_ && plan_.folds_left())) {
      return run_schedule(part.input, holding::elements, work, part.output, count);
    }
    space_.fold(
        {operands::row(part.input, 0, 1), holding::elements, work, holding::accumulators, count});
    run_schedule(work, holding::accumulators, work, part.output, count);
  }

  void run_in_island(rank_buffers part, std::size_t count) {
    const std::size_t size = shape_.element_bytes;
    const std::size_t slice = ceil_div(count, static_cast<std::size_t>(rails_));
    const auto start = [&](int rail) {
      return lesser(static_cast<std::size_t>(rail) * slice, count);
    };
    const auto length = [&](int rail) { return start(rail + 1) - start(rail); };
    const int seat = job_.seat;

    space_.copy(area_of(seat, area::staging), part.input, count * size);
    space_.meet_island();
    if (seat < rails_) {
      std::byte* const result = area_of(seat, area::result);
      std::byte* const work = shape_.is_plain ? result : area_of(seat, area::work);
      space_.fold({{scratch_.starts_for_folds, start(seat) * size, 0, seats_},
                   holding::elements,
                   work,
                   holding::accumulators,
                   length(seat)});
      done_.bytes += static_cast<std::size_t>(seats_ - 1) * length(seat) * size;
      run_schedule(work, holding::accumulators, work, result, length(seat));
    } else {
      space_.exchange({});
    }
    space_.meet_island();
    done_.steps += 2;
    for (int rail = 0; rail < rails_; ++rail) {
      space_.copy(part.output + start(rail) * size, area_of(rail, area::result),
                  length(rail) * size);
      done_.bytes += rail == seat ? 0 : length(rail) * size;
    }
  }

  void run_schedule(const std::byte* operand, holding holds, std::byte* work, std::byte* result,
                    std::size_t count) {
    const auto rank_of = [this](int party) {
      return flat_ ? party : job_.rank_at(party, job_.seat);
    };
    const int me = flat_ ? job_.rank_at(job_.island, job_.seat) : job_.island;
    scheduled_all_reduce::run(
        space_, shape_, {plan_, me, rank_of, job_.ranks},
        {operand, holds, work, area_of(job_.seat, area::waiting), result, count}, done_);
  }

  executor& space_;
  const archipelago& job_;
  const island_scratch& scratch_;
  reduction_shape shape_;
  std::size_t count_;
  bool flat_ = false;  ///< Whether every rank acts as an island of its own.
  int seats_ = 1;
  int rails_ = 1;
  std::size_t chunk_ = 0;
  schedule plan_{algorithm::pairwise, 1};
  stats done_;
};

}  // namespace plenum::detail
