#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/kernel_log.cuh>
#include <plenum/detail/device/kernels/reduce_copy.cuh>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/team.hpp>

#include <cuda/atomic>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// What a stripe leaves for the next kernel: its last step in the low 32 bits, and in the high ones
/// whether it is busy or has failed. It is in device memory, because a captured graph would freeze
/// a number that the host passed.
using stripe_state = unsigned long long;  // NOLINT(google-runtime-int): the type of atomicExch

/// The parameters of every kernel that waits for peers, apart from its data.
struct kernel_context {
  island_view island;
  /// One for each stripe, and a last one that elects the thread which reports a failure.
  stripe_state* stripe_states = nullptr;
  abort_word* abort_flags = nullptr;
  const abort_word* departures = nullptr;  ///< Set for ranks whose last kernel has ended.
  const abort_word* timeout_ns = nullptr;  ///< The host may change it during a wait.
  /// The work counter of a `tile_scheduler`, or null for a static schedule.
  unsigned* work_counter = nullptr;
  kernel_log* log = nullptr;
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

/// A thread block as a team.
class block_team {
 public:
  static constexpr int batch = 8;

  /// What a block works on.
  struct assignment {
    unsigned stripe;
    unsigned stripes;
    stripe_state* state;
    std::uint32_t call;
    int partner = nobody;  ///< If the stripe joins only two ranks, the island rank of the other.
  };

  __device__ block_team(const kernel_context& context, const assignment& task)
      : context_(context), task_(task) {}

  /// Block i of the grid takes stripe i of the whole island.
  __device__ explicit block_team(const kernel_context& context)
      : block_team(context, {blockIdx.x, gridDim.x, context.stripe_states + blockIdx.x,
                             context.island.call}) {}

  __device__ static unsigned thread() { return threadIdx.x; }
  __device__ static unsigned threads() { return blockDim.x; }
  __device__ unsigned stripe() const { return task_.stripe; }
  __device__ unsigned stripes() const { return task_.stripes; }

  __device__ static void sync() { __syncthreads(); }
  __device__ static bool all(bool vote) { return __syncthreads_and(static_cast<int>(vote)) != 0; }
  __device__ static void fence() {
    cuda::atomic_thread_fence(cuda::memory_order_acq_rel, cuda::thread_scope_system);
  }
  __device__ static void notify() {}
  /// A block with a single partner cannot tell whether its kernel's other peers are running.
  __device__ void all_present() const {
    if (task_.partner == nobody) allow_next_kernel();
  }

