#pragma once

#include <plenum/core/config.hpp>

namespace plenum::detail {

/// A value for each rank. Those of the first few travel in a kernel's parameters, where reading
/// them costs no trip to memory.
template <class T>
struct rank_table {
  static constexpr int near_ranks = 16;

  T near[near_ranks] = {};
  const T* far = nullptr;  ///< Indexed by rank as well; needed only beyond `near_ranks`.

  PLENUM_HOST_DEVICE T operator[](int rank) const {
    return rank < near_ranks ? near[rank] : far[rank];
  }

  /// The table of `values`, of which `far_copy` is a copy that the reader can reach.
  static rank_table of(const T* values, int ranks, const T* far_copy) {
    rank_table table;
    table.assign(values, ranks, far_copy);
    return table;
  }

  void assign(const T* values, int ranks, const T* far_copy) {
    for (int rank = 0; rank < ranks && rank < near_ranks; ++rank) near[rank] = values[rank];
    far = far_copy;
  }
};

}  // namespace plenum::detail
