#pragma once

#include <plenum/core/bytes.hpp>
#include <plenum/core/config.hpp>
#include <plenum/op/device_reduce_copy.cuh>
#include <plenum/op/warp_access.cuh>

#include <cstddef>
#include <cstdint>

// `Legs` is like `Ends`, but its sources are copied and not combined, and each has a length.

namespace plenum::detail {

/// What a warp moves at a time.
inline constexpr unsigned move_vectors = 4;
inline constexpr unsigned move_tile_bytes = move_vectors * warp_threads * vector_bytes;

/// Calls `store(address)` for `at` bytes into each destination of `leg` that is not its source.
template <class Legs, class Store>
__device__ void for_each_destination(const Legs& legs, int leg, std::size_t at,
                                     const Store& store) {
  PLENUM_NO_UNROLL
  for (int next = leg; next < leg + legs.destinations(); ++next) {
    std::byte* const to = legs.destination(next);
    if (to != legs.source(leg)) store(to + at);
  }
}

/// Moves up to `Most` values of `T` for each thread of a warp. All are loaded before any is stored.
template <class T, unsigned Most, class Legs>
__device__ void move_values(const Legs& legs, int leg, std::size_t at, unsigned count) {
  constexpr bool is_vector = sizeof(T) == vector_bytes;
  const std::byte* const from = legs.source(leg) + at + warp_lane() * sizeof(T);
  T values[Most] = {};
  PLENUM_UNROLL
  for (unsigned i = 0; i < Most; ++i) {
    if (i * warp_threads + warp_lane() >= count) break;
    if constexpr (is_vector) {
      values[i] = load_vector(from + std::size_t{i} * warp_threads * sizeof(T));
    } else {
      values[i] = from[std::size_t{i} * warp_threads];
    }
  }
  for_each_destination(legs, leg, at + warp_lane() * sizeof(T), [&](std::byte* to) {
    PLENUM_UNROLL
    for (unsigned i = 0; i < Most; ++i) {
      if (i * warp_threads + warp_lane() >= count) break;
      if constexpr (is_vector) {
        store_vector(to + std::size_t{i} * warp_threads * sizeof(T), values[i]);
      } else {
        to[std::size_t{i} * warp_threads] = values[i];
      }
    }
  });
}

template <class Legs>
__device__ void move_tile(const Legs& legs, int leg, std::size_t at, unsigned bytes, bool aligned) {
  constexpr unsigned span = warp_threads * vector_bytes;
  const unsigned body = bytes & ~((aligned ? vector_bytes : span) - 1);
  if (aligned) {
    move_values<uint4, move_vectors>(legs, leg, at, body / vector_bytes);
  } else {
    PLENUM_NO_UNROLL
    for (unsigned done = 0; done < body; done += span) {
      uint4 mine[1];
      skewed_span<1>(legs.source(leg) + at + done).load(mine);
      for_each_destination(legs, leg, at + done,
                           [&](std::byte* to) { skewed_span<1>(to).store(mine); });
    }
  }
  PLENUM_NO_UNROLL
  for (unsigned done = body; done < bytes; done += move_vectors * warp_threads) {
    move_values<std::byte, move_vectors>(legs, leg, at + done, bytes - done);
  }
}

/// Copies `length(leg)` bytes of each source to `destinations()` destinations from number `leg`
/// on. The warps of `blocks` thread blocks take tiles in turn, and this is number `block` of them.
template <class Legs>
__device__ void device_move(const Legs& legs, unsigned block, unsigned blocks) {
  const unsigned block_warps = blockDim.x / warp_threads;
  const std::size_t stride = std::size_t{blocks} * block_warps * move_tile_bytes;
  std::size_t at =
      (std::size_t{block} * block_warps + threadIdx.x / warp_threads) * move_tile_bytes;
  int leg = legs.first_leg();
  PLENUM_NO_UNROLL
  for (int turn = 0; turn < legs.sources(); ++turn) {
    leg = leg + 1 == legs.sources() ? 0 : leg + 1;
    const bool stays = legs.destinations() == 1 && legs.source(leg) == legs.destination(leg);
    const std::size_t bytes = stays ? 0 : legs.length(leg);
    const bool aligned =
        (legs.destinations() == 1 || legs.congruent()) &&
        (address_of(legs.source(leg)) | address_of(legs.destination(leg))) % vector_bytes == 0;
    PLENUM_NO_UNROLL
    for (; at < bytes; at += stride) {
      move_tile(legs, leg, at, static_cast<unsigned>(lesser(move_tile_bytes, bytes - at)), aligned);
    }
    at -= round_up(bytes, move_tile_bytes);
  }
}

struct copy_shape {
  static constexpr std::size_t pack = 1;
  static constexpr unsigned pack_vectors = 1;
  static constexpr unsigned packs = move_vectors;
};

/// Copies bytes with one thread block. It leaves more registers to the loops around it than a move.
__device__ inline void device_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  using aligned = aligned_access<uint4, copy_shape>;
  using skewed = skewed_access<uint4, copy_shape>;

  const bool is_aligned = (address_of(to) | address_of(from)) % vector_bytes == 0;
  const std::size_t each = (is_aligned ? aligned::count : skewed::count) * vector_bytes;
  const std::size_t body = bytes & ~(warp_threads * each - 1);
  PLENUM_NO_UNROLL
  for (std::size_t i = (threadIdx.x - warp_lane()) * each; i < body; i += blockDim.x * each) {
    if (is_aligned) {
      aligned::store(to + i, aligned::unpack(aligned::load(from + i)));
    } else {
      skewed::store(to + i, skewed::unpack(skewed::load(from + i)));
    }
  }
  PLENUM_NO_UNROLL
  for (std::size_t i = body + threadIdx.x; i < bytes; i += blockDim.x) to[i] = from[i];
}

/// The `Legs` of one copy.
struct single_leg {
  std::byte* to;
  const std::byte* from;
  std::size_t bytes;

  __device__ static int sources() { return 1; }
  __device__ static int destinations() { return 1; }
  __device__ static int first_leg() { return 0; }
  __device__ static bool congruent() { return false; }
  __device__ const std::byte* source(int /*leg*/) const { return from; }
  __device__ std::byte* destination(int /*leg*/) const { return to; }
  __device__ std::size_t length(int /*leg*/) const { return bytes; }
};

}  // namespace plenum::detail
