#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/device/kernels/vector_io.cuh>

#include <cstddef>

namespace plenum::detail {

/// Deals tiles of work to `blocks` thread blocks of whole warps, of which this is number `block`.
/// A block gets a hand at a time: a tile for each of its warps.
struct tile_scheduler {
  unsigned block = 0;
  unsigned blocks = 1;

  /// Without this counter the blocks take turns. With it the next hand goes to the first that asks,
  /// which keeps them close together in memory. It is 0 before and after, and serves one deal a
  /// kernel.
  unsigned* tickets = nullptr;

  __device__ std::size_t warps() const { return std::size_t{blocks} * (blockDim.x / warp_threads); }

  /// Calls `visit(tile)` for this warp's share of so many tiles.
  template <class Visit>
  __device__ void deal(std::size_t tiles, const Visit& visit) const {
    const unsigned hand_tiles = blockDim.x / warp_threads;
    const bool draws = tickets != nullptr && tiles > warps();
    // Each hand draws one ticket, so the last of them wraps the counter round.
    const unsigned last_ticket = draws ? static_cast<unsigned>((tiles - 1) / hand_tiles) : 0;
    unsigned turn = 0;
    PLENUM_NO_UNROLL
    for (std::size_t hand = block; hand * hand_tiles < tiles;) {
      const unsigned ticket = draws && threadIdx.x == 0 ? atomicInc(tickets, last_ticket) : 0;
      const std::size_t tile = hand * hand_tiles + threadIdx.x / warp_threads;
      if (tile < tiles) visit(tile);
      hand = blocks + (draws ? from_first_thread(ticket, turn++) : hand);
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
