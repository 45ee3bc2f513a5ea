#pragma once

#include <plenum/algorithm/direct.hpp>

#include <algorithm>
#include <cstddef>

namespace plenum::detail {

/// The ranks' buffers on their way to a kernel. Those of the first few travel in its parameters,
/// where reading them costs no trip to memory.
struct rank_table {
  static constexpr int near_ranks = 16;

  rank_buffers near[near_ranks] = {};
  const rank_buffers* far = nullptr;  ///< Indexed by rank as well.

  void assign(const rank_buffers* buffers, int ranks) {
    std::copy_n(buffers, std::min(ranks, near_ranks), near);
  }

  __device__ rank_buffers operator[](int rank) const {
    return rank < near_ranks ? near[rank] : far[rank];
  }
};

/// Writes a few far entries. A copy from the host would not replay in a graph.
template <class Table>
__global__ void fill_table_kernel(rank_buffers* to, const __grid_constant__ Table part) {
  to[threadIdx.x] = part.near[threadIdx.x];
}

/// A block's copy of what it needs of every rank, in dynamic shared memory. The loops over ranks
/// then find each address in one short read, without a branch.
struct shared_tables {
  static constexpr std::size_t bytes(int ranks) {
    return static_cast<std::size_t>(ranks) * (sizeof(rank_buffers) + sizeof(packet*));
  }

  /// The copies are complete after the block's next barrier.
  __device__ static const rank_buffers* copy(const rank_table& buffers, int ranks) {
    return fill(start(), buffers, ranks);
  }
  __device__ static packet* const* copy(packet* const* inboxes, int ranks) {
    return fill(reinterpret_cast<packet**>(start() + ranks), inboxes, ranks);
  }

 private:
  __device__ static rank_buffers* start() {
    extern __shared__ uint4 plenum_shared_tables[];
    return reinterpret_cast<rank_buffers*>(plenum_shared_tables);
  }

  template <class T, class From>
  __device__ static T* fill(T* to, const From& from, int ranks) {
    const int threads = static_cast<int>(blockDim.x);
    PLENUM_NO_UNROLL
    for (int rank = threads - 1 - static_cast<int>(threadIdx.x); rank < ranks; rank += threads) {
      to[rank] = from[rank];
    }
    return to;
  }
};

}  // namespace plenum::detail
