#pragma once

#include <plenum/algorithm/block_team.cuh>
#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/kernels.cuh>
#include <plenum/algorithm/listed_packets.hpp>
#include <plenum/algorithm/listed_slices.hpp>
#include <plenum/algorithm/rank_table.cuh>

#include <type_traits>

// The three kernels again, for the collectives whose slices come as a list.

namespace plenum::detail {

template <class Reduction>
__global__ __launch_bounds__(most_lane_threads, 1) void listed_packet_kernel(
    const __grid_constant__ kernel_context context, const __grid_constant__ packet_job job,
    const Reduction reduction, const __grid_constant__ list_table list) {
  await_predecessor();
  run_lane(context, [&](lane<block_team>& line) {
    return run_by_packets(line, job, listed_routes<const list_table&>{list}, reduction);
  });
}

template <class Reduction>
__global__ __launch_bounds__(most_lane_threads, 1) void listed_direct_kernel(
    const __grid_constant__ kernel_context context, const list_shape shape,
    const Reduction reduction, const __grid_constant__ list_table list) {
  const listed_job<const list_table&> job{
      shape, {list}, copy_and_await_predecessor(list, context.island.ranks)};
  run_lane(context,
           [&](lane<block_team>& line) { return run_direct(line, job, reduction, false); });
}

/// One rank's list among several.
struct crew_row {
  const crew_table& lists;
  int first;

  __device__ listing operator[](int peer) const { return lists[first + peer]; }
};

/// A row of blocks as a team, which has only loops.
struct grid_team {
  template <class Reduction, class Ends>
  __device__ static bool reduce_copy(const Reduction& reduction, const Ends& ends,
                                     std::size_t count, bool /*shared*/) {
    device_reduce_copy(reduction, ends, count, {blockIdx.x, gridDim.x});
    return true;
  }

  template <class Legs>
  __device__ static bool move(const Legs& legs, bool /*shared*/) {
    device_move(legs, blockIdx.x, gridDim.x);
    return true;
  }
};

/// Each row of the grid does the work of one rank.
template <class Reduction>
__global__ __launch_bounds__(fused_threads) void listed_fused_kernel(
    const fused_context context, const list_shape shape, const Reduction reduction,
    const __grid_constant__ crew_table lists) {
  if (!context.begin()) return;
  const auto row = static_cast<int>(blockIdx.y);
  const crew_row list{lists, row * context.ranks};
  const listed_job<crew_row> job{shape, {list}, shared_tables::copy(list, context.ranks)};
  __syncthreads();
  const logged step(context.log,
                    std::is_same_v<Reduction, byte_copy> ? activity::copy : activity::reduce);
  grid_team team;
  job.work(team, reduction, {0, shape.slice, 0, 1}, context.first_rank + row, context.ranks);
}

template <class Reduction>
kernel_set listed_kernels() {
  return {reinterpret_cast<const void*>(&listed_packet_kernel<kernel_set::by_packets<Reduction>>),
          reinterpret_cast<const void*>(&listed_direct_kernel<Reduction>),
          reinterpret_cast<const void*>(&listed_fused_kernel<Reduction>),
          kernel_set::tile_of<Reduction>()};
}

}  // namespace plenum::detail
