#pragma once

#include <plenum/algorithm/alarm.hpp>
#include <plenum/algorithm/inbox.hpp>
#include <plenum/algorithm/kernel_log.cuh>
#include <plenum/algorithm/lane.hpp>
#include <plenum/core/error.hpp>
#include <plenum/op/device_move.cuh>
#include <plenum/op/device_reduce_copy.cuh>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// What a lane leaves for the next kernel: its last step, under one of the marks below. It lives
/// on the GPU, because a graph would freeze a number that came from the host.
using lane_state = unsigned long long;  // NOLINT(google-runtime-int): the type of atomicExch

/// All that a rank's waiting kernel knows beyond its data.
struct kernel_context {
  island_view island;
  lane_state* lane_states = nullptr;  ///< One for each lane, then one that elects a reporter.
  alarm_word* alarms = nullptr;
  const alarm_word* departures = nullptr;  ///< Set for ranks whose last kernel has ended.
  const alarm_word* timeout_ns = nullptr;  ///< The host may change it during a wait.
  unsigned* tickets = nullptr;  ///< A `dealer`'s, if the lanes are to draw for their work.
  kernel_log* log = nullptr;
};

/// Holds a kernel that was launched early until the one before it in its stream has finished.
__device__ inline void await_predecessor() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the stream's next kernel be launched early. It takes up room, so a kernel that waits for
/// others on its GPU may allow this only once they are running.
__device__ inline void admit_successor() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// A thread block as a team.
class block_team {
 public:
  static constexpr int batch = 8;

  /// What a block works on.
  struct assignment {
    unsigned lane;
    unsigned lanes;
    lane_state* state;
    std::uint32_t call;
    int partner = nobody;  ///< The one seat that it waits for, if its lane joins only two.
  };

  __device__ block_team(const kernel_context& context, const assignment& task)
      : context_(context), task_(task) {}

  /// A lane of the whole island.
  __device__ explicit block_team(const kernel_context& context)
      : block_team(context,
                   {blockIdx.x, gridDim.x, context.lane_states + blockIdx.x, context.island.call}) {
  }

  __device__ static unsigned thread() { return threadIdx.x; }
  __device__ static unsigned threads() { return blockDim.x; }
  __device__ unsigned lane() const { return task_.lane; }
  __device__ unsigned lanes() const { return task_.lanes; }

  __device__ static void sync() { __syncthreads(); }
  __device__ static bool all(bool vote) { return __syncthreads_and(static_cast<int>(vote)) != 0; }
  __device__ static void fence() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
  __device__ static void notify() {}
  /// A block that has heard from one partner knows nothing of the rest.
  __device__ void all_present() const {
    if (task_.partner == nobody) admit_successor();
  }

  // The linter does not read assembly.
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

  __device__ static packet swap(packet* own, packet word) {
    asm volatile("atom.acq_rel.gpu.global.exch.b64 %0, [%1], %0;"
                 : "+l"(word)
                 : "l"(own)
                 : "memory");
    return word;
  }

  __device__ static packet add(packet* own, packet term) {
    asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], %0;"
                 : "+l"(term)
                 : "l"(own)
                 : "memory");
    return term;
  }

  __device__ static bool replace(packet* own, packet expected, packet word) {
    asm volatile("atom.acq_rel.gpu.global.cas.b64 %0, [%1], %2, %0;"
                 : "+l"(word)
                 : "l"(own), "l"(expected)
                 : "memory");
    return word == expected;
  }

  // NOLINTEND(bugprone-branch-clone, misc-const-correctness, readability-non-const-parameter)

  /// Takes this block's lane and learns its `step`. Fails if an earlier call failed in it, or if
  /// another is still running in it.
  __device__ bool claim(std::uint32_t& step) const {
    __shared__ lane_state found;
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
      step.awaited = seat_of(awaited);
      if (polls % polls_between_checks != 0) [[likely]] {
        continue;
      }
      if (alarmed()) return false;
      const int missing = seat_of(awaited);
      if (missing == departed || elapsed(since) > load<false>(context_.timeout_ns)) {
        report(missing == departed ? errc::peer_lost : errc::timeout, missing);
        return false;
      }
      if (missing < context_.island.ranks && load<false>(context_.departures + missing) != 0) {
        departed = missing;
      }
    }
  }

  /// A peer's flag may cross this rank's withdrawal on the link, so the first look comes after a
  /// pause. Ruling that out by fences would cost every call a third one.
  template <class Poll>
  __device__ static void linger(Poll& poll, std::size_t bytes) {
    const std::uint64_t limit_ns = least_linger_ns + bytes;  // enough at 1 GB/s
    std::uint64_t since = 0;
    fence();
    while (elapsed(since) < crossing_ns || (poll() != nobody && elapsed(since) < limit_ns)) {
    }
  }

  __device__ void report_mismatch(int peer) const { report(errc::mismatch, seat_of(peer)); }

  __device__ void report_departure(int peer) const { report(errc::peer_lost, seat_of(peer)); }
  __device__ void report_misuse(misuse fault) const {
    report(errc::invalid_argument, static_cast<int>(fault));
  }

  template <class Op, class T>
  __device__ static T combine(const Op& op, const T& a, const T& b) {
    return device_combine(op, a, b);
  }

  /// If `shared`, the rank's other lanes do the same, and each takes its share.
  template <class Reduction, class Ends>
  __device__ bool reduce_copy(const Reduction& reduction, const Ends& ends, std::size_t count,
                              bool shared) const {
    const logged step(context_.log, activity::reduce, count * sizeof(typename Reduction::element));
    device_reduce_copy<true>(reduction, ends, count,
                             shared ? dealer{lane(), lanes(), context_.tickets} : dealer{});
    return true;
  }

  template <class Legs>
  __device__ bool move(const Legs& legs, bool shared) const {
    const logged step(context_.log, activity::copy);
    device_move(legs, shared ? lane() : 0, shared ? lanes() : 1);
    return true;
  }

  __device__ void copy(std::byte* to, const std::byte* from, std::size_t bytes) const {
    const logged step(context_.log, activity::copy, bytes);
    device_copy(to, from, bytes);
  }

 private:
  static constexpr lane_state busy = lane_state{1} << 32;
  static constexpr lane_state failed = lane_state{2} << 32;

  // A look at the alarms crosses PCIe, so it comes about once a millisecond.
  static constexpr unsigned polls_between_checks = 2048;
  static constexpr std::uint64_t crossing_ns = 1'000'000;
  static constexpr std::uint64_t least_linger_ns = 2'000'000'000;

  /// Nanoseconds since the first call with this `since`.
  __device__ static std::uint64_t elapsed(std::uint64_t& since) {
    const std::uint64_t now = device_now();
    if (since == 0 || now < since) since = now;
    return now - since;
  }

  __device__ int seat_of(int peer) const { return task_.partner == nobody ? peer : task_.partner; }

  __device__ bool alarmed() const {
    alarm_word any = 0;
    PLENUM_NO_UNROLL
    for (int i = 0; i <= context_.island.ranks; ++i) any |= load<false>(context_.alarms + i);
    return any != 0;
  }

  __device__ void report(errc code, int peer) const {
    if (atomicExch(context_.lane_states + context_.island.shape.lanes, failed) == failed) return;
    store<true>(context_.alarms + 1 + context_.island.rank,
                kernel_report{code, peer, task_.call}.encode());
  }

  const kernel_context& context_;
  assignment task_;
};

}  // namespace plenum::detail
