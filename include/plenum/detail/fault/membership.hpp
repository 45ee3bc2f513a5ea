#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/rank_set.hpp>

#include <vector>

namespace plenum::detail {

/// The ranks that `shrink(without)` is meant to keep. They do not wait for any other rank.
inline rank_set survivors_of(const std::vector<int>& without, int rank, int ranks) {
  rank_set excluded;
  for (const int other : without) {
    if (other < 0 || other >= ranks || other == rank) {
      throw_invalid_argument("rank ", rank, " cannot shrink without rank ", other,
                             "; name others, from 0 to ", ranks - 1);
    }
    excluded.add(other);
  }
  return rank_set::all(ranks) - excluded;
}

/// What `shrink` throws on a rank that the others have stopped waiting for.
inline error left_out_error(int rank) {
  return {errc::timeout,
          concat("rank ", rank,
                 " was silent or did not call shrink() within the timeout, and the others have "
                 "gone on without it"),
          {rank}};
}

/// What `shrink` throws on the ranks of a `side` that has no majority of the `voters`.
inline error minority_error(const rank_set& side, const rank_set& voters) {
  const std::vector<int> missing = (voters - side).list();
  return {errc::unreachable,
          concat("shrink() has reached only ", (side & voters).count(), " of the ", voters.count(),
                 " ranks that may be alive, and needs more than half, or half with the lowest: ",
                 name_ranks(missing),
                 " may be going on elsewhere; if you know otherwise, pass that list to shrink"),
          missing};
}

}  // namespace plenum::detail
