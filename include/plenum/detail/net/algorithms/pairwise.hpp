#pragma once

#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/net/algorithms/context.hpp>

#include <cstddef>

namespace plenum::detail {

/// The ranks of an island exchange their blocks through their scratch buffers.
inline void swap_within_island(net_context& call) {
  const island_map& islands = call.islands;
  const int me = call.rank();
  if (call.island_size() == 1 || (call.extents.pattern().has_root() &&
                                  islands.island_of(call.extents.root()) != islands.island)) {
    return;
  }
  const std::size_t room = call.scratch.room_for(static_cast<std::size_t>(call.island_size()));
  const auto slot = [&](int owner, int reader) {
    return call.scratch.of(owner) + static_cast<std::size_t>(reader) * room;
  };
  for (std::size_t first = 0; first < call.extents.longest(); first += room) {
    for (int peer = 0; peer < call.island_size(); ++peer) {
      const segment block =
          call.extents.sent(me, islands.rank_at(islands.island, peer)).window(first, room);
      if (peer != call.island_rank()) {
        call.executor.copy(slot(call.island_rank(), peer), call.input(block), block.length);
      }
    }
    call.island_barrier();
    for (int peer = 0; peer < call.island_size(); ++peer) {
      const segment block =
          call.extents.received(me, islands.rank_at(islands.island, peer)).window(first, room);
      if (peer != call.island_rank()) {
        call.fetch(call.output(block), peer, slot(peer, call.island_rank()), block.length);
      }
    }
    call.island_barrier();
  }
}

/// Sends every block straight to its receiver. This suits collectives in which each block has one
/// receiver, where going through the island would save no network traffic.
inline void deliver_pairwise(net_context& call) {
  const island_map& islands = call.islands;
  const int me = call.rank();
  const bool compares_blocks = call.signature.irregular && call.signature.count == 0;
  if (compares_blocks) {
    call.exchange({});
    if (call.executor.delivers_blocks(call)) return;
  }
  for (int distance = 1; distance < islands.ranks; ++distance) {
    const int to = (me + distance) % islands.ranks;
    const int from = (me + islands.ranks - distance) % islands.ranks;
    const bool sends = islands.island_of(to) != islands.island && call.extents.connects(me, to);
    const bool receives =
        islands.island_of(from) != islands.island && call.extents.connects(from, me);
    if (!sends && !receives) continue;
    const segment out = sends ? call.extents.sent(me, to) : segment{};
    const segment in = receives ? call.extents.received(me, from) : segment{};
    exchange_job next{sends ? to : nobody,      call.input(out), out.length,
                      receives ? from : nobody, call.output(in), in.length};
    next.compares_lengths = compares_blocks;
    call.exchange(next);
  }
  call.exchange({});
  call.keep_own_block(0, call.extents.longest());
  swap_within_island(call);
}

}  // namespace plenum::detail
