#pragma once

#include <plenum/channel/detail/space_traits.hpp>
#include <plenum/detail/device/gpu_context.cuh>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/device/workspace.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cstddef>
#include <span>

namespace plenum::detail {

/// A block of any shape.
struct cuda_block_scope {
  __device__ static unsigned thread() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  }
  __device__ static unsigned threads() { return blockDim.x * blockDim.y * blockDim.z; }
  __device__ static void sync() { block_team::sync(); }
  __device__ static bool all(bool vote) { return block_team::all(vote); }
};

/// A whole warp.
struct cuda_warp_scope {
  __device__ static unsigned thread() { return cuda_block_scope::thread() % warp_threads; }
  __device__ static constexpr unsigned threads() { return warp_threads; }
  __device__ static void sync() { __syncwarp(); }
  __device__ static bool all(bool vote) {
    sync();  // a vote orders no memory
    return __all_sync(~0U, static_cast<int>(vote)) != 0;
  }
};

template <>
struct space_traits<device_space> {
  using team = block_team;
  using warp_scope = cuda_warp_scope;
  using block_scope = cuda_block_scope;
  using context = kernel_context;

  static context context_of(rank_state& rank) {
    context mine = rank.gpu().workspace().context();
    mine.call.entry.number = kernel_report::no_call;
    return mine;
  }

  __device__ static team team_of(const context& mine) { return {mine, 0U}; }

  template <class Poll>
  __device__ static bool wait(const context& mine, Poll& poll) {
    return team_of(mine).wait(poll);
  }

  /// The window is in pinned host memory if a proxy must reach it. Its words are there too if the
  /// GPUs lack peer atomics.
  static table<region> share(rank_state& rank, std::size_t bytes, bool are_words, bool has_proxy) {
    const layout& chosen = rank.gpu().workspace().chosen_layout();
    const bool on_gpu =
        !has_proxy && (are_words ? chosen.ll_buffer == memory_kind::device : chosen.in_place);
    const device_scope scope(rank.device());
    return device_workspace::share(rank.barrier(), rank.island(),
                                   on_gpu ? memory_kind::device : memory_kind::pinned_host, bytes);
  }

  static region upload(rank_state& rank, std::span<const std::byte> image) {
    return copy_to_device(rank.device(), image);
  }

  static region allocate_fifo(std::size_t bytes) {
    return allocate_pinned(bytes, sharing_scope::host);
  }

  template <class Scope>
  __device__ static void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    device_copy<Scope>(to, from, bytes);
  }
};

}  // namespace plenum::detail
