#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/device/kernels/vector_io.cuh>

#include <cstddef>

namespace plenum::detail {

/// Distributes tiles of work over `blocks` thread blocks of whole warps, of which this is number
/// `block`. A block takes one chunk at a time, which has a tile for each of its warps.
struct tile_scheduler {
  unsigned block = 0;
  unsigned blocks = 1;

  /// If this is null, the blocks take chunks round robin. Otherwise the next chunk goes to the
  /// first block that asks, which keeps the blocks close together in memory. The counter is 0
  /// before and after, and a kernel may use it only once.
  unsigned* work_counter = nullptr;

  __device__ std::size_t warps() const { return std::size_t{blocks} * (blockDim.x / warp_threads); }

  /// Calls `visit(tile)` for this warp's share of `tiles` tiles.
  template <class Visit>
  __device__ void for_each_tile(std::size_t tiles, const Visit& visit) const {
    const unsigned block_tiles = blockDim.x / warp_threads;
    const bool is_dynamic = work_counter != nullptr && tiles > warps();
    // Each chunk increments the counter once, so the last increment wraps it to 0.
    const unsigned last_count = is_dynamic ? static_cast<unsigned>((tiles - 1) / block_tiles) : 0;
    unsigned turn = 0;
    PLENUM_NO_UNROLL
    for (std::size_t chunk = block; chunk * block_tiles < tiles;) {
      const unsigned count =
          is_dynamic && threadIdx.x == 0 ? atomicInc(work_counter, last_count) : 0;
      const std::size_t tile = chunk * block_tiles + threadIdx.x / warp_threads;
      if (tile < tiles) visit(tile);
      chunk = blocks + (is_dynamic ? from_first_thread(count, turn++) : chunk);
    }
  }

 private:
  __device__ static unsigned from_first_thread(unsigned value, unsigned turn) {
    __shared__ unsigned slots[2];
    if (threadIdx.x == 0) slots[turn % 2] = value;
    __syncthreads();
    return slots[turn % 2];
  }
};

}  // namespace plenum::detail
