#pragma once

#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/topology/island_map.hpp>

#include <cstddef>

// All-gather and reduce-scatter between islands. Each is the reverse of the other.

namespace plenum::detail {

/// Gives each rank one rail peer on every other island: the rank with the same island rank, modulo
/// the size of that island. If `flat`, every rank counts as an island.
struct rails {
  const island_map& map;
  bool flat;

  int islands() const { return flat ? map.ranks : map.count(); }
  int island() const { return flat ? map.rank_at(map.island, map.island_rank) : map.island; }
  int island_rank() const { return flat ? 0 : map.island_rank; }
  int size_of(int number) const { return flat ? 1 : map.size_of(number); }
  int rank_at(int number, int index) const { return flat ? number : map.rank_at(number, index); }

  /// Calls `step(rail_peer, island of rail_peer, served)` for each rail peer of this rank, and for
  /// each rank `served` whose rail peer this rank is. Either may be `nobody`. The two ranks of a
  /// pair see each other in the same step.
  template <class Step>
  void for_each_step(const Step& step) const {
    const int island_size = size_of(island());
    for (int distance = 1; distance < islands(); ++distance) {
      const int ahead = (island() + distance) % islands();
      const int behind = (island() + islands() - distance) % islands();
      const int my_turn = island_rank() / size_of(ahead);
      for (int turn = 0; turn <= my_turn || island_rank() + turn * island_size < size_of(behind);
           ++turn) {
        const int index = island_rank() + turn * island_size;
        step(turn == my_turn ? rank_at(ahead, island_rank() % size_of(ahead)) : nobody, ahead,
             index < size_of(behind) ? rank_at(behind, index) : nobody);
      }
    }
  }
};

/// Each block is sent to each island once, into the scratch buffer of its owner's rail peer.
inline void all_gather_on_rails(net_context& call) {
  const island_map& islands = call.islands;
  const int me = call.rank();
  const std::size_t room = call.scratch.room_for(static_cast<std::size_t>(islands.ranks));
  const auto slot_of = [&](int rank) {
    return call.scratch.of(islands.island_rank_of(rank) % call.island_size()) +
           static_cast<std::size_t>(rank) * room;
  };
  std::size_t first = 0;
  do {
    const auto block_of = [&](int rank) {
      return call.extents.received(me, rank).window(first, room);
    };
    const segment mine = call.extents.sent(me, me).window(first, room);
    const bool alone = call.island_size() == 1;
    if (!alone) call.executor.copy(slot_of(me), call.input(mine), mine.length);
    rails{islands, false}.for_each_step([&](int rail_peer, int /*island*/, int served) {
      const segment block = served == nobody ? segment{} : block_of(served);
      std::byte* const into = alone || served == nobody ? call.output(block) : slot_of(served);
      call.exchange({rail_peer, call.input(mine), mine.length, served, into, block.length});
    });
    call.keep_own_block(first, room);
    call.island_barrier();
    for (int rank = 0; rank < islands.ranks && !alone; ++rank) {
      if (rank == me) continue;
      call.fetch(call.output(block_of(rank)), islands.island_rank_of(rank) % call.island_size(),
                 slot_of(rank), block_of(rank).length);
    }
    call.island_barrier();
    first += room;
  } while (first < call.extents.longest());
}

/// Each island reduces its contributions to a rank's block, and that rank's rail peer sends the
/// total.
inline void reduce_scatter_on_rails(net_context& call) {
  const rails pairing{call.islands, call.is_flat()};
  const int me = call.rank();
  const holding holds = pairing.flat ? holding::elements : holding::accumulators;
  const std::size_t unit = pairing.flat ? call.element_bytes() : call.shape.accumulator_bytes;
  const std::size_t room =
      call.scratch.room_for(static_cast<std::size_t>(call.islands.ranks) * unit);
  const auto slot = [&](island_scratch::area which, int index, std::size_t size) {
    return call.own(which) + static_cast<std::size_t>(index) * room * size;
  };

  std::size_t first = 0;
  do {
    const auto block_of = [&](int rank) { return call.extents.sent(me, rank).window(first, room); };
    const auto island_total = [&](int rank, std::byte* to) {
      const std::size_t length = block_of(rank).length;
      const std::size_t offset = static_cast<std::size_t>(rank) * room * call.element_bytes();
      call.executor.fold({{call.scratch.starts_for_folds, offset, 0, call.island_size()},
                          holding::elements,
                          to,
                          holds,
                          length});
      call.done.bytes +=
          static_cast<std::size_t>(call.island_size() - 1) * length * call.element_bytes();
    };

    std::byte* const own_total = slot(island_scratch::waiting, pairing.island(), unit);
    if (pairing.flat) {
      call.executor.copy(own_total, call.input(block_of(me)), block_of(me).length * unit);
    } else {
      for (int rank = 0; rank < call.islands.ranks; ++rank) {
        call.executor.copy(slot(island_scratch::staging, rank, call.element_bytes()),
                           call.input(block_of(rank)),
                           block_of(rank).length * call.element_bytes());
      }
      call.island_barrier();
      island_total(me, own_total);
    }
    pairing.for_each_step([&](int rail_peer, int island, int served) {
      const segment block = served == nobody ? segment{} : block_of(served);
      std::byte* const total = slot(island_scratch::work, 0, unit);
      if (!pairing.flat && served != nobody) island_total(served, total);
      call.exchange({served, pairing.flat ? call.input(block) : total, block.length * unit,
                     rail_peer, slot(island_scratch::waiting, island, unit),
                     block_of(me).length * unit});
    });
    call.executor.fold(
        {operands::row(slot(island_scratch::waiting, 0, unit), room * unit, pairing.islands()),
         holds, call.output(call.extents.received(me, me).window(first, room)), holding::elements,
         block_of(me).length, call.islands.ranks});
    if (!pairing.flat) call.island_barrier();
    first += room;
  } while (first < call.extents.longest());
}

}  // namespace plenum::detail
