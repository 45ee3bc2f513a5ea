#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/elementwise.cuh>
#include <plenum/detail/device/launch.cuh>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/op/hooks.hpp>

#include <cuda_runtime.h>

#include <algorithm>
#include <climits>
#include <cstddef>

namespace plenum::detail {

/// As many blocks as a pass of `request` wants, and may have.
inline unsigned pass_blocks(const call& request, std::size_t wanted) {
  const int limit = request.signature.max_blocks;
  return static_cast<unsigned>(
      std::clamp<std::size_t>(wanted, 1, static_cast<std::size_t>(limit == 0 ? INT_MAX : limit)));
}

template <class Map>
std::size_t launch_map(const call& request, const Map& map, map_job job, cudaStream_t stream) {
  void* arguments[] = {const_cast<Map*>(&map), &job};
  const unsigned blocks =
      pass_blocks(request, ceil_div(job.count, std::size_t{local_threads} * map_depth));
  grid{reinterpret_cast<const void*>(&map_kernel<Map>), blocks, local_threads}.launch(
      arguments, 0, false, stream);
  return 1;
}

/// Packs the inputs of a bundle's calls, or hands out their results.
inline std::size_t run_fusion_pass(const call& whole, pass when, cudaStream_t stream) {
  const rank_state& rank = *whole.fused_from.front().rank;
  const call_extents ends(whole.signature, rank.size(), 0);
  if (!(when == pass::before ? ends.has_input(rank.rank()) : ends.has_output(rank.rank()))) {
    return 0;
  }

  copy_list list{};
  std::byte* packed = whole.buffers.output;
  std::size_t longest = 0;
  for (auto* copy = list.copies; const issued_call& each : whole.fused_from) {
    const auto [input, output] = each.call->buffers;
    const std::size_t bytes = each.call->signature.bytes();
    *copy++ = {when == pass::before ? input : packed, when == pass::before ? packed : output,
               bytes};
    packed += bytes;
    longest = std::max(longest, bytes);
  }
  void* arguments[] = {&list};
  constexpr std::size_t block_bytes = std::size_t{local_threads} / warp_threads * move_tile_bytes;
  const dim3 blocks(pass_blocks(whole, ceil_div(longest, block_bytes)),
                    static_cast<unsigned>(whole.fused_from.size()));
  grid{static_cast<const kernel_set*>(whole.passes->program)->direct, blocks, local_threads}.launch(
      arguments, 0, whole.may_start_early, stream);
  return 1;
}

inline const passes& fusion_passes() {
  static const kernel_set kernels{nullptr,
                                  reinterpret_cast<const void*>(&copy_list_kernel<copy_list>)};
  static const passes both{run_fusion_pass, &kernels};
  return both;
}

}  // namespace plenum::detail
