#include "support/catch.hpp"

#include <plenum/detail/bootstrap/local_rendezvous.hpp>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <vector>

using plenum::detail::local_rendezvous;
using plenum::detail::rendezvous;

TEST_CASE("every round gathers that round's values, in rank order") {
  std::atomic<int> right = 0;
  local_rendezvous::run(3, [&](rendezvous& ranks) {
    for (int round = 0; round < 500; ++round) {
      const bool gathered = std::ranges::equal(ranks.all_gather(round + ranks.rank()),
                                               std::vector{round, round + 1, round + 2});
      const bool agreed = ranks.all_agree(round % 4 != ranks.rank());
      right += gathered && agreed == (round % 4 == 3) ? 1 : 0;
    }
  });
  CHECK(right == 1500);
}

TEST_CASE("a rank that fails while joining releases the others, and its exception is thrown") {
  const auto join = [](rendezvous& ranks) {
    ranks.barrier();
    if (ranks.rank() == 1) throw std::length_error("no room");
    ranks.barrier();
  };
  CHECK_THROWS_AS(local_rendezvous::run(4, join), std::length_error);
}
