#pragma once

#include <plenum/detail/device/kernels/context.cuh>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/limits.hpp>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/fifo.hpp>

#include <cuda/std/bit>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// Consecutive warps of a block as a team. A team waits for a fence after every chunk, so a block
/// has several, which keep its multiprocessor busy in turn.
class message_team : public block_team {
 public:
  /// A team of so many `threads`, which is number `stripe` of the `stripes` that serve a FIFO's
  /// end.
  __device__ message_team(const kernel_context& context, unsigned threads, unsigned stripe,
                          unsigned stripes, unsigned& present_teams)
      : block_team(context, {stripe, stripes, nullptr}),
        present_teams_(&present_teams),
        threads_(threads),
        barrier_(threadIdx.x / threads) {}

  // These hide the members of a whole block.
  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method, misc-const-correctness)
  __device__ unsigned thread() const { return threadIdx.x - barrier_ * threads_; }
  __device__ unsigned threads() const { return threads_; }

  __device__ void sync() const {
    asm volatile("barrier.sync %0, %1;" ::"r"(barrier_), "r"(threads_) : "memory");
  }

  __device__ bool all(bool vote) const {
    unsigned result = vote ? 1 : 0;
    asm volatile(
        "{ .reg .pred vote; setp.ne.u32 vote, %0, 0;\n"
        "barrier.red.and.pred vote, %1, %2, vote;\n"
        "selp.u32 %0, 1, 0, vote; }"
        : "+r"(result)
        : "r"(barrier_), "r"(threads_)
        : "memory");
    return result != 0;
  }

  template <class Copies>
  __device__ bool move(const Copies& copies, bool shared) const {
    const logged step(context().log, activity::copy);
    const std::size_t warps = threads_ / warp_threads;
    move_with_warps(copies, (shared ? stripe() : 0) * warps + thread() / warp_threads,
                    (shared ? stripes() : 1) * warps);
    return true;
  }
  /// The team's last thread says that the team waits for no kernel to start any more. One thread's
  /// word counts for a whole block, so the next kernel is allowed only once all its teams say so.
  __device__ void all_present() const {
    if (present_teams_ == nullptr) return;
    const unsigned last = blockDim.x / threads_ - 1;
    if (atomicInc(present_teams_, last) == last) allow_next_kernel();
    present_teams_ = nullptr;
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method, misc-const-correctness)

  __device__ void begin_message(const call_entry& entry, bool starts_it) {
    set_message(entry);
    if (starts_it && context().notes != nullptr && thread() < warp_threads) {
      write_note(entry, count_note(false));
    }
  }

  __device__ void report_misdelivery(int peer, const signature& sent) const {
    report(errc::mismatch, peer, &sent);
  }

 private:
  mutable unsigned* present_teams_;  ///< In shared memory; null once this team is counted.
  unsigned threads_;
  unsigned barrier_;
};

/// The messages of a launch that go through one end of a FIFO, and the teams that serve them. If
/// the peer is the rank itself, each message is a copy from its `mapped` to its `buffer`.
struct message_queue {
  fifo_end end;
  int first_message = 0;
  int last_message = 0;  ///< One past the end.
  unsigned first_team = 0;
  unsigned teams = 0;
};

/// A table whose entries a kernel reads where they are.
template <class T>
struct message_table : param_table<T, inline_ranks> {
  __device__ const T& operator[](int index) const {
    return index < inline_ranks ? this->inlined[index] : this->overflow[index - inline_ranks];
  }
};

struct message_launch {
  fifo_shape shapes[2];  ///< Of the FIFOs within the island, and of those that a proxy serves.
  int queues = 0;
  unsigned team_threads = 0;
  std::size_t used_bytes = 0;  ///< Of this object: a few messages leave the rest unused.
  message_table<message_queue> of_ends;
  message_table<fifo_message> messages;

  /// The queue that a team serves, or `nobody`. A whole warp calls it, so that the loads overlap.
  __device__ int queue_of(unsigned team) const {
    PLENUM_NO_UNROLL
    for (int first = 0; first < queues; first += int{warp_threads}) {
      const int mine = first + static_cast<int>(warp_lane());
      const bool serves = mine < queues && team - of_ends[mine].first_team < of_ends[mine].teams;
      const unsigned lanes = __ballot_sync(whole_warp, static_cast<int>(serves));
      if (lanes != 0) return first + cuda::std::countr_zero(lanes);
    }
    return nobody;
  }
};

/// Runs any number of messages. Those of one queue run in order, and the queues side by side.
template <class Copy>
__global__ __launch_bounds__(most_message_threads,
                             1) void message_kernel(const __grid_constant__ kernel_context context,
                                                    const __grid_constant__ message_launch passed) {
  __shared__ unsigned present_teams;
  if (threadIdx.x == 0) present_teams = 0;
  const message_launch& launch = copy_to_shared(passed);
  wait_for_prior_kernel();

  // Successive teams are in different blocks, which spreads a queue over the multiprocessors.
  const unsigned number = threadIdx.x / passed.team_threads * gridDim.x + blockIdx.x;
  const int which = launch.queue_of(number);
  const message_queue& queue = launch.of_ends[which == nobody ? 0 : which];
  message_team team(context, passed.team_threads, number - queue.first_team, queue.teams,
                    present_teams);
  const bool is_copy = queue.end.peer == context.island.rank;
  if (which != nobody && !is_copy) {
    fifo(team, launch.shapes[queue.end.demand == nullptr ? 0 : 1], queue.end)
        .run(launch.messages, queue.first_message, queue.last_message);
  }
  if (team.thread() + 1 == team.threads()) team.all_present();
  if (which == nobody || !is_copy) return;
  PLENUM_NO_UNROLL
  for (int index = queue.first_message; index < queue.last_message; ++index) {
    const fifo_message& own = launch.messages[index];
    team.move(single_copy{own.buffer, own.mapped, own.bytes()}, true);
  }
}

}  // namespace plenum::detail
