#pragma once

#include <plenum/core/options.hpp>

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The ranks of a job by island, as one of them sees it.
struct island_map {
  std::vector<std::vector<int>> islands;   ///< In the order of their first ranks.
  std::vector<std::pair<int, int>> homes;  ///< The island and seat of each rank.
  int island = 0;
  int island_rank = 0;

  int ranks = 0;
  int smallest = 0;          ///< The size of an island.
  bool interleaved = false;  ///< Whether the ranks of some island do not stand in a row.

  island_map() = default;

  island_map(std::vector<std::vector<int>> all, int rank)
      : islands(std::move(all)), smallest(most_island_ranks) {
    for (int number = 0; const std::vector<int>& members : islands) {
      for (int place = 0; const int member : members) {
        homes.resize(std::max(homes.size(), static_cast<std::size_t>(member) + 1));
        homes[static_cast<std::size_t>(member)] = {number, place};
        interleaved = interleaved || member != ranks;
        ++ranks;
        ++place;
      }
      smallest = std::min(smallest, static_cast<int>(members.size()));
      ++number;
    }
    island = island_of(rank);
    island_rank = island_rank_of(rank);
  }

  int count() const { return static_cast<int>(islands.size()); }
  const std::vector<int>& members() const { return islands[static_cast<std::size_t>(island)]; }
  int size_of(int number) const {
    return static_cast<int>(islands[static_cast<std::size_t>(number)].size());
  }
  int island_of(int rank) const { return homes[static_cast<std::size_t>(rank)].first; }
  int island_rank_of(int rank) const { return homes[static_cast<std::size_t>(rank)].second; }
  int rank_at(int number, int place) const {
    return islands[static_cast<std::size_t>(number)][static_cast<std::size_t>(place)];
  }
};

}  // namespace plenum::detail
