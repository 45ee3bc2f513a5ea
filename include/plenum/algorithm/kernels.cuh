#pragma once

#include <plenum/algorithm/block_team.cuh>
#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/lane.hpp>
#include <plenum/algorithm/packets.hpp>
#include <plenum/op/device_reduce_copy.cuh>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

// Waiting kernels must all be resident at once. These bounds let the host count on two blocks a
// multiprocessor, whatever a functor needs.
inline constexpr unsigned most_lane_threads = 512;
inline constexpr unsigned lanes_per_multiprocessor = 2;
inline constexpr unsigned fused_threads = 128;

template <class Reduction>
__global__ __launch_bounds__(most_lane_threads, lanes_per_multiprocessor) void packet_kernel(
    const __grid_constant__ kernel_context context, const __grid_constant__ packet_job job,
    const Reduction reduction) {
  block_team team(context);
  const auto read_ahead = first_packet_unit<Reduction>(team, job);
  std::uint32_t step = 0;
  const bool claimed = team.claim(step);
  lane line(team, context.island, step);
  const bool ok = claimed && all_reduce_by_packets(line, flag_greeting<block_team>{line}, job,
                                                   reduction, read_ahead);
  team.release(ok, line.step());
}

template <class Reduction>
__global__ __launch_bounds__(most_lane_threads, lanes_per_multiprocessor) void direct_kernel(
    const __grid_constant__ kernel_context context, const __grid_constant__ direct_job job,
    const Reduction reduction) {
  block_team team(context);
  std::uint32_t step = 0;
  const bool claimed = team.claim(step);
  lane line(team, context.island, step);
  const bool ok = claimed && all_reduce_direct(line, job, reduction, false);
  team.release(ok, line.step());
}

/// The work of all ranks in one launch. Streams order it, so it waits for nothing.
template <class Reduction>
__global__ __launch_bounds__(fused_threads) void fused_kernel(const int ranks,
                                                              const
                                                              __grid_constant__ direct_job job,
                                                              const Reduction reduction) {
  device_reduce_copy(reduction, slice_ends{job, ranks, nobody, 0, 0}, job.count, blockIdx.x,
                     gridDim.x);
}

/// Writes the entries of a rank table that do not fit a kernel's parameters, a few at a time. A
/// copy from the host would not replay in a graph.
template <class T>
__global__ void fill_table_kernel(T* to, const __grid_constant__ rank_table<T> part) {
  to[threadIdx.x] = part.near[threadIdx.x];
}

/// The kernels of one reduction, for code that does not know its type.
struct kernel_set {
  const void* packets = nullptr;
  const void* direct = nullptr;
  const void* fused = nullptr;
  std::size_t tile_bytes = 0;  ///< What a warp moves at a time.

  template <class Reduction>
  static kernel_set of() {
    using shape = tile_shape<Reduction>;
    kernel_set set;
    if constexpr (unit_shape::of(shape::element_bytes).fits()) {
      set.packets = reinterpret_cast<const void*>(&packet_kernel<Reduction>);
    }
    set.direct = reinterpret_cast<const void*>(&direct_kernel<Reduction>);
    set.fused = reinterpret_cast<const void*>(&fused_kernel<Reduction>);
    set.tile_bytes = (shape::vectorised ? shape::tile : warp_threads) * shape::element_bytes;
    return set;
  }
};

}  // namespace plenum::detail
