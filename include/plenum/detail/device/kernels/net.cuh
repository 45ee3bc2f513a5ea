#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/device/kernels/context.cuh>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/limits.hpp>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/net_program.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The blocks of a kernel as a `grid`. They wait for each other, so all must be resident at once.
class block_grid : block_team {
 public:
  /// `barrier` is a word in the GPU's memory that starts as 0.
  __device__ block_grid(const kernel_context& context, packet* barrier)
      : block_team(context, blockIdx.x), barrier_(barrier) {}

  using block_team::claim;
  using block_team::claimed;
  using block_team::load;
  using block_team::release;
  using block_team::report_length;
  using block_team::report_misuse;
  using block_team::store;

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
  __device__ static unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
  __device__ static unsigned threads() { return gridDim.x * blockDim.x; }

  /// A block that has failed does not arrive. The others then see the abort flag.
  __device__ bool sync(bool ok) const {
    if (!all(ok)) return false;
    return gridDim.x == 1 || all(threadIdx.x != 0 || await_blocks());
  }

  /// The proxy thread knows which rank is late, so this names none.
  template <class Poll>
  __device__ bool wait(Poll& poll) const {
    auto for_itself = [&] { return poll() == nobody ? nobody : context().island.rank; };
    return block_team::wait<false>(for_itself);
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  __device__ static void copy(const single_copy& job) { device_move(job, blockIdx.x, gridDim.x); }

 private:
  /// The blocks' terms add up to the top bit, which therefore flips when the last has arrived. The
  /// GPU's scope is enough here: a later release at system scope covers what this has acquired.
  __device__ bool await_blocks() const {
    constexpr packet top_bit = packet{1} << 63;
    const packet before = fetch_add(barrier_, blockIdx.x == 0 ? top_bit - (gridDim.x - 1) : 1);
    auto poll = [&] { return ((load<true>(barrier_) ^ before) & top_bit) == 0 ? 0 : nobody; };
    return wait(poll);
  }

  packet* barrier_;
};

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

struct net_launch {
  net_memory memory;
  packet* grid_barrier = nullptr;
  signature call;
  int count = 0;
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
  const block_grid all(context, launch.grid_barrier);
  const block_grid::claimed last = all.claim();
  net_runner runner(all, launch.memory.proxy, launch.call);
  bool ok = last.ok;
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
  all.release(ok, last.step, last.deferred);
}

}  // namespace plenum::detail
