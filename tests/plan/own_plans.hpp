#pragma once

// Plans for any number of ranks, which together cover every path of the interpreter.

#include <plenum/plan/builder.hpp>

#include <cstddef>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace own_plans {

using builder = plenum::plan_builder;
using block = builder::block;
using chunks = builder::chunks;

inline std::vector<int> all_of(int ranks) {
  std::vector<int> all(static_cast<std::size_t>(ranks));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

/// One block on each rank, and a link between each pair of ranks.
struct clique {
  clique(builder& owner, int count, builder::over way = builder::over::memory) : ranks(count) {
    for (int rank = 0; rank < ranks; ++rank) {
      blocks.push_back(owner.add_block(rank));
      for (int peer = 0; peer < rank; ++peer) {
        links[{rank, peer}] = links[{peer, rank}] = owner.add_link(rank, peer, way);
      }
    }
  }

  block& operator[](int rank) { return blocks[static_cast<std::size_t>(rank)]; }

  std::vector<int> peers_of(int rank) const {
    std::vector<int> peers = all_of(ranks);
    std::erase(peers, rank);
    return peers;
  }

  void barrier() {
    for (const auto& [ends, link] : links) (*this)[ends.first].signal(link);
    for (const auto& [ends, link] : links) (*this)[ends.first].wait(link);
  }

  int ranks;
  std::vector<block> blocks;
  std::map<std::pair<int, int>, builder::link> links;
};

/// Two-shot: each rank reduces one chunk from all ranks and stores it to all, using three blocks.
inline plenum::plan direct_all_reduce(int ranks, builder::operation fold) {
  builder made({.name = "direct",
                .ranks = ranks,
                .input_chunks = ranks,
                .output_chunks = ranks,
                .in_place = true});
  clique first(made, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    std::vector<chunks> all{builder::input(rank, rank)};
    for (const int peer : first.peers_of(rank)) all.push_back(builder::input(peer, rank));
    for (int share = 0; share < 3; ++share) {
      (share == 0 ? first[rank] : made.add_block(rank))
          .share(share, 3)
          .reduce(all, all, fold)
          .barrier(7, 3);
    }
  }
  first.barrier();
  return made.build();
}

inline plenum::plan packet_all_reduce(int ranks, builder::operation fold) {
  builder made({.name = "packets",
                .ranks = ranks,
                .input_chunks = ranks,
                .output_chunks = ranks,
                .double_scratch = true});
  clique senders(made, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    std::vector<chunks> from{builder::input(rank, rank)};
    std::vector<chunks> to{builder::output(rank, rank)};
    for (const int peer : senders.peers_of(rank)) {
      senders[rank].copy(builder::input(rank, peer), builder::packets(peer, rank));
      from.push_back(builder::packets(rank, peer));
      to.push_back(builder::packets(peer, ranks + rank));
    }
    made.add_block(rank).reduce(from, to, fold);
    for (const int peer : senders.peers_of(rank)) {
      senders[rank].copy(builder::packets(rank, ranks + peer), builder::output(rank, peer));
    }
  }
  return made.build();
}

inline plenum::plan switch_all_reduce(int ranks) {
  builder made({.name = "switch",
                .ranks = ranks,
                .input_chunks = ranks,
                .output_chunks = ranks,
                .in_place = true});
  clique all(made, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const chunks everywhere = builder::input(rank, rank).on(all_of(ranks));
    all[rank].reduce({everywhere}, {everywhere});
  }
  all.barrier();
  return made.build();
}

/// Its gets use different offsets at the source and at the destination.
inline plenum::plan pulling_all_to_all(int ranks) {
  builder made({"pull", "alltoall", ranks, 2 * ranks, 2 * ranks});
  clique all(made, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (int peer = 0; peer < ranks; ++peer) {
      all[rank].copy(builder::input(peer, 2 * rank, 2), builder::output(rank, 2 * peer, 2));
    }
  }
  all.barrier();
  return made.build();
}

/// Never flushes its puts, and overwrites its input. The caller must notice neither.
inline plenum::plan port_reduce_scatter(int ranks) {
  builder made({"ports", "reducescatter", ranks, ranks, 1});
  clique all(made, ranks, builder::over::port);
  for (const auto& [ends, link] : all.links) {
    const auto [rank, peer] = ends;
    all[rank].put(link, builder::input(rank, peer), builder::scratch(peer, rank));
  }
  all.barrier();
  for (int rank = 0; rank < ranks; ++rank) {
    std::vector<chunks> terms{builder::input(rank, rank)};
    for (const int peer : all.peers_of(rank)) terms.push_back(builder::scratch(rank, peer));
    all[rank].reduce(terms, {terms.front()}).copy(terms.front(), builder::output(rank, 0));
  }
  return made.build();
}

inline plenum::plan port_packet_all_gather(int ranks) {
  builder made({"packets by port", "allgather", ranks, 1, ranks, true});
  clique all(made, ranks, builder::over::port);
  for (int rank = 0; rank < ranks; ++rank) {
    all[rank].copy(builder::input(rank, 0), builder::packets(rank, rank));
    for (const int peer : all.peers_of(rank)) {
      all[rank].put(all.links[{rank, peer}], builder::packets(rank, rank),
                    builder::packets(peer, rank));
      made.add_block(rank).copy(builder::packets(rank, peer), builder::output(rank, peer));
    }
  }
  return made.build();
}

/// On each rank, a producer block passes data to a sender block through a 4 KiB ring in the scratch
/// pool. Without flow control, the producer can overwrite data that has not been sent yet.
inline plenum::plan pooled_send_recv(int ranks, bool has_flow_control = true) {
  constexpr std::size_t window = 1024;
  builder made({.name = "pool", .collective = "sendrecv", .ranks = ranks, .reuse_resources = true});
  clique senders(made, ranks, builder::over::port);
  for (int rank = 0; rank < ranks; ++rank) {
    const int next = (rank + 1) % ranks;
    const builder::link link = senders.links[{rank, next}];
    const builder::semaphore room = made.add_semaphore(rank, 4);
    const builder::semaphore filled = made.add_semaphore(rank);
    const chunks ring = builder::scratch(rank, 16'383);
    made.add_block(rank).pipeline(window, 1, [&](block& each) {
      if (has_flow_control) each.acquire(room);
      each.copy(builder::input(rank, 0), ring).release(filled);
    });
    senders[rank].pipeline(window, 1, [&](block& each) {
      each.acquire(filled).put(link, ring, builder::output(next, 0)).flush(link);
      if (has_flow_control) each.release(room);
    });
  }
  senders.barrier();
  return made.build();
}

inline plenum::plan switch_broadcast(int ranks) {
  builder made({.name = "multicast", .collective = "broadcast", .ranks = ranks});
  made.add_block(0)
      .copy(builder::input(0, 0), builder::packets(0, 0))
      .copy(builder::packets(0, 0), builder::packets(0, 1).on(all_of(ranks)));
  for (int rank = 0; rank < ranks; ++rank) {
    made.add_block(rank).copy(builder::packets(rank, 1), builder::output(rank, 0));
  }
  return made.build();
}

inline std::vector<plenum::plan> over_ports(int ranks) {
  return {port_reduce_scatter(ranks), port_packet_all_gather(ranks), pooled_send_recv(ranks)};
}

inline std::vector<plenum::plan> over_memory(int ranks) {
  return {direct_all_reduce(ranks, plenum::sum), packet_all_reduce(ranks, plenum::sum),
          switch_all_reduce(ranks), pulling_all_to_all(ranks), switch_broadcast(ranks)};
}

}  // namespace own_plans
