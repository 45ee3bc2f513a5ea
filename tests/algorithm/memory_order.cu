// Kernels whose PTX memory_order.py reads.

#include <plenum/algorithm/kernels.cuh>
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

std::array<kernel_set, 3> kernels() {
  return {kernel_set::of<reduction_t<float, sum_op>>(),
          kernel_set::of<reduction_t<__nv_bfloat16, sum_op>>(),
          kernel_set::of<reduction_t<triple, keep_left>>()};
}
