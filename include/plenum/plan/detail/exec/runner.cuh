#pragma once

#include <plenum/channel/detail/space_traits.cuh>
#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/device/gpu_context.cuh>
#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/plan/detail/exec/interpreter.hpp>
#include <plenum/plan/detail/exec/plan_call.hpp>
#include <plenum/plan/detail/exec/runner.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// After a failure, waits until no partner can still be using this rank's input and output. It
/// first poisons its entry flags. That tells the partners that this rank no longer uses their
/// buffers, and keeps out those that have not yet begun.
template <class Interpreter>
__device__ void leave_failed_plan(const Interpreter& run, const plan_job& job) {
  const std::size_t bytes =
      job.input.parts * job.input.stride + job.output.parts * job.output.stride;
  const auto other_blocks = [&] {
    return block_team::load<true>(job.finished) % gridDim.x == 0 ? nobody : 0;
  };
  if (threadIdx.x == 0) block_team::quiesce(other_blocks, bytes);
  block_team::sync();
  for (std::size_t i = threadIdx.x; i < job.partner_count; i += blockDim.x) {
    const int peer = job.partners[i];
    block_team::store<true>(job.memory.peers[peer].words + plan_job::entry_of(job.memory.rank),
                            poisoned);
  }
  for (std::size_t i = threadIdx.x; i < job.partner_count; i += blockDim.x) {
    const packet* const theirs = job.memory.mine().words + plan_job::entry_of(job.partners[i]);
    const auto still_working = [&] {
      return block_team::load<true>(theirs) == run.entry() ? 0 : nobody;
    };
    block_team::quiesce(still_working, bytes);
  }
}

/// A block's copy of the tables in shared memory, if they fit. Every acquire invalidates the L1
/// cache, so each instruction would otherwise begin with three dependent loads from global memory.
class cached_tables {
 public:
  /// The copy is complete after the block's next barrier.
  __device__ static const plan_tables& of(const plan_job& job) {
    __shared__ raw_array<plan_tables, 1> tables;
    __shared__ uint4 peers[2 * kibibyte / sizeof(uint4)];
    __shared__ uint4 program[16 * kibibyte / sizeof(uint4)];
    const window_view& memory = job.memory;
    const auto* const cached_peers = copy(peers, memory.peers, memory.peers + memory.ranks);
    const auto* const code = copy(program, job.code, job.partners + job.partner_count);
    const auto beside_code = [&]<class T>(const T* table) {
      return reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(code) +
                                        (address_of(table) - address_of(job.code)));
    };
    if (threadIdx.x == warp_threads) {
      plan_tables cached{memory,
                         code,
                         beside_code(job.operands),
                         beside_code(job.block_starts),
                         beside_code(job.partners),
                         job.partner_count};
      cached.memory.peers = cached_peers;
      tables.set(0, cached);
    }
    return *reinterpret_cast<const plan_tables*>(tables.bytes());
  }

 private:
  /// Leaves the first warp free to claim the stripe meanwhile.
  struct last_threads_first {
    __device__ static unsigned thread() { return blockDim.x - 1 - threadIdx.x; }
    __device__ static unsigned threads() { return blockDim.x; }
  };

  /// Returns the copy, or `first` if there is no room. Tables are padded to whole vectors.
  template <std::size_t Vectors, class T>
  __device__ static const T* copy(uint4 (&to)[Vectors], const T* first, const void* last) {
    const std::size_t vectors = ceil_div(address_of(last) - address_of(first), sizeof(uint4));
    if (vectors > Vectors) return first;
    copy_words<last_threads_first, uint4>(to, first, vectors * sizeof(uint4));
    return reinterpret_cast<const T*>(to);
  }
};

