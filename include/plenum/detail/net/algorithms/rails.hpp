#pragma once

#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/topology/island_map.hpp>

#include <cstddef>

// All-gather and reduce-scatter across islands, of which each is the other backwards.

namespace plenum::detail {

/// Pairs each rank with one agent on every other island: the rank whose seat is its own, wrapped
/// round. If `flat`, every rank is an island.
struct rails {
  const island_map& job;
  bool flat;

  int islands() const { return flat ? job.ranks : job.count(); }
  int island() const { return flat ? job.rank_at(job.island, job.island_rank) : job.island; }
  int island_rank() const { return flat ? 0 : job.island_rank; }
  int size_of(int number) const { return flat ? 1 : job.size_of(number); }
  int rank_at(int number, int place) const { return flat ? number : job.rank_at(number, place); }

  /// Calls `step(rail_peer, its island, client)` with this rank's agents, and the ranks whose agent
  /// it is. Either may be `nobody`. Both ends of a pair meet in the same step.
  template <class Step>
  void for_each_step(const Step& step) const {
    const int island_size = size_of(island());
    for (int distance = 1; distance < islands(); ++distance) {
      const int ahead = (island() + distance) % islands();
      const int behind = (island() + islands() - distance) % islands();
      const int my_turn = island_rank() / size_of(ahead);
      for (int turn = 0; turn <= my_turn || island_rank() + turn * island_size < size_of(behind);
           ++turn) {
        const int place = island_rank() + turn * island_size;
        step(turn == my_turn ? rank_at(ahead, island_rank() % size_of(ahead)) : nobody, ahead,
             place < size_of(behind) ? rank_at(behind, place) : nobody);
      }
    }
  }
};

/// Each block reaches each island once, in the scratch area of its owner's agent.
inline void all_gather_on_rails(net_context& call) {
  const island_map& job = call.job;
  const int me = call.rank();
  const std::size_t room = call.scratch.room_for(static_cast<std::size_t>(job.ranks));
  const auto place_of = [&](int rank) {
    return call.scratch.of(job.island_rank_of(rank) % call.island_size()) +
           static_cast<std::size_t>(rank) * room;
  };
  std::size_t first = 0;
  do {
    const auto block_of = [&](int rank) {
      return call.flow.received(me, rank).window(first, room);
    };
    const segment mine = call.flow.sent(me, me).window(first, room);
    const bool alone = call.island_size() == 1;
    if (!alone) call.space.copy(place_of(me), call.input(mine), mine.length);
    rails{job, false}.for_each_step([&](int rail_peer, int /*island*/, int client) {
      const segment block = client == nobody ? segment{} : block_of(client);
      std::byte* const into = alone || client == nobody ? call.output(block) : place_of(client);
      call.exchange({rail_peer, call.input(mine), mine.length, client, into, block.length});
    });
    call.keep_own_block(first, room);
    call.meet_island();
    for (int rank = 0; rank < job.ranks && !alone; ++rank) {
      if (rank == me) continue;
      call.fetch(call.output(block_of(rank)), job.island_rank_of(rank) % call.island_size(),
                 place_of(rank), block_of(rank).length);
    }
    call.meet_island();
    first += room;
  } while (first < call.flow.longest());
}

/// Each island reduces a rank's block before it sends it, by that rank's agent.
inline void reduce_scatter_on_rails(net_context& call) {
  const rails pairing{call.job, call.is_flat()};
  const int me = call.rank();
  const holding holds = pairing.flat ? holding::elements : holding::accumulators;
  const std::size_t unit = pairing.flat ? call.size() : call.shape.accumulator_bytes;
  const std::size_t room = call.scratch.room_for(static_cast<std::size_t>(call.job.ranks) * unit);
  const auto slot = [&](island_scratch::area which, int index, std::size_t size) {
    return call.scratch.of(call.job.island_rank, which) +
           static_cast<std::size_t>(index) * room * size;
  };

  std::size_t first = 0;
  do {
    const auto block_of = [&](int rank) { return call.flow.sent(me, rank).window(first, room); };
    const auto island_total = [&](int rank, std::byte* to) {
      const std::size_t length = block_of(rank).length;
      const std::size_t offset = static_cast<std::size_t>(rank) * room * call.size();
      call.space.fold({{call.scratch.starts_for_folds, offset, 0, call.island_size()},
                       holding::elements,
                       to,
                       holds,
                       length});
      call.done.bytes += static_cast<std::size_t>(call.island_size() - 1) * length * call.size();
    };

    std::byte* const own_total = slot(island_scratch::waiting, pairing.island(), unit);
    if (pairing.flat) {
      call.space.copy(own_total, call.input(block_of(me)), block_of(me).length * unit);
    } else {
      for (int rank = 0; rank < call.job.ranks; ++rank) {
        call.space.copy(slot(island_scratch::staging, rank, call.size()),
                        call.input(block_of(rank)), block_of(rank).length * call.size());
      }
      call.meet_island();
      island_total(me, own_total);
    }
    pairing.for_each_step([&](int rail_peer, int island, int client) {
      const segment block = client == nobody ? segment{} : block_of(client);
      std::byte* const total = slot(island_scratch::work, 0, unit);
      if (!pairing.flat && client != nobody) island_total(client, total);
      call.exchange({client, pairing.flat ? call.input(block) : total, block.length * unit,
                     rail_peer, slot(island_scratch::waiting, island, unit),
                     block_of(me).length * unit});
    });
    call.space.fold(
        {operands::row(slot(island_scratch::waiting, 0, unit), room * unit, pairing.islands()),
         holds, call.output(call.flow.received(me, me).window(first, room)), holding::elements,
         block_of(me).length, call.job.ranks});
    if (!pairing.flat) call.meet_island();
    first += room;
  } while (first < call.flow.longest());
}

}  // namespace plenum::detail
