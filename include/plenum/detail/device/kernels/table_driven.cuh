#pragma once

#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/table_one_shot.hpp>
#include <plenum/detail/protocol/table_partition.hpp>
#include <plenum/detail/protocol/two_shot.hpp>

#include <type_traits>

// The three kernels again, for the collectives whose slices come as a list.

namespace plenum::detail {

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads, 1) void table_one_shot_kernel(
    const __grid_constant__ kernel_context context, const __grid_constant__ one_shot_job job,
    const Reduction reduction, const __grid_constant__ work_table list) {
  wait_for_prior_kernel();
  run_stripe(context, [&](stripe<block_team>& line) {
    return run_one_shot(line, job, table_extents<const work_table&>{list}, reduction);
  });
}

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads, 1) void table_two_shot_kernel(
    const __grid_constant__ kernel_context context, const table_params shape,
    const Reduction reduction, const __grid_constant__ work_table list) {
  const table_job<const work_table&> job{
      shape, {list}, copy_and_wait_for_prior_kernel(list, context.island.ranks)};
  run_stripe(context,
             [&](stripe<block_team>& line) { return run_two_shot(line, job, reduction, false); });
}

/// One rank's list among several.
struct work_table_row {
  const all_ranks_work_table& lists;
  int first;

  __device__ work_item operator[](int peer) const { return lists[first + peer]; }
};

/// A row of blocks as a team, which has only loops.
struct grid_team {
  template <class Reduction, class Pointers>
  __device__ static bool reduce_copy(const Reduction& reduction, const Pointers& ends,
                                     std::size_t count, bool /*shared*/) {
    device_reduce_copy(reduction, ends, count, {blockIdx.x, gridDim.x});
    return true;
  }

  template <class Copies>
  __device__ static bool move(const Copies& copies, bool /*shared*/) {
    device_move(copies, blockIdx.x, gridDim.x);
    return true;
  }
};

/// Each row of the grid does the work of one rank.
template <class Reduction>
__global__ __launch_bounds__(single_launch_threads) void table_single_launch_kernel(
    const single_launch_context context, const table_params shape, const Reduction reduction,
    const __grid_constant__ all_ranks_work_table lists) {
  if (!context.begin()) return;
  const auto row = static_cast<int>(blockIdx.y);
  const work_table_row list{lists, row * context.ranks};
  const table_job<work_table_row> job{shape, {list}, shared_tables::copy(list, context.ranks)};
  __syncthreads();
  const logged step(context.log,
                    std::is_same_v<Reduction, byte_copy> ? activity::copy : activity::reduce);
  grid_team team;
  job.work(team, reduction, {0, shape.slice, 0, 1}, context.first_rank + row, context.ranks);
}

}  // namespace plenum::detail
