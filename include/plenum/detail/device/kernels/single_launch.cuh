#pragma once

#include <plenum/detail/device/kernels/context.cuh>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/limits.hpp>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/protocol/table_job.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>

#include <cstddef>
#include <cstdint>
#include <type_traits>

// The kernels that do the work of all ranks on one GPU.

namespace plenum::detail {

/// Where the ranks of a single launch have their data, if the host that launches it does not know.
struct found_buffers {
  /// One rank's buffers, whose blocks lie `stride` bytes apart.
  struct entry {
    rank_buffers start;
    std::size_t stride;
  };

  /// The host plans with addresses that have the rank above these bits, and an offset below.
  static constexpr int offset_bits = 48;

  bool skips;       ///< Set if the call has failed, so that the kernel must do nothing.
  bool is_aligned;  ///< Whether all starts and strides are multiples of 16.
  entry of_ranks[1];

  static rank_buffers placeholder(int rank) {
    const auto address = static_cast<std::uintptr_t>(rank) << offset_bits;
    auto* const start = reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
    return {start, start};
  }

  /// The real address of one that was planned with blocks `stride` bytes apart.
  __device__ std::byte* locate(const std::byte* planned, bool is_input, std::size_t stride) const {
    const entry owner = *(of_ranks + (address_of(planned) >> offset_bits));
    const std::size_t offset = address_of(planned) % (std::uintptr_t{1} << offset_bits);
    const std::size_t block = offset < stride ? 0 : offset / stride;
    return (is_input ? const_cast<std::byte*>(owner.start.input) : owner.start.output) +
           block * owner.stride + (offset - block * stride);
  }
};

struct single_launch_context {
  int ranks = 0;
  int first_rank = 0;  ///< In a table-driven kernel, the rank whose work items come first.
  /// If this is set, the kernel's table has placeholders, whose blocks lie `stride` bytes apart.
  const found_buffers* found = nullptr;
  std::size_t stride = 0;
  kernel_log* log = nullptr;

  /// Begins a kernel that waits for no peer. False if the kernel must do nothing.
  __device__ bool begin() const {
    wait_for_prior_kernel();
    allow_next_kernel();
    return found == nullptr || !found->skips;
  }

  /// The block's copy of the pointers of a table, and whether they are still `coaligned`.
  template <class Table>
  __device__ rank_buffers* copy(const Table& entries, bool& coaligned) const {
    rank_buffers* const copy = shared_tables::copy(entries, ranks);
    __syncthreads();
    if (found == nullptr) return copy;
    for (int i = static_cast<int>(threadIdx.x); i < ranks; i += static_cast<int>(blockDim.x)) {
      copy[i] = {found->locate(copy[i].input, true, stride),
                 found->locate(copy[i].output, false, stride)};
    }
    coaligned = coaligned && found->is_aligned;
    __syncthreads();
    return copy;
  }
};

/// Does the work of all ranks on one GPU in one launch. Stream order ensures that their inputs are
/// ready, so it waits for no peer.
template <class Reduction>
__global__ __launch_bounds__(single_launch_threads) void single_launch_kernel(
    const single_launch_context context, const std::size_t count, bool coaligned,
    const __grid_constant__ Reduction reduction, const __grid_constant__ rank_table buffers) {
  if (!context.begin()) return;
  const rank_buffers* const all = context.copy(buffers, coaligned);
  const logged step(context.log, activity::reduce);
  device_reduce_copy(reduction, slice_pointers{all, context.ranks, coaligned}, count,
                     {blockIdx.x, gridDim.x});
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
  table_job<work_table_row> job{params, {items}, nullptr};
  job.pointers = context.copy(items, job.coaligned);
  const logged step(context.log,
                    std::is_same_v<Reduction, byte_copy> ? activity::copy : activity::reduce);
  grid_team team;
  job.work(team, reduction, {0, params.slice}, context.first_rank + row, context.ranks);
}

}  // namespace plenum::detail
