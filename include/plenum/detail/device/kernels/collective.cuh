#pragma once

#include <plenum/detail/call/row_pass.hpp>
#include <plenum/detail/device/kernels/block.cuh>
#include <plenum/detail/device/kernels/grid.cuh>
#include <plenum/detail/device/kernels/limits.hpp>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/ring.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>

#include <cstdint>

namespace plenum::detail {

/// Copies a table to shared memory, and waits for the prior kernel. Inline entries are kernel
/// parameters and can be copied before that wait. Overflow entries may be the prior kernel's
/// output.
template <class Table>
__device__ rank_buffers* copy_and_wait_for_prior_kernel(const Table& entries, int ranks) {
  if (ranks > Table::inline_entries) wait_for_prior_kernel();
  rank_buffers* const copy = shared_tables::copy(entries, ranks);
  wait_for_prior_kernel();
  return copy;
}

/// Calls `visit(team)` for each stripe of this block, which is one unless the GPU is crowded.
template <class Visit>
__device__ void for_each_stripe(const kernel_context& context, const Visit& visit) {
  PLENUM_NO_UNROLL
  for (unsigned number = blockIdx.x;;) {
    visit(block_team(context, number));
    number += gridDim.x;
    if (number >= context.stripes) return;
    block_team::sync();
  }
}

/// Claims the team's stripe, runs `protocol(stripe)`, and saves the step for the next kernel.
template <class Protocol>
__device__ void run_stripe(block_team team, island_view island, const Protocol& protocol) {
  island.ll_buffers = shared_tables::copy(island.ll_buffers, island.ranks);
  const block_team::claimed last = team.claim();
  stripe my_stripe(team, island, last.step, last.deferred);
  const bool ok = last.ok && my_stripe.settle() && protocol(my_stripe);
  team.release(ok, my_stripe.step(), my_stripe.deferred());
}

/// Runs the call's `row_pass`, if it has one. Any stripe may have a part of any row, so all blocks
/// meet first. The protocol is thus the same as on ranks that have no such pass.
template <class Reduction>
__device__ void finish_rows([[maybe_unused]] const kernel_context& context,
                            [[maybe_unused]] const Reduction& reduction) {
  if constexpr (ends_with_rows<Reduction>) {
    static_assert(fused_pass_threads == most_stripe_threads);
    const block_grid all(context);
    if (blockIdx.x >= reduction.rows.items()) return all.leave();
    if (all.sync(true)) run_block_pass(reduction.rows);
  }
}

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads,
                             1) void one_shot_kernel(const __grid_constant__ kernel_context context,
                                                     const __grid_constant__ one_shot_job job,
                                                     const __grid_constant__ Reduction reduction) {
  wait_for_prior_kernel();
  for_each_stripe(context, [&](const block_team& team) {
    const auto read_ahead = first_pack(team, job, reduction);
    run_stripe(team, context.island, [&](stripe<block_team>& my_stripe) {
      return one_shot_all_reduce(my_stripe,
                                 flag_entry_barrier<block_team>{my_stripe, job.count == 0}, job,
                                 reduction, read_ahead);
    });
  });
  finish_rows(context, reduction);
}

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads,
                             1) void two_shot_kernel(const __grid_constant__ kernel_context context,
                                                     const __grid_constant__ uniform_job planned,
                                                     const __grid_constant__ Reduction reduction,
                                                     const __grid_constant__ rank_table buffers) {
  for_each_stripe(context, [&](const block_team& team) {
    uniform_job job = planned;
    job.pointers = copy_and_wait_for_prior_kernel(buffers, context.island.ranks);
    shared_tables::copy_staging_buffers(job, context.island.ranks);
    run_stripe(team, context.island, [&](stripe<block_team>& my_stripe) {
      return run_two_shot(my_stripe, job, reduction, false);
    });
  });
  finish_rows(context, reduction);
}

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads,
                             1) void ring_kernel(const __grid_constant__ kernel_context context,
                                                 const __grid_constant__ ring_job job,
                                                 const __grid_constant__ Reduction reduction) {
  wait_for_prior_kernel();
  for_each_stripe(context, [&](const block_team& team) {
    run_stripe(team, context.island,
               [&](stripe<block_team>& my_stripe) { return run_ring(my_stripe, job, reduction); });
  });
  finish_rows(context, reduction);
}

}  // namespace plenum::detail
