// Kernels whose PTX memory_order.py reads.

#include <plenum/algorithm/dispatch_kernel.cuh>
#include <plenum/algorithm/kernels.cuh>
#include <plenum/algorithm/listed_kernels.cuh>
#include <plenum/algorithm/message_kernel.cuh>
#include <plenum/op/operation.hpp>

#include <cuda_bf16.h>

#include <array>

using namespace plenum::detail;

struct triple {
  char bytes[3];
};

struct keep_left {
  __device__ triple operator()(triple a, triple /*b*/) const { return a; }
};

std::array<const void*, 2> waiting_kernels() {
  return {reinterpret_cast<const void*>(&message_kernel<byte_copy>),
          reinterpret_cast<const void*>(&dispatch_kernel<device_counts<int, int>>)};
}

std::array<kernel_set, 4> kernels() {
  return {kernel_set::of<reduction_t<__nv_bfloat16, sum_op>>(), listed_kernels<byte_copy>(),
          listed_kernels<exclusive_prefix<reduction_t<float, sum_op>>>(),
          kernel_set::of<reduction_t<triple, keep_left>>()};
}
