#pragma once

#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/table_job.hpp>
#include <plenum/detail/protocol/table_one_shot.hpp>
#include <plenum/detail/protocol/two_shot.hpp>

// The one-shot and two-shot kernels for collectives whose slices come from a table.

namespace plenum::detail {

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads, 1) void table_one_shot_kernel(
    const __grid_constant__ kernel_context context, const __grid_constant__ one_shot_job job,
    const Reduction reduction, const __grid_constant__ work_table items) {
  wait_for_prior_kernel();
  for_each_stripe(context, [&](const block_team& team) {
    run_stripe(team, context.island, [&](stripe<block_team>& my_stripe) {
      return run_one_shot(my_stripe, job, table_extents<const work_table&>{items}, reduction);
    });
  });
}

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads, 1) void table_two_shot_kernel(
    const __grid_constant__ kernel_context context, const __grid_constant__ table_params params,
    const Reduction reduction, const __grid_constant__ work_table items) {
  for_each_stripe(context, [&](const block_team& team) {
    table_job<const work_table&> job{
        params, {items}, copy_and_wait_for_prior_kernel(items, context.island.ranks)};
    shared_tables::copy_staging_buffers(job, context.island.ranks);
    run_stripe(team, context.island, [&](stripe<block_team>& my_stripe) {
      return (!job.has_own_counts ||
              compare_counts(my_stripe, job, sizeof(typename Reduction::element))) &&
             run_two_shot(my_stripe, job, reduction, false);
    });
  });
}

}  // namespace plenum::detail
