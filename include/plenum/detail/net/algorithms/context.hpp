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

/// The scratch buffers of an island's ranks, which all have one size.
struct island_scratch {
  /// Each buffer is divided into these four areas.
  enum area : std::size_t { staging, result, work, waiting };

  static constexpr std::size_t alignment = 256;

  const std::uintptr_t* starts = nullptr;
  const std::uintptr_t* starts_for_folds = nullptr;  ///< A copy of `starts` that folds can read.
  std::size_t bytes = 0;

  /// The size of an area, or of one of so many equal `parts` of it.
  std::size_t area_bytes(std::size_t parts = 1) const {
    return bytes / 4 / parts / alignment * alignment;
  }

  std::byte* of(int island_rank, area which = staging) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte*>(starts[island_rank]) + which * area_bytes();
  }

  /// How many items of `each` bytes fit in that, less `slack` items. Throws unless that is
  /// positive.
  std::size_t room_for(std::size_t each, std::size_t slack = 0, std::size_t parts = 1) const {
    if (area_bytes(parts) / each > slack) return area_bytes(parts) / each - slack;
    throw error(errc::invalid_usage,
                concat("options.scratch_bytes is too small for these elements on so many ranks; "
                       "raise it to ",
                       8 * round_up((slack + 1) * each, alignment)));
  }
};

/// One rank's part in a call that crosses islands.
struct net_context {
  detail::executor& executor;
  const island_map& islands;
  const island_scratch& scratch;
  const detail::signature& signature;
  reduction_shape shape;
  rank_buffers buffers;

  /// Has only this rank's blocks. `longest()` is at least the longest block of any rank in the
  /// island.
  const call_extents& extents;
  std::size_t round_bytes = usual_round_bytes;
  const void* reduction = nullptr;  ///< `call::reduction`.
  stats done = {algorithm::pairwise};
  input_offers offers = {};

  int rank() const { return islands.rank_at(islands.island, islands.island_rank); }
  int island_rank() const { return islands.island_rank; }
  int island_size() const { return static_cast<int>(islands.members().size()); }
  std::size_t element_bytes() const { return shape.element_bytes; }
  const std::byte* input(segment part) const {
    return buffers.input + part.offset * element_bytes();
  }
  std::byte* output(segment part) const { return buffers.output + part.offset * element_bytes(); }

  /// This rank's own part of the scratch memory.
  std::byte* own(island_scratch::area which) const { return scratch.of(island_rank(), which); }

  /// Whether the algorithm must treat every rank as an island of its own. That is so if the order
  /// of the operands forbids reducing each island first, or if all islands have one rank.
  bool is_flat() const {
    const ordering needed = signature.pattern().folds ? order_of(signature) : ordering::none;
    return needed == ordering::left_fold || (needed == ordering::by_rank && islands.interleaved) ||
           islands.count() == islands.ranks;
  }

  void exchange(exchange_job next) {
    if (next.to == nobody) next.send_bytes = 0;
    if (next.from == nobody) next.receive_bytes = 0;
    executor.exchange(next);
    done.steps += next.to != nobody || next.from != nobody ? 1 : 0;
    done.bytes += next.send_bytes + next.receive_bytes;
  }

  void island_barrier() {
    if (island_size() == 1) return;
    executor.island_barrier();
    done.steps += 1;
  }

  /// See `executor::offer_input`. In a `_v` call a rank does not know where a peer's blocks are.
  void offer_input() {
    if (island_size() != 1 && !signature.irregular) offers = executor.offer_input(*this);
  }

  /// The bytes of an input, unless this is a `_v` call.
  std::size_t input_bytes() const {
    return static_cast<std::size_t>(extents.input_blocks()) * signature.bytes();
  }

  /// Lets the island read `part` of this rank's input, in place or else at `staged`.
  void publish(std::byte* staged, segment part) {
    if (!offers.includes_own) executor.copy(staged, input(part), part.length * element_bytes());
  }

  /// Copies from the scratch buffer of the island rank `owner`.
  void read_scratch(std::byte* to, int owner, const std::byte* from, std::size_t bytes) {
    executor.copy(to, from, bytes);
    if (owner != island_rank()) done.bytes += bytes;
  }

  /// Copies the `part` of its input that another rank of the island has published.
  void fetch(std::byte* to, int owner, const std::byte* staged, segment part) {
    const std::size_t bytes = part.length * element_bytes();
    executor.fetch({{to, staged, bytes}, offered(part), owner});
    done.bytes += bytes;
  }

  /// Folds the `part` of its input that each rank of the island has published, with `offset` as its
  /// place in the scratch buffer.
  void fold_published(std::byte* accumulators, std::size_t offset, segment part) {
    executor.fold({{scratch.starts_for_folds, offset, 0, island_size(), offered(part)},
                   holding::elements,
                   accumulators,
                   holding::accumulators,
                   part.length});
    done.bytes += static_cast<std::size_t>(island_size() - 1) * part.length * element_bytes();
  }

  offered_data offered(segment part) const {
    return {offers.inputs, part.offset * element_bytes()};
  }

  /// Copies up to `most` elements, from `first` on, of the block that this rank sends to itself.
  void keep_own_block(std::size_t first, std::size_t most) {
    const segment from = extents.sent(rank(), rank()).window(first, most);
    std::byte* const to = output(extents.received(rank(), rank()).window(first, most));
    if (to != input(from)) executor.copy(to, input(from), from.length * element_bytes());
  }
};

}  // namespace plenum::detail
