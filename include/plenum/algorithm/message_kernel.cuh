#pragma once

#include <plenum/algorithm/block_team.cuh>
#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/kernels.cuh>
#include <plenum/algorithm/listed_packets.hpp>
#include <plenum/algorithm/rank_table.cuh>
#include <plenum/op/device_move.cuh>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// One end of a message. The two ends form an island of their own, whose lanes run the protocols.
struct message_job : staging {
  enum end : int { receiver, sender };

  /// In place, both ends have both buffers. Staged, the receiver's input is the sender's scratch.
  rank_buffers buffers;
  std::size_t bytes = 0;
  std::size_t lane_units = 0;  ///< If it goes by packets.
  packet* inboxes[2] = {};
  lane_state* states = nullptr;
  std::uint32_t number = 0;
  unsigned first_block = 0;
  unsigned lanes = 0;
  int partner = nobody;
  end me = receiver;
  bool by_packets = false;

  __device__ rank_buffers own(int /*rank*/) const { return buffers; }
  __device__ segment given(int peer) const { return {0, me == sender && peer != me ? bytes : 0}; }
  __device__ static segment taken(int /*peer*/) { return {}; }
  __device__ route uses(int peer) const {
    return {given(peer), {0, me == receiver && peer != me ? bytes : 0}};
  }

  /// In place, each end copies one half.
  __device__ bool work(const block_team& team, const byte_copy& /*copy*/, const direct_round& round,
                       int rank, int /*ranks*/) const {
    const segment part =
        segment{0, bytes}.window(static_cast<std::size_t>(rank) * slice + round.offset, round.most);
    if (staged() && me == sender) return true;
    const std::size_t from = staged() ? round.scratch_place(receiver) : part.offset;
    return team.move(single_leg{buffers.output + part.offset, buffers.input + from, part.length},
                     !staged());
  }
};

using message_table = near_table<message_job, 4>;

struct message_wave {
  inbox_shape shape;
  int messages = 0;
};

/// Runs several messages at once, each in blocks of its own.
template <class Copy>
__global__ __launch_bounds__(most_lane_threads,
                             1) void message_kernel(const __grid_constant__ kernel_context context,
                                                    const message_wave wave,
                                                    const
                                                    __grid_constant__ message_table messages) {
  await_predecessor();
  __shared__ raw_array<message_job, 1> mine;
  for (int i = static_cast<int>(threadIdx.x); i < wave.messages;
       i += static_cast<int>(blockDim.x)) {
    const message_job candidate = messages[i];
    if (blockIdx.x - candidate.first_block < candidate.lanes) mine.set(0, candidate);
  }
  __syncthreads();
  const auto& job = *reinterpret_cast<const message_job*>(mine.bytes());
  const unsigned number = blockIdx.x - job.first_block;
  const block_team team(context, {number, job.lanes, job.states + number, job.number, job.partner});
  run_lane(team, {job.me, 2, job.number, wave.shape, job.inboxes}, [&](lane<block_team>& line) {
    if (!job.by_packets) return run_direct(line, job, Copy{}, false);
    const packet_job words{job.buffers.input, job.buffers.output, job.bytes, job.lane_units,
                           wave.shape.data_packets};
    return run_by_packets(line, words, job, Copy{});
  });
}

}  // namespace plenum::detail
