#pragma once

#include <plenum/detail/device/kernels/kernel_log.cuh>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/protocol/kernel_status.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>

namespace plenum::detail {

/// What a stripe leaves for the next kernel. The low 32 bits are its last step. The high ones are
/// the digest of a deferred wait, which is even, or say that it is busy or has failed. It is in
/// device memory, because a captured graph would freeze a number that the host passed.
using stripe_state = unsigned long long;  // NOLINT(google-runtime-int): the type of atomicExch

/// The parameters of every kernel that waits for peers, apart from its data.
struct kernel_context {
  island_view island;
  /// The stripes of this call. If the grid has fewer blocks, each takes several in turn.
  unsigned stripes = 0;
  /// One for each stripe, and a last one that elects the thread which reports a failure.
  stripe_state* stripe_states = nullptr;
  abort_word* abort_flags = nullptr;
  const abort_word* departures = nullptr;  ///< Set for ranks whose last kernel has ended.
  const abort_word* timeout_ns = nullptr;  ///< The host may change it during a wait.
  /// The work counter of a `tile_scheduler`, or null for a static schedule.
  unsigned* work_counter = nullptr;
  packet* grid_barrier = nullptr;  ///< The word of a `block_grid`, which starts as 0.
  kernel_log* log = nullptr;

  kernel_status* status = nullptr;
  /// Counts the rank's notes in the high 32 bits, and its collectives in the low ones. Null if the
  /// host has recorded the call, so that the kernel need not.
  packet* notes = nullptr;
  call_note call;
};

/// Waits until the previous kernel in the stream has finished. With programmatic dependent launch,
/// a kernel can start before then.
__device__ inline void wait_for_prior_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// Lets the stream's next kernel start early. That kernel occupies multiprocessors, so a kernel
/// that waits for others on its GPU may allow this only once they are running.
__device__ inline void allow_next_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

}  // namespace plenum::detail