template <class Folder>
__global__ __launch_bounds__(most_stripe_threads,
                             1) void plan_kernel(const __grid_constant__ kernel_context context,
                                                 const __grid_constant__ plan_job job,
                                                 const __grid_constant__ rank_table buffers) {
  __shared__ std::byte* addresses[2 * plan_instruction::most_operands];
  wait_for_prior_kernel();
  const rank_buffers* const exported =
      shared_tables::copy(buffers, job.runs_in_place ? job.memory.ranks : 0);
  const plan_tables& tables = cached_tables::of(job);

  const block_team team(
      context, {blockIdx.x, gridDim.x, reinterpret_cast<stripe_state*>(job.epochs) + blockIdx.x});
  const block_team::claimed last = team.claim();
  std::uint32_t epoch = last.step;
  bool ok = last.ok;
  const plan_interpreter run(team, job, tables, Folder(), exported, addresses, ++epoch);
  ok = ok && run.open();
  const std::uint32_t end = tables.block_starts[blockIdx.x + 1];
  for (plan_position at{tables.block_starts[blockIdx.x]}; ok && at.next != end;) {
    const plan_instruction next = tables.code[at.next];
    const logged step(context.log, activity::instruction,
                      at.next - tables.block_starts[blockIdx.x]);
    const move_pointers pointers = run.prepare(next, at.pass);
    std::size_t cursor = 0;
    ok = run.retry([&] { return run.attempt(pointers, at.pass, cursor); });
    at.advance(next, job.chunk_cells);
  }
  ok = ok && run.close();
  team.release(ok, epoch);

  if (!job.runs_in_place) return;
  if (threadIdx.x == 0) block_team::fetch_add(job.finished, 1);
  if (!ok) leave_failed_plan(run, job);
}

/// A thread block for each block of the plan.
template <>
struct plan_runner<device_space> {
  template <class Folder>
  static void bind(call& request) {
    request.kernels = &listed_kernels<&kernels_of<Folder>>::get();
  }

  static bool always_in_place(rank_state& rank) { return layout_of(rank).always_in_place; }

  /// Blocks wait for each other, so all must run at once.
  static void check_room(const plan_call& fitted, const call& request, rank_state& rank) {
    const std::size_t blocks = fitted.program().most_blocks;
    const auto limit = static_cast<std::size_t>(request.signature.max_blocks);
    if (limit != 0 && blocks > limit) {
      fitted.fail("the plan has ", blocks, " blocks a rank; raise max_blocks from ", limit);
    }
    if (blocks > layout_of(rank).resident_blocks) {
      fitted.fail("the plan has ", blocks, " blocks a rank, but its GPU runs only ",
                  layout_of(rank).resident_blocks, " at once for each; use a plan with fewer");
    }
  }

  template <class Folder>
  static stats perform(const issued_call& issued, const rank_buffers* exported,
                       stream_handle stream) {
    const plan_call& fitted = plan_call::of(*issued.call);
    const rank_state& rank = *issued.rank;
    const device_workspace& workspace = rank.gpu().workspace();
    const plan_job job = fitted.job_for(issued, exported != nullptr);

    stats done = fitted.stats_of(rank.rank());
    rank_table buffers;
    done.launches =
        1 + (job.runs_in_place ? workspace.fill(buffers, exported, rank.island_size(), stream) : 0);
    const auto blocks = static_cast<unsigned>(fitted.program().of(rank.rank()).blocks());
    kernel_of<Folder>().launch(
        {blocks, most_stripe_threads, stream, shared_tables::bytes(rank.island_size()),
         issued.call->may_start_early},
        rank.gpu().site().context_of(*issued.call), job, buffers);
    return done;
  }

 private:
  template <class Folder>
  static kernel_table kernels_of() {
    return kernel_table::of_others(kernel_of<Folder>());
  }

  template <class Folder>
  static const kernel<kernel_context, plan_job, rank_table>& kernel_of() {
    static const kernel interpreter(&plan_kernel<Folder>);
    return interpreter;
  }

  static const layout& layout_of(rank_state& rank) {
    return rank.gpu().workspace().chosen_layout();
  }
};

}  // namespace plenum::detail
