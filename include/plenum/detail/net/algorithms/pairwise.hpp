#pragma once

#include <plenum/detail/call/device_counts.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/net/algorithms/context.hpp>

#include <cstddef>
#include <numeric>
#include <span>

namespace plenum::detail {

/// The ranks of an island read their blocks from each other's inputs, or scratch buffers.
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
  // Where an offered input has the block for this rank.
  const std::size_t own_block = call.extents.pattern().splits_input
                                    ? static_cast<std::size_t>(me) * call.extents.longest()
                                    : 0;
  if (call.extents.longest() != 0) call.offer_input();
  for (std::size_t first = 0; first < call.extents.longest(); first += room) {
    for (int peer = 0; peer < call.island_size(); ++peer) {
      const segment block =
          call.extents.sent(me, islands.rank_at(islands.island, peer)).window(first, room);
      if (peer != call.island_rank()) call.publish(slot(call.island_rank(), peer), block);
    }
    call.island_barrier();
    for (int peer = 0; peer < call.island_size(); ++peer) {
      const segment block =
          call.extents.received(me, islands.rank_at(islands.island, peer)).window(first, room);
      if (peer != call.island_rank()) {
        call.fetch(call.output(block), peer, slot(peer, call.island_rank()),
                   {own_block + first, block.length});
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

/// Sends the lengths of the blocks for other islands, and then the blocks. It reads the lengths as
/// they arrive, so its executor must be the host's.
inline void deliver_counted(net_context& call) {
  const auto& counts = *static_cast<const device_counts*>(call.reduction);
  const auto ranks = static_cast<std::size_t>(call.islands.ranks);
  const auto me = static_cast<std::size_t>(call.rank());
  const std::span sent(static_cast<const std::size_t*>(counts.sent), ranks);
  const std::span received(static_cast<std::size_t*>(counts.received), ranks);
  const auto exchange = [&](std::size_t to, std::span<const std::byte> out, std::size_t from,
                            std::span<std::byte> in) {
    const auto if_far = [&](std::size_t peer) {
      const auto rank = static_cast<int>(peer);
      return call.islands.island_of(rank) != call.islands.island ? rank : nobody;
    };
    call.exchange({if_far(to), out.data(), out.size(), if_far(from), in.data(), in.size()});
  };
  const auto total = [](std::span<const std::size_t> lengths) {
    return std::reduce(lengths.begin(), lengths.end());
  };

  for (std::size_t distance = 1; distance < ranks; ++distance) {
    const std::size_t to = (me + distance) % ranks;
    const std::size_t from = (me + ranks - distance) % ranks;
    exchange(to, raw_bytes(&sent[to]), from, raw_bytes(&received[from]));
    received[from] = lesser(received[from], counts.output_bytes + 1);
  }
  if (total(sent) > counts.input_bytes || total(received) > counts.output_bytes) {
    throw error(errc::invalid_usage, concat("the blocks of rank ", me, " exceed its buffers"));
  }
  std::size_t sent_at = total(sent.first(me));
  std::size_t received_at = total(received.first(me));
  for (std::size_t distance = 1; distance < ranks; ++distance) {
    const std::size_t to = (me + distance) % ranks;
    const std::size_t from = (me + ranks - distance) % ranks;
    sent_at = to == 0 ? 0 : sent_at + sent[to - 1];
    received_at = (from + 1 == ranks ? total(received) : received_at) - received[from];
    exchange(to, {call.buffers.input + sent_at, sent[to]}, from,
             {call.buffers.output + received_at, received[from]});
  }
}

}  // namespace plenum::detail
