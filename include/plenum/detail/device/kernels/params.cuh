#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/table_job.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace plenum::detail {

/// A table that is passed to a kernel. The first `Inline` entries are kernel parameters, which are
/// faster to read than global memory.
template <class T, int Inline>
struct param_table {
  static constexpr int inline_entries = Inline;

  const T* overflow = nullptr;  ///< The other entries, in device memory.
  T inlined[std::size_t{Inline}] = {};

  /// How many bytes at the end of a table of `count` entries mean nothing.
  static constexpr std::size_t unused_bytes(std::size_t count) {
    return sizeof(T) * (Inline - lesser(count, Inline));
  }

  /// Stores the entries that fit inline, and returns the bytes of the others. The caller must copy
  /// those to `room`, in device memory, before the kernel runs.
  std::span<const std::byte> assign(std::span<const T> entries, const std::byte* room) {
    const std::size_t taken = lesser(entries.size(), Inline);
    std::copy_n(entries.data(), taken, inlined);
    overflow = reinterpret_cast<const T*>(room);
    return std::as_bytes(entries.subspan(taken));
  }

  __device__ T operator[](int index) const {
    return index < Inline ? inlined[index] : overflow[index - Inline];
  }
};

inline constexpr int inline_ranks = 16;

using rank_table = param_table<rank_buffers, inline_ranks>;
using work_table = param_table<work_item, inline_ranks>;

/// The work items of several ranks, one rank after another.
using all_ranks_work_table = param_table<work_item, 64>;

struct table_chunk {
  static constexpr unsigned most_words = 256;
  std::uint64_t words[most_words];
};

/// Writes overflow entries. A copy from host memory would not replay correctly in a graph.
template <class Chunk>
__global__ void fill_table_kernel(std::uint64_t* to, const __grid_constant__ Chunk part) {
  to[threadIdx.x] = part.words[threadIdx.x];
}

/// The block's copy, in shared memory, of the first `used_bytes` of a kernel's parameter.
/// Parameters at a computed address are read through the L1 cache, which every acquiring load
/// empties.
template <class Launch>
__device__ const Launch& copy_to_shared(const Launch& launch) {
  __shared__ std::uint64_t words[sizeof(Launch) / sizeof(std::uint64_t)];
  PLENUM_NO_UNROLL
  for (unsigned i = threadIdx.x; i * sizeof(std::uint64_t) < launch.used_bytes; i += blockDim.x) {
    words[i] = reinterpret_cast<const std::uint64_t*>(&launch)[i];
  }
  __syncthreads();
  return *reinterpret_cast<const Launch*>(words);
}

/// A block's copy of every rank's pointers, in dynamic shared memory. The loops over ranks then get
/// each address with one fast load and no branch.
struct shared_tables {
  /// What a kernel needs that waits for no peer.
  static constexpr std::size_t buffer_bytes(int ranks) {
    return static_cast<std::size_t>(ranks) * sizeof(rank_buffers);
  }
  static constexpr std::size_t bytes(int ranks, bool with_list = false) {
    return buffer_bytes(ranks) + static_cast<std::size_t>(ranks) *
                                     (2 * sizeof(void*) + (with_list ? sizeof(work_item) : 0));
  }

  /// Room for the work items of a kernel that computes them itself.
  __device__ static work_item* list(int ranks) {
    return reinterpret_cast<work_item*>(reinterpret_cast<packet**>(start() + ranks) + ranks +
                                        ranks);
  }

  /// The copies are complete after the block's next barrier.
  template <class Table>
  __device__ static rank_buffers* copy(const Table& entries, int ranks) {
    return fill(start(), ranks, [&](int rank) { return pointers_of(entries[rank]); });
  }
  __device__ static packet* const* copy(packet* const* ll_buffers, int ranks) {
    return fill(reinterpret_cast<packet**>(start() + ranks), ranks,
                [&](int rank) { return ll_buffers[rank]; });
  }
  /// Points a job that may be staged at a copy of the staging buffers' addresses.
  __device__ static void copy_staging_buffers(staging& job, int ranks) {
    if (job.route == route::in_place) return;
    job.buffers = fill(reinterpret_cast<std::byte**>(start() + ranks) + ranks, ranks,
                       [all = job.buffers](int rank) { return all[rank]; });
  }

 private:
  __device__ static rank_buffers pointers_of(const rank_buffers& entry) { return entry; }
  __device__ static rank_buffers pointers_of(const work_item& entry) { return entry.ends; }

  __device__ static rank_buffers* start() {
    extern __shared__ uint4 plenum_shared_tables[];
    return reinterpret_cast<rank_buffers*>(plenum_shared_tables);
  }

  template <class T, class Get>
  __device__ static T* fill(T* to, int ranks, const Get& get) {
    const int threads = static_cast<int>(blockDim.x);
    PLENUM_NO_UNROLL
    for (int rank = threads - 1 - static_cast<int>(threadIdx.x); rank < ranks; rank += threads) {
      to[rank] = get(rank);
    }
    return to;
  }
};

}  // namespace plenum::detail
