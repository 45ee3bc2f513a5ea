#pragma once

#include <plenum/core/bytes.hpp>

#include <cub/thread/thread_load.cuh>
#include <cub/thread/thread_store.cuh>
#include <cub/util_ptx.cuh>

#include <cstddef>

// A warp moves a span of 32 x `Vectors` x 16 bytes; each thread holds `Vectors` in a row.

namespace plenum::detail {

inline constexpr unsigned warp_threads = 32;
inline constexpr unsigned vector_bytes = sizeof(uint4);
inline constexpr unsigned whole_warp = 0xffffffffU;

__device__ inline unsigned warp_lane() { return threadIdx.x % warp_threads; }

// Peers write this memory, so the loads must never become the non-coherent kind.
__device__ inline uint4 load_vector(const std::byte* from) {
  return cub::ThreadLoad<cub::LOAD_CG>(reinterpret_cast<const uint4*>(from));
}

__device__ inline void store_vector(std::byte* to, uint4 value) {
  cub::ThreadStore<cub::STORE_CG>(reinterpret_cast<uint4*>(to), value);
}

__device__ inline uint4 vector_of_lane(uint4 value, unsigned lane) {
  return cub::ShuffleIndex<warp_threads>(value, static_cast<int>(lane % warp_threads), whole_warp);
}

/// Bytes [`skip`, `skip` + 16) of `low` followed by `high`, for `skip` < 16.
__device__ inline uint4 splice(uint4 low, uint4 high, unsigned skip) {
  if ((skip & 8U) != 0) {
    low = {low.z, low.w, high.x, high.y};
    high = {high.z, high.w, 0, 0};
  }
  if ((skip & 4U) != 0) {
    low = {low.y, low.z, low.w, high.x};
    high.x = high.y;
  }
  const unsigned bits = 8 * (skip & 3U);
  return {__funnelshift_r(low.x, low.y, bits), __funnelshift_r(low.y, low.z, bits),
          __funnelshift_r(low.z, low.w, bits), __funnelshift_r(low.w, high.x, bits)};
}

/// A span at any address, as the aligned vectors that it covers. Its ragged head and tail add up
/// to one more, the seam, which takes the place of the first. So the vectors form a ring, every
/// thread finds its bytes in its own and its neighbour's, and no byte outside the span is touched.
template <unsigned Vectors>
class skewed_span {
 public:
  __device__ explicit skewed_span(const std::byte* start)
      : skew_(static_cast<unsigned>(address_of(start) % vector_bytes)),
        base_(const_cast<std::byte*>(start) - skew_) {}

  __device__ void load(uint4 (&mine)[Vectors]) const {
    uint4 aligned[Vectors + 1] = {};
    PLENUM_UNROLL
    for (unsigned i = 0; i < Vectors; ++i) {
      if (!is_seam(i)) aligned[i] = load_vector(vector(i));
    }
    unsigned word = static_cast<unsigned>(*seam_byte()) << (8 * (warp_lane() % 4));
    word |= __shfl_xor_sync(whole_warp, word, 1);
    word |= __shfl_xor_sync(whole_warp, word, 2);
    const uint4 seam = {__shfl_sync(whole_warp, word, 0), __shfl_sync(whole_warp, word, 4),
                        __shfl_sync(whole_warp, word, 8), __shfl_sync(whole_warp, word, 12)};
    if (is_seam(0)) aligned[0] = seam;
    aligned[Vectors] = vector_of_lane(aligned[0], warp_lane() + 1);
    PLENUM_UNROLL
    for (unsigned i = 0; i < Vectors; ++i) mine[i] = splice(aligned[i], aligned[i + 1], skew_);
  }

  __device__ void store(const uint4 (&mine)[Vectors]) const {
    uint4 before = vector_of_lane(mine[Vectors - 1], warp_lane() + warp_threads - 1);
    PLENUM_UNROLL
    for (unsigned i = 0; i < Vectors; ++i) {
      const uint4 aligned = skew_ == 0 ? mine[i] : splice(before, mine[i], vector_bytes - skew_);
      if (!is_seam(i)) store_vector(vector(i), aligned);
      if (i == 0) store_seam(vector_of_lane(aligned, 0));
      before = mine[i];
    }
  }

 private:
  __device__ static bool is_seam(unsigned i) { return i == 0 && warp_lane() == 0; }

  __device__ std::byte* vector(unsigned i) const {
    return base_ + std::size_t{warp_lane() * Vectors + i} * vector_bytes;
  }

  __device__ std::byte* seam_byte() const {
    const unsigned position = warp_lane() % vector_bytes;
    return base_ + position + (position < skew_ ? warp_threads * Vectors * vector_bytes : 0);
  }

  __device__ void store_seam(uint4 seam) const {
    if (warp_lane() < vector_bytes) {
      *seam_byte() = static_cast<std::byte>(splice(seam, seam, warp_lane()).x);
    }
  }

  unsigned skew_;
  std::byte* base_;
};

}  // namespace plenum::detail
