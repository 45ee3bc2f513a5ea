#pragma once

#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <cstdint>

// Kernels that follow a stream's wait on a word (`cuStreamWaitValue`). A failure ends such a wait
// without delivering any data, so these kernels check the abort flags first. That check is an
// acquire, which also makes the awaited data visible.

namespace plenum::detail {

struct abort_flag_view {
  const abort_word* words = nullptr;
  int count = 0;

  /// All threads of the block must call this.
  __device__ bool raised() const {
    abort_word any = 0;
    for (int i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x)) {
      any |= block_team::load<true>(words + i);
    }
    return !block_team::all(any == 0);
  }
};

inline constexpr unsigned net_threads = 256;

template <class T>
__device__ T read_at(const std::byte* vector, std::size_t index) {
  return read_element<T>(vector + index * sizeof(T));
}

/// Folds one element a thread at a time, which keeps up with any network.
template <class Reduction>
__global__ __launch_bounds__(net_threads) void fold_kernel(const abort_flag_view abort_flags,
                                                           const fold_job job,
                                                           const Reduction reduction) {
  using element = typename Reduction::element;
  using accumulator = typename Reduction::accumulator;
  if (abort_flags.raised()) return;

  const auto term = [&](int source, std::size_t i) {
    const bool lifted = !is_plain<Reduction> && job.from_holds == holding::accumulators;
    return lifted ? read_at<accumulator>(job.from[source], i)
                  : Reduction::lift(read_at<element>(job.from[source], i));
  };
  PLENUM_NO_UNROLL
  for (std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < job.count;
       i += std::size_t{gridDim.x} * blockDim.x) {
    raw_array<accumulator, 1> total;
    if constexpr (seeded<Reduction>) total.set(0, reduction.seed());
    if (!seeded<Reduction> || job.from.count != 0) total.set(0, term(0, i));
    PLENUM_NO_UNROLL
    for (int source = 1; source < job.from.count; ++source) {
      total.set(0, device_combine(reduction.op, total.get(0), term(source, i)));
    }
    if (!is_plain<Reduction> && job.to_holds == holding::accumulators) {
      write_element(job.to + i * sizeof(accumulator), total.get(0));
    } else {
      write_element(job.to + i * sizeof(element), Reduction::finish(total.get(0), job.ranks));
    }
  }
}

/// Copies bytes, and writes `note` to `place` unless that is null. `cudaMemcpyAsync` would not do:
/// a copy engine serves all streams in one order, so one rank's copy could wait behind another's.
template <class Note>
__global__ __launch_bounds__(net_threads) void copy_kernel(const abort_flag_view abort_flags,
                                                           std::byte* to, const std::byte* from,
                                                           std::size_t bytes, Note* place,
                                                           const Note note) {
  if (place != nullptr && blockIdx.x + threadIdx.x == 0) *place = note;
  if (abort_flags.raised()) return;
  device_move(single_copy{to, from, bytes}, blockIdx.x, gridDim.x);
}

}  // namespace plenum::detail
