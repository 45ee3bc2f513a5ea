#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/device/kernels/block.cuh>
#include <plenum/detail/device/kernels/context.cuh>
#include <plenum/detail/device/kernels/grid.cuh>
#include <plenum/detail/device/kernels/limits.hpp>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/device/kernels/scaled.cuh>
#include <plenum/detail/protocol/net_program.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// A thread's share of a fold. It loads several elements at a time, since an operand may be on the
/// other side of PCIe.
template <class Reduction>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): its arrays must stay in registers.
__device__ void fold_share(const fold_job& job, const Reduction& reduction) {
  using element = typename Reduction::element;
  using accumulator = typename Reduction::accumulator;
  constexpr unsigned depth = sizeof(accumulator) <= 8 ? 32 / round_up(sizeof(accumulator), 4) : 1;
  const std::size_t stride = block_grid::threads();

  PLENUM_NO_UNROLL
  for (std::size_t first = block_grid::thread(); first < job.count; first += depth * stride) {
    const auto for_each_index = [&](const auto& visit) {
      PLENUM_UNROLL
      for (unsigned j = 0; j < depth; ++j) {
        if (first + j * stride < job.count) visit(j, first + j * stride);
      }
    };
    raw_array<accumulator, 1> totals[depth] = {};
    if constexpr (seeded<Reduction>) {
      for_each_index([&](unsigned j, std::size_t /*i*/) { totals[j].set(0, reduction.seed()); });
    }
    PLENUM_NO_UNROLL
    for (int source = 0; source < job.from.count; ++source) {
      const std::byte* const from = job.from[source];
      raw_array<accumulator, 1> terms[depth] = {};
      if (!is_plain<Reduction> && job.from_holds == holding::accumulators) {
        for_each_index([&](unsigned j, std::size_t i) {
          terms[j].set(0, read_element<accumulator>(from + i * sizeof(accumulator)));
        });
      } else {
        raw_array<element, 1> read[depth] = {};
        for_each_index([&](unsigned j, std::size_t i) {
          read[j].set(0, read_element<element>(from + i * sizeof(element)));
        });
        for_each_index([&](unsigned j, std::size_t /*i*/) {
          terms[j].set(0, Reduction::lift(read[j].get(0)));
        });
      }
      for_each_index([&](unsigned j, std::size_t /*i*/) {
        if (source == 0) {
          totals[j] = terms[j];
        } else {
          totals[j].set(0, device_combine(reduction.op, totals[j].get(0), terms[j].get(0)));
        }
      });
    }
    for_each_index([&](unsigned j, std::size_t i) {
      if (!is_plain<Reduction> && job.to_holds == holding::accumulators) {
        write_element(job.to + i * sizeof(accumulator), totals[j].get(0));
      } else {
        write_element(job.to + i * sizeof(element), Reduction::finish(totals[j].get(0), job.ranks));
      }
    });
  }
}

template <sums_tiles Reduction>
__device__ void fold_share(const fold_job& job, const Reduction& /*reduction*/) {
  device_reduce_copy(scaled_sum<typename Reduction::code>{}, job, job.count,
                     {blockIdx.x, gridDim.x});
}

struct net_launch {
  net_memory memory;
  signature call;
  int count = 0;
  bool begins_call = false;
  bool ends_call = false;
  std::size_t used_bytes = 0;  ///< Of this object: a few steps leave the rest unused.
  param_table<net_step, 16> steps;
};

/// Runs the steps of a collective between islands.
template <class Reduction>
__global__ __launch_bounds__(most_stripe_threads,
                             1) void net_kernel(const __grid_constant__ kernel_context context,
                                                const __grid_constant__ net_launch passed,
                                                const __grid_constant__ Reduction reduction) {
  const net_launch& launch = copy_to_shared(passed);
  wait_for_prior_kernel();
  const block_grid all(context);
  const block_grid::claimed last = all.claim();
  net_runner runner(all, launch.memory.proxy, launch.call);
  bool ok = last.ok;
  if constexpr (has_prologue<Reduction>) {
    if (ok && launch.begins_call && runner.begin_work()) run_block_pass(reduction.prologue());
  }
  PLENUM_NO_UNROLL
  for (int index = 0; ok && index < launch.count; ++index) {
    if constexpr (std::same_as<Reduction, no_fold>) {
      ok = run_net_step(runner, launch.memory, launch.steps[index], reduction);
    } else {
      ok = run_net_step(runner, launch.memory, launch.steps[index],
                        [&](const fold_job& job) { fold_share(job, reduction); });
    }
  }
  if (launch.ends_call) runner.end_call();
  if constexpr (has_epilogue<Reduction>) {
    if (ok && launch.ends_call && runner.begin_work()) run_block_pass(reduction.epilogue());
  }
  all.release(ok, last.step, last.deferred);
}

}  // namespace plenum::detail
