#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/block_pass.hpp>
#include <plenum/detail/device/kernels/context.cuh>
#include <plenum/detail/device/kernels/vector_io.cuh>
#include <plenum/detail/util/bytes.hpp>

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// A thread block in a `block_pass`. Its members mean the same as those of `host_block`.
template <unsigned Threads>
struct cuda_block {
  static constexpr unsigned threads = Threads;

  __device__ static unsigned thread() { return threadIdx.x; }
  __device__ static void sync() { __syncthreads(); }

  template <class T, class Op>
  __device__ static T reduce(const T& value, const Op& op) {
    using block_reduce = cub::BlockReduce<T, Threads>;
    __shared__ typename block_reduce::TempStorage temp_storage;
    __shared__ raw_array<T, 1> total;
    // The barrier inside `Reduce` keeps this call's write behind the last call's reads.
    const T of_first_thread = block_reduce(temp_storage).Reduce(value, op);
    if (thread() == 0) total.set(0, of_first_thread);
    sync();
    return total.get(0);
  }

  template <class T>
  __device__ static T exclusive_sum(T value, T& total) {
    using block_scan = cub::BlockScan<T, Threads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename block_scan::TempStorage temp_storage;
    T of_all{};
    block_scan(temp_storage).ExclusiveSum(value, value, of_all);
    sync();
    value += total;
    total += of_all;
    return value;
  }

  template <unsigned Group>
  __device__ static std::uint32_t greatest_of(std::uint32_t value) {
    PLENUM_UNROLL
    for (int distance = 1; distance < int{Group}; distance *= 2) {
      value = max(value, __shfl_xor_sync(whole_warp, value, distance));
    }
    return value;
  }

  /// It is `__device__` only for the same reason as `device_combine`.
  template <class Function, class Argument>
  __device__ void apply(const Function& function, const Argument& argument) const {
    function(*this, argument);
  }
};

/// The blocks of the grid take the items in turn.
template <class Pass>
__device__ void run_block_pass(const Pass& pass) {
  const std::size_t items = pass.items();
  PLENUM_NO_UNROLL
  for (std::size_t item = blockIdx.x; item < items; item += gridDim.x) {
    pass(cuda_block<Pass::threads>{}, item);
  }
}

/// It does not let the next kernel start early, whose many blocks would then wait on
/// multiprocessors that other streams could use.
template <class Pass>
__global__ __launch_bounds__(Pass::threads) void block_pass_kernel(const
                                                                   __grid_constant__ Pass pass) {
  wait_for_prior_kernel();
  run_block_pass(pass);
}

}  // namespace plenum::detail
