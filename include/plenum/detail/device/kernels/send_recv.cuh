#pragma once

#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/table_one_shot.hpp>
#include <plenum/detail/protocol/two_shot.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The sending or receiving end of a message. The two ends form an island of two ranks, whose
/// stripes run the same protocols as collectives do.
struct message_job : staging {
  enum end : int { receiver, sender };

  /// Without staging, both ends have both buffers. With it, the receiver's input is the sender's
  /// staging buffer.
  rank_buffers buffers;
  std::size_t bytes = 0;
  std::size_t stripe_packs = 0;  ///< The packs of each stripe, if `by_packets`.
  packet* ll_buffers[2] = {};
  stripe_state* states = nullptr;
  std::uint32_t number = 0;
  unsigned first_block = 0;
  unsigned stripes = 0;
  int partner = nobody;
  end me = receiver;
  bool by_packets = false;

  __device__ rank_buffers own(int /*rank*/) const { return buffers; }
  __device__ segment given(int peer) const { return {0, me == sender && peer != me ? bytes : 0}; }
  __device__ static segment taken(int /*peer*/) { return {}; }
  __device__ peer_extents uses(int peer) const {
    return {given(peer), {0, me == receiver && peer != me ? bytes : 0}};
  }

  /// Without staging, each end copies one half. With it, the receiver copies everything.
  __device__ bool work(const block_team& team, const byte_copy& /*copy*/,
                       const two_shot_round& round, int rank, int /*ranks*/) const {
    const segment part =
        segment{0, bytes}.window(static_cast<std::size_t>(rank) * slice + round.offset, round.most);
    if (staged() && me == sender) return true;
    const std::size_t from = staged() ? round.staging_offset(receiver) : part.offset;
    return team.move(single_copy{buffers.output + part.offset, buffers.input + from, part.length},
                     !staged());
  }
};

using message_table = param_table<message_job, 4>;

struct message_launch {
  ll_shape shape;
  int messages = 0;
};

/// Runs several messages at once, each in blocks of its own.
template <class Copy>
__global__ __launch_bounds__(most_stripe_threads,
                             1) void message_kernel(const __grid_constant__ kernel_context context,
                                                    const message_launch launch,
                                                    const
                                                    __grid_constant__ message_table messages) {
  wait_for_prior_kernel();
  __shared__ raw_array<message_job, 1> mine;
  for (int i = static_cast<int>(threadIdx.x); i < launch.messages;
       i += static_cast<int>(blockDim.x)) {
    const message_job candidate = messages[i];
    if (blockIdx.x - candidate.first_block < candidate.stripes) mine.set(0, candidate);
  }
  __syncthreads();
  const auto& job = *reinterpret_cast<const message_job*>(mine.bytes());
  const unsigned number = blockIdx.x - job.first_block;
  const block_team team(context,
                        {number, job.stripes, job.states + number, job.number, job.partner});
  run_stripe(team, {job.me, 2, job.number, launch.shape, job.ll_buffers},
             [&](stripe<block_team>& my_stripe) {
               if (!job.by_packets) return run_two_shot(my_stripe, job, Copy{}, false);
               const one_shot_job words{job.buffers.input, job.buffers.output, job.bytes,
                                        job.stripe_packs, launch.shape.data_packets};
               return run_one_shot(my_stripe, words, job, Copy{});
             });
}

}  // namespace plenum::detail
