#pragma once

#include <plenum/core/options.hpp>

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Which ranks form each island (see island.hpp), and where this rank is.
struct island_map {
  std::vector<std::vector<int>> islands;  ///< In the order of their first ranks.
  int island = 0;                         ///< The number of this rank's island.
  int island_rank = 0;

  int ranks = 0;
  int smallest = 0;          ///< The size of the smallest island.
  bool interleaved = false;  ///< Whether some island's ranks are not consecutive.

  island_map() = default;

  island_map(std::vector<std::vector<int>> all, int rank)
      : islands(std::move(all)), smallest(most_island_ranks) {
    for (int number = 0; const std::vector<int>& members : islands) {
      for (int index = 0; const int member : members) {
        positions_.resize(std::max(positions_.size(), static_cast<std::size_t>(member) + 1));
        positions_[static_cast<std::size_t>(member)] = {number, index};
        interleaved = interleaved || member != ranks;
        ++ranks;
        ++index;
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
  int island_of(int rank) const { return positions_[static_cast<std::size_t>(rank)].first; }
  int island_rank_of(int rank) const { return positions_[static_cast<std::size_t>(rank)].second; }
  int rank_at(int number, int index) const {
    return islands[static_cast<std::size_t>(number)][static_cast<std::size_t>(index)];
  }

 private:
  std::vector<std::pair<int, int>> positions_;  ///< The island and island rank of each rank.
};

}  // namespace plenum::detail
