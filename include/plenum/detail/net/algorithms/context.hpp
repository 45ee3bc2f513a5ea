#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/algorithms/schedule.hpp>
#include <plenum/detail/topology/island_map.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The scratch areas of an island's ranks, all of one size.
struct island_scratch {
  /// An area is cut into these, in this order.
  enum area : std::size_t { staging, result, work, waiting };

  static constexpr std::size_t alignment = 256;

  const std::uintptr_t* starts = nullptr;
  const std::uintptr_t* starts_for_folds = nullptr;  ///< The same table, in the space's memory.
  std::size_t bytes = 0;

  std::size_t area_bytes() const { return bytes / 4 / alignment * alignment; }

  std::byte* of(int island_rank, area which = staging) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte*>(starts[island_rank]) + which * area_bytes();
  }

  /// How often `each` bytes fit an area, which must be more than `slack`.
  std::size_t room_for(std::size_t each, std::size_t slack = 0) const {
    if (area_bytes() / each > slack) return area_bytes() / each - slack;
    throw error(errc::invalid_usage,
                concat("options.scratch_bytes is too small for these elements on so many ranks; "
                       "raise it to ",
                       4 * round_up((slack + 1) * each, alignment)));
  }
};

/// One rank's part in a call that crosses islands.
struct net_context {
  executor& space;
  const island_map& job;
  const island_scratch& scratch;
  const signature& call;
  reduction_shape shape;
  rank_buffers buffers;

  /// Only this rank's routes. Its longest block is no shorter than any within the island.
  const call_extents& flow;
  std::size_t round_bytes = usual_round_bytes;
  stats done = {algorithm::pairwise};

  int rank() const { return job.rank_at(job.island, job.island_rank); }
  int island_size() const { return static_cast<int>(job.members().size()); }
  std::size_t size() const { return shape.element_bytes; }
  const std::byte* input(segment part) const { return buffers.input + part.offset * size(); }
  std::byte* output(segment part) const { return buffers.output + part.offset * size(); }

  /// Whether every rank acts as an island of its own. An island's partial result is of use only if
  /// its operands may be combined first.
  bool is_flat() const {
    const ordering needed = call.pattern().folds ? order_of(call) : ordering::none;
    return needed == ordering::left_fold || (needed == ordering::by_rank && job.interleaved) ||
           job.count() == job.ranks;
  }

  void exchange(exchange_job next) {
    if (next.to == nobody) next.send_bytes = 0;
    if (next.from == nobody) next.receive_bytes = 0;
    space.exchange(next);
    done.steps += next.to != nobody || next.from != nobody ? 1 : 0;
    done.bytes += next.send_bytes + next.receive_bytes;
  }

  void meet_island() {
    if (island_size() == 1) return;
    space.meet_island();
    done.steps += 1;
  }

  /// Copies from the scratch area of `island_rank`.
  void fetch(std::byte* to, int island_rank, const std::byte* from, std::size_t bytes) {
    space.copy(to, from, bytes);
    if (island_rank != job.island_rank) done.bytes += bytes;
  }

  void keep_own_block(std::size_t first, std::size_t most) {
    const segment from = flow.sent(rank(), rank()).window(first, most);
    std::byte* const to = output(flow.received(rank(), rank()).window(first, most));
    if (to != input(from)) space.copy(to, input(from), from.length * size());
  }
};

}  // namespace plenum::detail
