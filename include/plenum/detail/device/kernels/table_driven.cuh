#pragma once

#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/table_one_shot.hpp>
#include <plenum/detail/protocol/table_partition.hpp>
#include <plenum/detail/protocol/two_shot.hpp>

#include <type_traits>

// The one-shot, two-shot and single-launch kernels for collectives whose slices come from a table.

namespace plenum::detail {

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads, 1) void table_one_shot_kernel(
    const __grid_constant__ kernel_context context, const __grid_constant__ one_shot_job job,
    const Reduction reduction, const __grid_constant__ work_table items) {
  wait_for_prior_kernel();
  run_stripe(context, [&](stripe<block_team>& my_stripe) {
    return run_one_shot(my_stripe, job, table_extents<const work_table&>{items}, reduction);
  });
}

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads, 1) void table_two_shot_kernel(
    const __grid_constant__ kernel_context context, const table_params params,
    const Reduction reduction, const __grid_constant__ work_table items) {
  const table_job<const work_table&> job{
      params, {items}, copy_and_wait_for_prior_kernel(items, context.island.ranks)};
  run_stripe(context, [&](stripe<block_team>& my_stripe) {
    return run_two_shot(my_stripe, job, reduction, false);
  });
}

/// One rank's work items, within the table of all ranks.
struct work_table_row {
  const all_ranks_work_table& all_items;
  int first;

  __device__ work_item operator[](int peer) const { return all_items[first + peer]; }
};

/// A row of the grid as a team. It runs the loops, but no protocol.
struct grid_team {
  template <class Reduction, class Pointers>
  __device__ static bool reduce_copy(const Reduction& reduction, const Pointers& pointers,
                                     std::size_t count, bool /*shared*/) {
    device_reduce_copy(reduction, pointers, count, {blockIdx.x, gridDim.x});
    return true;
  }

  template <class Copies>
  __device__ static bool move(const Copies& copies, bool /*shared*/) {
    device_move(copies, blockIdx.x, gridDim.x);
    return true;
  }
};
static_assert(loop_team<grid_team>);

/// Each row of the grid does the work of one rank.
template <class Reduction>
__global__ __launch_bounds__(single_launch_threads) void table_single_launch_kernel(
    const single_launch_context context, const table_params params, const Reduction reduction,
    const __grid_constant__ all_ranks_work_table all_items) {
  if (!context.begin()) return;
  const auto row = static_cast<int>(blockIdx.y);
  const work_table_row items{all_items, row * context.ranks};
  const table_job<work_table_row> job{params, {items}, shared_tables::copy(items, context.ranks)};
  __syncthreads();
  const logged step(context.log,
                    std::is_same_v<Reduction, byte_copy> ? activity::copy : activity::reduce);
  grid_team team;
  job.work(team, reduction, {0, params.slice, 0, 1}, context.first_rank + row, context.ranks);
}

}  // namespace plenum::detail
