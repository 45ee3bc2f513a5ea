#pragma once

#include <plenum/detail/device/kernels/limits.hpp>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>

#include <cstdint>

namespace plenum::detail {

/// Copies a table to shared memory, and waits for the prior kernel. Inline entries are kernel
/// parameters and can be copied before that wait. Overflow entries may be the prior kernel's
/// output.
template <class Table>
__device__ const rank_buffers* copy_and_wait_for_prior_kernel(const Table& entries, int ranks) {
  if (ranks > Table::inline_entries) wait_for_prior_kernel();
  const rank_buffers* const copy = shared_tables::copy(entries, ranks);
  wait_for_prior_kernel();
  return copy;
}

/// Claims the block's stripe, runs `protocol(stripe)`, and saves the step for the next kernel.
template <class Protocol>
__device__ void run_stripe(block_team team, island_view island, const Protocol& protocol) {
  island.ll_buffers = shared_tables::copy(island.ll_buffers, island.ranks);
  std::uint32_t step = 0;
  const bool claimed = team.claim(step);
  stripe my_stripe(team, island, step);
  const bool ok = claimed && protocol(my_stripe);
  team.release(ok, my_stripe.step());
}

template <class Protocol>
__device__ void run_stripe(const kernel_context& context, const Protocol& protocol) {
  run_stripe(block_team(context), context.island, protocol);
}

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads,
                             1) void one_shot_kernel(const __grid_constant__ kernel_context context,
                                                     const __grid_constant__ one_shot_job job,
                                                     const Reduction reduction) {
  wait_for_prior_kernel();

  const auto read_ahead = first_pack<Reduction>(block_team(context), job);
  run_stripe(context, [&](stripe<block_team>& my_stripe) {
    return one_shot_all_reduce(my_stripe, flag_entry_barrier<block_team>{my_stripe, job.count == 0},
                               job, reduction, read_ahead);
  });
}

template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads,
                             1) void two_shot_kernel(const __grid_constant__ kernel_context context,
                                                     uniform_job job,
                                                     const __grid_constant__ Reduction reduction,
                                                     const __grid_constant__ rank_table buffers) {
  job.buffers = copy_and_wait_for_prior_kernel(buffers, context.island.ranks);
  run_stripe(context, [&](stripe<block_team>& my_stripe) {
    return run_two_shot(my_stripe, job, reduction, false);
  });
}

struct single_launch_context {
  int ranks = 0;
  /// Optional. If the word is set, some rank is not in the call and the kernel does nothing.
  const unsigned* skip_flag = nullptr;
  int first_rank = 0;  ///< In a table-driven kernel, the rank whose work items come first.
  kernel_log* log = nullptr;

  /// Begins a kernel that waits for no peer. False if the kernel must do nothing.
  __device__ bool begin() const {
    wait_for_prior_kernel();
    allow_next_kernel();
    return skip_flag == nullptr || *skip_flag == 0;
  }
};

/// Does the work of all ranks on one GPU in one launch. Stream order ensures that their inputs are
/// ready, so it waits for no peer.
template <class Reduction>
__global__ __launch_bounds__(single_launch_threads) void single_launch_kernel(
    const single_launch_context context, uniform_job job,
    const __grid_constant__ Reduction reduction, const __grid_constant__ rank_table buffers) {
  if (!context.begin()) return;
  const int ranks = context.ranks;
  job.buffers = shared_tables::copy(buffers, ranks);
  __syncthreads();
  const logged step(context.log, activity::reduce);
  device_reduce_copy(reduction, slice_pointers{job.buffers, ranks, job.coaligned}, job.count,
                     {blockIdx.x, gridDim.x});
}

}  // namespace plenum::detail
