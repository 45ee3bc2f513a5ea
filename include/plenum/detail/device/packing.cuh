#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/entry_points.cuh>

#include <algorithm>
#include <cstddef>

namespace plenum::detail {

inline const kernel<copy_list>& packing_kernel() {
  static const kernel packer(&copy_list_kernel<copy_list>);
  return packer;
}

/// The prologue packs the inputs of several small calls side by side, and the epilogue copies each
/// call's part of the result to its output.
inline std::size_t run_fusion_pass(const call& whole, pass when, cudaStream_t stream) {
  if (!(when == pass::prologue ? whole.has_input : whole.has_output)) return 0;

  copy_list list{};
  std::byte* packed = whole.buffers.output;
  std::size_t longest = 0;
  for (auto* copy = list.copies; const issued_call& each : whole.fused_from) {
    const auto [input, output] = each.call->buffers;
    const std::size_t bytes = each.call->signature.bytes();
    *copy++ = {when == pass::prologue ? input : packed, when == pass::prologue ? packed : output,
               bytes};
    packed += bytes;
    longest = std::max(longest, bytes);
  }

  constexpr std::size_t block_bytes = std::size_t{local_threads} / warp_threads * move_tile_bytes;
  const dim3 blocks(pass_blocks(whole, ceil_div(longest, block_bytes)),
                    static_cast<unsigned>(whole.fused_from.size()));
  packing_kernel().launch({blocks, local_threads, stream, 0, whole.may_start_early}, list);
  return 1;
}

inline const passes& fusion_passes() {
  static const auto kernels = kernel_table::of_others(packing_kernel());
  static const passes both{run_fusion_pass, &kernels};
  return both;
}

}  // namespace plenum::detail
