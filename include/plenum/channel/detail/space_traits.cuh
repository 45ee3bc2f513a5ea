#pragma once

#include <plenum/channel/detail/space_traits.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/device/gpu_context.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/device/kernels/vector_io.cuh>
#include <plenum/detail/device/workspace.cuh>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cstddef>
#include <cstdint>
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
    mine.island.call = kernel_report::no_call;
    return mine;
  }

  __device__ static team team_of(const context& mine) { return team(mine); }

  template <class Poll>
  __device__ static bool wait(const context& mine, Poll& poll) {
    return team(mine).wait(poll);
  }

  /// A gateway reaches only host memory, and words need peer atomics to be on a GPU.
  static table<region> share(rank_state& rank, std::size_t bytes, bool are_words) {
    const layout& chosen = rank.gpu().workspace().chosen_layout();
    const bool on_gpu = rank.island().peer_table().one_island() &&
                        (are_words ? chosen.ll_buffer == memory_kind::device : chosen.in_place);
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
    const std::uintptr_t skew = address_of(to) | address_of(from);
    std::size_t done = 0;
    if (skew % sizeof(uint4) == 0) {
      done = copy_words<Scope, uint4>(to, from, bytes);
    } else if (skew % sizeof(std::uint32_t) == 0) {
      done = copy_words<Scope, std::uint32_t>(to, from, bytes);
    }
    copy_words<Scope, std::byte>(to + done, from + done, bytes - done);
  }

 private:
  /// Copies the whole words among `bytes`, and returns their length.
  template <class Scope, class Word>
  __device__ static std::size_t copy_words(std::byte* to, const std::byte* from,
                                           std::size_t bytes) {
    constexpr std::size_t batch = 4;
    const std::size_t words = bytes / sizeof(Word);
    const std::size_t threads = Scope::threads();
    for (std::size_t first = Scope::thread(); first < words; first += batch * threads) {
      Word held[batch] = {};
      PLENUM_UNROLL
      for (std::size_t i = 0; i < batch; ++i) {
        const std::size_t at = first + i * threads;
        if (at < words) held[i] = reinterpret_cast<const Word*>(from)[at];
      }
      PLENUM_UNROLL
      for (std::size_t i = 0; i < batch; ++i) {
        const std::size_t at = first + i * threads;
        if (at < words) reinterpret_cast<Word*>(to)[at] = held[i];
      }
    }
    return words * sizeof(Word);
  }
};

}  // namespace plenum::detail
