// Kernels whose PTX memory_order.py reads.

#include <plenum/channel/channel.cuh>
#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/device/kernels/all_to_all_v.cuh>
#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/send_recv.cuh>
#include <plenum/detail/device/kernels/table_driven.cuh>
#include <plenum/op/operation.hpp>
#include <plenum/plan/detail/exec/runner.cuh>

#include <cuda_bf16.h>

#include <array>

using namespace plenum::detail;

struct triple {
  char bytes[3];
};

struct keep_left {
  __device__ triple operator()(triple a, triple /*b*/) const { return a; }
};

__global__ void channel_kernel(const plenum::channel_view<float, plenum::device_space> mine) {
  const auto peer = mine.block_link(1);
  if (peer.put_with_signal(0, 0, mine.size()) && peer.wait()) peer.get(0, 1, mine.size() - 1);
}

std::array<const void*, 3> waiting_kernels() {
  using sums = plan_folder<reduction_t<float, sum_op>, no_reduction, no_reduction>;
  return {reinterpret_cast<const void*>(&plan_kernel<sums>),
          reinterpret_cast<const void*>(&message_kernel<byte_copy>),
          reinterpret_cast<const void*>(&all_to_all_v_kernel<device_counts>)};
}

std::array<kernel_table, 4> kernels() {
  return {
      kernel_table::of<island_work::uniform, reduction_t<__nv_bfloat16, sum_op>, void>(),
      kernel_table::of<island_work::table, byte_copy, void>(),
      kernel_table::of<island_work::table, exclusive_prefix<reduction_t<float, sum_op>>, void>(),
      kernel_table::of<island_work::uniform, reduction_t<triple, keep_left>, void>()};
}
