#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/hooks.hpp>

#include <cstddef>

// Kernels that run before or after a collective, and touch only their own rank's memory.

namespace plenum::detail {

inline constexpr unsigned local_threads = 256;

/// The elements that a thread loads before it stores any.
inline constexpr unsigned map_depth = 4;

template <class Map>
__global__ __launch_bounds__(local_threads) void map_kernel(const Map map, const map_job job) {
  using from = typename Map::from;
  constexpr std::size_t tile = std::size_t{local_threads} * map_depth;
  const std::size_t end = job.first + job.count;
  for (std::size_t at = job.first + blockIdx.x * tile + threadIdx.x; at < end;
       at += gridDim.x * tile) {
    raw_array<typename Map::to, map_depth> results;
    PLENUM_UNROLL
    for (std::size_t i = 0; i < map_depth; ++i) {
      const std::size_t index = at + i * local_threads;
      if (index >= end) break;
      const auto value = Map::unpack(read_element<from>(job.from + index * sizeof(from)));
      results.set(i, Map::pack(device_apply(map.function, value, index)));
    }
    PLENUM_UNROLL
    for (std::size_t i = 0; i < map_depth; ++i) {
      const std::size_t index = at + i * local_threads;
      if (index < end) write_element(job.to + index * sizeof(typename Map::to), results.get(i));
    }
  }
}

/// The short copies that pack or unpack the calls of a fused group.
struct copy_list {
  struct {
    const std::byte* from;
    std::byte* to;
    std::size_t bytes;
  } copies[most_fused_calls];
};

/// Each row of the grid makes one copy.
template <class List>
__global__ __launch_bounds__(local_threads) void copy_list_kernel(const
                                                                  __grid_constant__ List list) {
  const auto [from, to, bytes] = list.copies[blockIdx.y];
  wait_for_prior_kernel();
  allow_next_kernel();
  device_move(single_copy{to, from, bytes}, blockIdx.x, gridDim.x);
}

}  // namespace plenum::detail
