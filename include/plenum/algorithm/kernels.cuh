#pragma once

#include <plenum/algorithm/block_team.cuh>
#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/even_slices.hpp>
#include <plenum/algorithm/lane.hpp>
#include <plenum/algorithm/packets.hpp>
#include <plenum/algorithm/rank_table.cuh>
#include <plenum/op/device_reduce_copy.cuh>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace plenum::detail {

// Waiting kernels must all be resident at once. This bound lets the host count on a block a
// multiprocessor, whatever a functor needs.
inline constexpr unsigned most_lane_threads = 512;
inline constexpr unsigned fused_threads = 128;

/// A kernel that was launched early has time to fetch its parameters. Far entries must wait.
template <class Table>
__device__ const rank_buffers* copy_and_await_predecessor(const Table& entries, int ranks) {
  if (ranks > Table::near_entries) await_predecessor();
  const rank_buffers* const copy = shared_tables::copy(entries, ranks);
  await_predecessor();
  return copy;
}

/// Claims a block's lane, runs `protocol(lane)` in it, and leaves it for the next kernel.
template <class Protocol>
__device__ void run_lane(block_team team, island_view island, const Protocol& protocol) {
  island.inboxes = shared_tables::copy(island.inboxes, island.ranks);
  std::uint32_t step = 0;
  const bool claimed = team.claim(step);
  lane line(team, island, step);
  const bool ok = claimed && protocol(line);
  team.release(ok, line.step());
}

template <class Protocol>
__device__ void run_lane(const kernel_context& context, const Protocol& protocol) {
  run_lane(block_team(context), context.island, protocol);
}

template <class Reduction>
__global__ __launch_bounds__(most_lane_threads,
                             1) void packet_kernel(const __grid_constant__ kernel_context context,
                                                   const __grid_constant__ packet_job job,
                                                   const Reduction reduction) {
  await_predecessor();

  const auto read_ahead = first_packet_unit<Reduction>(block_team(context), job);
  run_lane(context, [&](lane<block_team>& line) {
    return all_reduce_by_packets(line, flag_greeting<block_team>{line, job.count == 0}, job,
                                 reduction, read_ahead);
  });
}

template <class Reduction>
__global__ __launch_bounds__(most_lane_threads,
                             1) void direct_kernel(const __grid_constant__ kernel_context context,
                                                   even_job job,
                                                   const __grid_constant__ Reduction reduction,
                                                   const __grid_constant__ rank_table buffers) {
  job.buffers = copy_and_await_predecessor(buffers, context.island.ranks);
  run_lane(context,
           [&](lane<block_team>& line) { return run_direct(line, job, reduction, false); });
}

struct fused_context {
  int ranks = 0;
  const unsigned* veto = nullptr;  ///< If there is one and it is set, some rank is not in the call.
  int first_rank = 0;              ///< Whose list comes first, if the kernel has lists.
  kernel_log* log = nullptr;

  /// Begins a kernel that waits for no peer. False if it is to do nothing.
  __device__ bool begin() const {
    await_predecessor();
    admit_successor();
    return veto == nullptr || *veto == 0;
  }
};

/// The work of all ranks in one launch. Streams order it, so it waits for no peer.
template <class Reduction>
__global__ __launch_bounds__(fused_threads) void fused_kernel(
    const fused_context context, even_job job, const __grid_constant__ Reduction reduction,
    const __grid_constant__ rank_table buffers) {
  if (!context.begin()) return;
  const int ranks = context.ranks;
  job.buffers = shared_tables::copy(buffers, ranks);
  __syncthreads();
  const logged step(context.log, activity::reduce);
  device_reduce_copy(reduction, slice_ends{job.buffers, ranks, job.congruent}, job.count,
                     {blockIdx.x, gridDim.x});
}

/// The kernels of one reduction, for code that does not know its type.
struct kernel_set {
  const void* packets = nullptr;
  const void* direct = nullptr;
  const void* fused = nullptr;
  std::size_t tile_bytes = 0;  ///< What a warp moves at a time.

  /// Elements too large for packets still need that kernel for calls that have none of them.
  template <class Reduction>
  using by_packets = std::conditional_t<unit_shape::of(sizeof(typename Reduction::element)).fits(),
                                        Reduction, idle_reduction>;

  template <class Reduction>
  static constexpr std::size_t tile_of() {
    using shape = tile_shape<Reduction>;
    if (std::is_same_v<Reduction, byte_copy>) return move_tile_bytes;
    return (shape::vectorised ? shape::tile : warp_threads) * shape::element_bytes;
  }

  /// Those of an all-reduce.
  template <class Reduction>
  static kernel_set of() {
    return {reinterpret_cast<const void*>(&packet_kernel<by_packets<Reduction>>),
            reinterpret_cast<const void*>(&direct_kernel<Reduction>),
            reinterpret_cast<const void*>(&fused_kernel<Reduction>), tile_of<Reduction>()};
  }
};

}  // namespace plenum::detail
