#pragma once

#include <plenum/detail/device/kernels/limits.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <span>

namespace plenum::detail {

/// The grid of a launch of messages.
struct message_grid {
  unsigned blocks = 0;
  unsigned threads = 0;
  unsigned team_threads = 0;
};

/// Replaces the teams that each queue could keep busy by those that it gets, which are at least
/// one. All queues must run at once, so the grid exceeds `most_blocks` if they would not fit
/// otherwise.
inline message_grid share_teams(std::span<unsigned> teams, unsigned most_blocks) {
  constexpr unsigned usual_threads = 256;
  constexpr unsigned least_threads = most_message_threads / 16;  // a block has 16 barriers
  const std::size_t queues = teams.size();
  const unsigned team_threads =
      queues > std::size_t{most_blocks} * (most_message_threads / usual_threads) ? least_threads
                                                                                 : usual_threads;
  const unsigned block_teams = most_message_threads / team_threads;

  // The greatest limit on a queue's teams under which all fit. Sharing in proportion would starve a
  // send beside a receive, which wants a team for every part that it might read in place.
  const std::size_t room = std::size_t{most_blocks} * block_teams;
  const auto total_under = [&](unsigned limit) {
    std::size_t total = 0;
    for (const unsigned each : teams) total += std::min(each, limit);
    return total;
  };
  unsigned limit = 1;
  for (unsigned step = std::bit_floor(std::ranges::max(teams)); step != 0; step /= 2) {
    if (total_under(limit + step) <= room) limit += step;
  }
  const std::size_t all = total_under(limit);
  for (unsigned& each : teams) each = std::min(each, limit);
  const std::size_t blocks = std::max(lesser(all, most_blocks), ceil_div(all, block_teams));
  return {static_cast<unsigned>(blocks),
          static_cast<unsigned>(ceil_div(all, blocks)) * team_threads, team_threads};
}

}  // namespace plenum::detail
