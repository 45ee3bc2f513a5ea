// The kernels of the commonest calls, which spills.py compiles to machine code.

#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/net.cuh>
#include <plenum/detail/device/kernels/send_recv.cuh>
#include <plenum/detail/device/kernels/table_driven.cuh>
#include <plenum/op/operation.hpp>

#include <cuda_bf16.h>

#include <array>

using namespace plenum::detail;
using bfloat16_sum = reduction_t<__nv_bfloat16, sum_op>;

std::array<const void*, 7> kernels() {
  return {reinterpret_cast<const void*>(&one_shot_kernel<bfloat16_sum>),
          reinterpret_cast<const void*>(&two_shot_kernel<bfloat16_sum>),
          reinterpret_cast<const void*>(&ring_kernel<bfloat16_sum>),
          reinterpret_cast<const void*>(&net_kernel<bfloat16_sum>),
          reinterpret_cast<const void*>(&table_one_shot_kernel<byte_copy>),
          reinterpret_cast<const void*>(&table_two_shot_kernel<byte_copy>),
          reinterpret_cast<const void*>(&message_kernel<byte_copy>)};
}