  // These stay in assembly because `cuda::atomic_ref` always uses generic addresses. Its polls are
  // LD and not LDG, CCCL 2.8 tests each address for local memory first, and its atomics wait for
  // their result to branch on the address space. The linter does not read assembly.
  // NOLINTBEGIN(bugprone-branch-clone, misc-const-correctness, readability-non-const-parameter)
  template <bool Ordered>
  __device__ static packet load(const packet* slot) {
    packet word = 0;
    if constexpr (Ordered) {
      asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(word) : "l"(slot) : "memory");
    } else {
      asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(word) : "l"(slot) : "memory");
    }
    return word;
  }

  template <bool Ordered>
  __device__ static void store(packet* slot, packet word) {
    if constexpr (Ordered) {
      asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(slot), "l"(word) : "memory");
    } else {
      asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(slot), "l"(word) : "memory");
    }
  }

  __device__ static packet exchange(packet* own, packet word) {
    asm volatile("atom.acq_rel.gpu.global.exch.b64 %0, [%1], %0;"
                 : "+l"(word)
                 : "l"(own)
                 : "memory");
    return word;
  }

  __device__ static packet fetch_add(packet* own, packet term) {
    asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], %0;"
                 : "+l"(term)
                 : "l"(own)
                 : "memory");
    return term;
  }

  __device__ static bool compare_exchange(packet* own, packet expected, packet word) {
    asm volatile("atom.acq_rel.gpu.global.cas.b64 %0, [%1], %2, %0;"
                 : "+l"(word)
                 : "l"(own), "l"(expected)
                 : "memory");
    return word == expected;
  }

  // NOLINTEND(bugprone-branch-clone, misc-const-correctness, readability-non-const-parameter)

  /// Claims this block's stripe and reads its last `step`. Fails if an earlier call failed in the
  /// stripe, or if another call is still running in it.
  __device__ bool claim(std::uint32_t& step) const {
    __shared__ stripe_state found;
    if (thread() == 0) {
      found = atomicExch(task_.state, busy);
      if (found == busy) [[unlikely]] {
        report(errc::invalid_usage, context_.island.rank);
      }
    }
    sync();
    step = static_cast<std::uint32_t>(found);
    return found < busy;
  }

  __device__ void release(bool ok, std::uint32_t step) const {
    if (thread() == 0) *task_.state = ok ? step : failed | step;
  }

  template <class Poll>
  __device__ bool wait(Poll& poll) const {
    std::uint64_t since = 0;
    int departed = nobody;
    logged step(context_.log, activity::wait);
    for (unsigned polls = 1;; ++polls) {
      const int awaited = poll();
      if (awaited == nobody) return true;
      step.awaited = island_rank_of(awaited);
      if (polls % polls_between_checks != 0) [[likely]] {
        continue;
      }
      if (is_aborted()) return false;
      const int missing = island_rank_of(awaited);
      if (missing == departed || elapsed(since) > load<false>(context_.timeout_ns)) {
        report(missing == departed ? errc::peer_lost : errc::timeout, missing);
        return false;
      }
      if (missing < context_.island.ranks && load<false>(context_.departures + missing) != 0) {
        departed = missing;
      }
    }
  }

  /// A peer's first flag may still be on its way when this rank marks its own flags as failed, so
  /// the first poll comes after a pause. Ruling that race out would cost every call a third fence.
  template <class Poll>
  __device__ static void quiesce(Poll& poll, std::size_t bytes) {
    const std::uint64_t limit_ns = least_quiesce_ns + bytes;  // enough at 1 GB/s
    std::uint64_t since = 0;
    fence();
    while (elapsed(since) < flag_in_flight_ns || (poll() != nobody && elapsed(since) < limit_ns)) {
    }
  }

  __device__ void report_mismatch(int peer) const { report(errc::mismatch, island_rank_of(peer)); }

  __device__ void report_departure(int peer) const {
    report(errc::peer_lost, island_rank_of(peer));
  }
  __device__ void report_misuse(misuse fault) const {
    report(errc::invalid_argument, static_cast<int>(fault));
  }

  template <class Op, class T>
  __device__ static T combine(const Op& op, const T& a, const T& b) {
    return device_combine(op, a, b);
  }

  template <class Reduction, class Pointers>
  __device__ bool reduce_copy(const Reduction& reduction, const Pointers& pointers,
                              std::size_t count, bool shared) const {
    const logged step(context_.log, activity::reduce, count * sizeof(typename Reduction::element));
    device_reduce_copy<true>(
        reduction, pointers, count,
        shared ? tile_scheduler{stripe(), stripes(), context_.work_counter} : tile_scheduler{});
    return true;
  }

  template <class Copies>
  __device__ bool move(const Copies& copies, bool shared) const {
    const logged step(context_.log, activity::copy);
    device_move(copies, shared ? stripe() : 0, shared ? stripes() : 1);
    return true;
  }

  __device__ void copy(std::byte* to, const std::byte* from, std::size_t bytes) const {
    const logged step(context_.log, activity::copy, bytes);
    staging_copy(to, from, bytes);
  }

 private:
  static constexpr stripe_state busy = stripe_state{1} << 32;
  static constexpr stripe_state failed = stripe_state{2} << 32;

  // Reading the abort flags crosses PCIe, so a wait does it only about once a millisecond.
  static constexpr unsigned polls_between_checks = 2048;
  static constexpr std::uint64_t flag_in_flight_ns = 1'000'000;
  static constexpr std::uint64_t least_quiesce_ns = 2'000'000'000;

  /// Nanoseconds since the first call with this `since`.
  __device__ static std::uint64_t elapsed(std::uint64_t& since) {
    const std::uint64_t now = device_now();
    if (since == 0 || now < since) since = now;
    return now - since;
  }

  __device__ int island_rank_of(int peer) const {
    return task_.partner == nobody ? peer : task_.partner;
  }

  __device__ bool is_aborted() const {
    abort_word any = 0;
    PLENUM_NO_UNROLL
    for (int i = 0; i <= context_.island.ranks; ++i) any |= load<false>(context_.abort_flags + i);
    return any != 0;
  }

  __device__ void report(errc code, int peer) const {
    if (atomicExch(context_.stripe_states + context_.island.shape.stripes, failed) == failed) {
      return;
    }
    store<true>(context_.abort_flags + 1 + context_.island.rank,
                kernel_report{code, peer, task_.call}.encode());
  }

  const kernel_context& context_;
  assignment task_;
};

static_assert(one_sided_team<block_team>);

}  // namespace plenum::detail
