// What the cost model chooses for an all-reduce between hosts: schedule RANKS BYTES ROUND_BYTES
// It prints the name, the rounds, the vectors that a rank sends, and the most peers of any rank.
// Signatures that need messages of their own count as a round.

#include <plenum/detail/net/algorithms/schedule.hpp>

#include <algorithm>
#include <cstddef>
#include <iostream>
#include <set>
#include <string>

int main(int argc, char** argv) {
  using namespace plenum::detail;
  if (argc != 4) return 2;
  const int ranks = std::stoi(argv[1]);
  const schedule plan =
      cheapest_schedule(ranks, std::stoull(argv[2]), ordering::none, std::stoull(argv[3]));
  std::size_t most_peers = 0;
  bool carries_signatures = true;
  for (int rank = 0; rank < ranks; ++rank) {
    // Signatures go round in a ring, whatever the schedule.
    std::set<int> peers{(rank + 1) % ranks, (rank + ranks - 1) % ranks};
    if (ranks > 1 && plan.at(rank, 0).send.peer != (rank + 1) % ranks) carries_signatures = false;
    for (int round = 0; round < plan.rounds(); ++round) {
      const step next = plan.at(rank, round);
      peers.insert({next.send.peer, next.receive.peer});
    }
    peers.erase(nobody);
    most_peers = std::max(most_peers, peers.size());
  }
  std::cout << to_string(plan.kind()) << ' ' << plan.rounds() + (carries_signatures ? 0 : 1) << ' '
            << plan.volume() << ' ' << most_peers << '\n';
}
