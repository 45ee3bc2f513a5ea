#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>

#include <algorithm>
#include <cstdint>
#include <limits>

namespace plenum::detail {

/// The offset to add to this rank's `clock` to get rank 0's. Collective.
///
/// No rank leaves an all-gather before all have entered it, which bounds the offset on both sides.
/// Ranks on one machine share a clock, so the result is 0 whenever the bounds allow that.
[[gnu::cold]] inline std::int64_t clock_offset(rendezvous& ranks, std::int64_t (*clock)()) {
  constexpr int rounds = 12;
  std::int64_t least = std::numeric_limits<std::int64_t>::min();
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
  for (std::int64_t round = 0, entered = 0; round < rounds; ++round) {
    const std::int64_t mine = clock();
    const std::int64_t theirs = ranks.all_gather(mine)[0];
    least = std::max(least, theirs - clock());
    if (round != 0) most = std::min(most, theirs - entered);
    entered = mine;
  }
  return least <= 0 && most >= 0 ? 0 : least + (most - least) / 2;
}

}  // namespace plenum::detail
