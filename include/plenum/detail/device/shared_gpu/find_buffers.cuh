#pragma once

#include <plenum/detail/device/kernels/single_launch.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/ll_buffer.hpp>

#include <cstddef>

namespace plenum::detail {

/// A failure ends a stream's wait without delivering any data, so the kernel behind it must ask
/// this first. The loads acquire, which also makes the awaited data visible. All threads of the
/// block must call it.
__device__ inline bool is_aborted(const kernel_context& context) {
  abort_word any = 0;
  for (auto i = static_cast<int>(threadIdx.x); i <= context.island.ranks;
       i += static_cast<int>(blockDim.x)) {
    any |= block_team::load<true>(context.abort_flags + i);
  }
  return !block_team::all(any == 0);
}

/// Where one round of a time-sliced call lies in the ranks' memory.
struct round_layout {
  std::size_t first_byte;  ///< In each block of a rank's own buffers,
  std::size_t stride;      ///< whose blocks lie this far apart.
  std::byte* const* staging_buffers;
  std::size_t staged_output;  ///< The offset of the output in a staging buffer,
  std::size_t staged_stride;  ///< and the distance between blocks there.
};

/// Reads what the ranks' streams have offered, and fills `found` for the single launch that
/// follows. If a rank is in another call, it holds the stream until a watchdog has worded the
/// error.
template <class Slot>
__global__ void find_buffers_kernel(const __grid_constant__ kernel_context context,
                                    const Slot* slots, const round_layout round,
                                    found_buffers* found) {
  using offer = typename Slot::offer;
  allow_next_kernel();
  const int ranks = context.island.ranks;
  bool is_aligned = true;
  int other_call = nobody;
  for (int rank = static_cast<int>(threadIdx.x); rank < ranks;
       rank += static_cast<int>(blockDim.x)) {
    packet words[sizeof(offer) / sizeof(packet)];
    for (const auto* next = reinterpret_cast<const packet*>(&slots[rank].offered);
         packet& word : words) {
      word = block_team::load<false>(next++);
    }
    const auto theirs = load_as<offer>(words);
    if (theirs.digest != context.island.digest) other_call = rank;
    found_buffers::entry place{
        {theirs.buffers.input + round.first_byte, theirs.buffers.output + round.first_byte},
        round.stride};
    if (theirs.is_staged != 0) {
      std::byte* const staged = round.staging_buffers[rank];
      place = {{staged, staged + round.staged_output}, round.staged_stride};
    }
    *(found->of_ranks + rank) = place;
    is_aligned = is_aligned &&
                 (address_of(place.start.input) | address_of(place.start.output) | place.stride) %
                         vector_bytes ==
                     0;
  }
  const bool failed = is_aborted(context);
  auto poll = [other_call] { return other_call; };
  const bool ok = block_team::all(!failed && block_team(context, 0U).wait(poll));
  is_aligned = block_team::all(is_aligned);
  if (threadIdx.x == 0) {
    found->skips = !ok;
    found->is_aligned = is_aligned;
  }
}

}  // namespace plenum::detail
