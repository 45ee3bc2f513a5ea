#pragma once

#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/net/algorithms/context.hpp>

#include <cstddef>

namespace plenum::detail {

/// Island mates hand each other their blocks through their scratch areas.
inline void swap_within_island(net_context& call) {
  const island_map& job = call.job;
  const int me = call.rank();
  if (call.island_size() == 1 ||
      (call.flow.pattern().has_root() && job.island_of(call.flow.root()) != job.island)) {
    return;
  }
  const std::size_t room = call.scratch.room_for(static_cast<std::size_t>(call.island_size()));
  const auto slot = [&](int owner, int reader) {
    return call.scratch.of(owner) + static_cast<std::size_t>(reader) * room;
  };
  for (std::size_t first = 0; first < call.flow.longest(); first += room) {
    for (int island_rank = 0; island_rank < call.island_size(); ++island_rank) {
      const segment block =
          call.flow.sent(me, job.rank_at(job.island, island_rank)).window(first, room);
      if (island_rank != job.island_rank)
        call.space.copy(slot(job.island_rank, island_rank), call.input(block), block.length);
    }
    call.meet_island();
    for (int island_rank = 0; island_rank < call.island_size(); ++island_rank) {
      const segment block =
          call.flow.received(me, job.rank_at(job.island, island_rank)).window(first, room);
      if (island_rank != job.island_rank) {
        call.fetch(call.output(block), island_rank, slot(island_rank, job.island_rank),
                   block.length);
      }
    }
    call.meet_island();
  }
}

/// Every block goes straight to its rank. No island could spare the network any of them.
inline void deliver_pairwise(net_context& call) {
  const island_map& job = call.job;
  const int me = call.rank();
  const bool is_labelled = call.call.irregular && call.call.count == 0;
  if (is_labelled) call.exchange({});
  for (int distance = 1; distance < job.ranks; ++distance) {
    const int to = (me + distance) % job.ranks;
    const int from = (me + job.ranks - distance) % job.ranks;
    const bool sends = job.island_of(to) != job.island && call.flow.connects(me, to);
    const bool receives = job.island_of(from) != job.island && call.flow.connects(from, me);
    if (!sends && !receives) continue;
    const segment out = sends ? call.flow.sent(me, to) : segment{};
    const segment in = receives ? call.flow.received(me, from) : segment{};
    exchange_job next{sends ? to : nobody,      call.input(out), out.length,
                      receives ? from : nobody, call.output(in), in.length};
    next.message_labels = {call.call.block_of(out.length), call.call.block_of(in.length),
                           is_labelled};
    call.exchange(next);
  }
  call.exchange({});
  call.keep_own_block(0, call.flow.longest());
  swap_within_island(call);
}

}  // namespace plenum::detail
