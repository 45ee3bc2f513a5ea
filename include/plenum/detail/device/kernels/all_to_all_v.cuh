#pragma once

#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/protocol/table_partition.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace plenum::detail {

/// Each block keeps a list of them in shared memory.
inline constexpr int most_device_count_ranks = 512;

template <class SendCount, class ReceiveCount>
struct device_counts {
  const SendCount* sent;
  ReceiveCount* received;
  std::size_t element_bytes;
  std::size_t input_bytes;
  std::size_t output_bytes;
};

/// Lays one side of a list out in a row. False if that takes more than `room`.
__device__ inline bool lay_out(work_item* list, int ranks, segment peer_extents::* side,
                               std::size_t room) {
  std::size_t end = 0;
  for (int peer = 0; peer < ranks; ++peer) {
    segment& block = list[peer].uses.*side;
    if (block.length > room - end) return false;
    block.offset = end;
    end += block.length;
  }
  return true;
}

/// What a lane tells each peer in its first step, as packets.
struct counts_header {
  segment block;
  std::size_t longest;

  static constexpr unsigned packets = 3 * sizeof(std::size_t) / sizeof(std::uint32_t);

  __device__ void send(const stripe<block_team>& line, int peer) const {
    const auto words = load_as<raw_array<std::uint32_t, packets>>(this);
    PLENUM_UNROLL
    for (unsigned i = 0; i < packets; ++i) {
      block_team::store<false>(line.data_to(peer) + i, make_packet(line.step(), words.get(i)));
    }
  }

  __device__ bool receive(const stripe<block_team>& line, int peer) {
    raw_array<std::uint32_t, packets> words{};
    auto poll = [&] {
      bool whole = true;
      PLENUM_UNROLL
      for (unsigned i = 0; i < packets; ++i) {
        const packet word = block_team::load<false>(line.data_from(peer) + i);
        words.set(i, payload_of(word));
        whole = whole && step_of(word) == line.step();
      }
      return whole ? nobody : peer;
    };
    const bool ok = line.team().wait(poll);
    *this = load_as<counts_header>(&words);
    return ok;
  }
};

template <class Visit>
__device__ void for_each_rank(int ranks, const Visit& visit) {
  for (int peer = static_cast<int>(threadIdx.x); peer < ranks;
       peer += static_cast<int>(blockDim.x)) {
    visit(peer);
  }
}

/// Lays out one side of `list`, and tells all threads whether it fits in `room`.
__device__ inline bool fits_in(stripe<block_team>& line, work_item* list,
                               segment peer_extents::* side, std::size_t room) {
  const bool ok = threadIdx.x != 0 || lay_out(list, line.island().ranks, side, room);
  if (!ok) {
    line.team().report_misuse(side == &peer_extents::taken ? misuse::receive_counts
                                                           : misuse::send_counts);
  }
  return block_team::all(ok);
}

/// Swaps counts with the peers, and makes this block's `list` and `ends` of them. Every lane does,
/// so that none waits for another.
template <class Counts>
__device__ bool list_device_counts(stripe<block_team>& line, const Counts& counts,
                                   table_params& shape, work_item* list, rank_buffers* ends) {
  const int rank = line.island().rank;
  const int ranks = line.island().ranks;

  for_each_rank(ranks, [&](int peer) {
    const auto count = static_cast<std::size_t>(counts.sent[peer]);
    list[peer].uses.given.length = lesser(count, counts.input_bytes + 1) * counts.element_bytes;
  });
  block_team::sync();
  if (!fits_in(line, list, &peer_extents::given, counts.input_bytes)) return false;
  const auto longest_of = [&](const auto& length) {
    std::size_t most = 0;
    for (int peer = 0; peer < ranks; ++peer) most = most < length(peer) ? length(peer) : most;
    return most;
  };
  const std::size_t longest = longest_of([&](int peer) { return list[peer].uses.given.length; });

  line.advance();
  for_each_rank(ranks, [&](int peer) {
    if (peer != rank) counts_header{list[peer].uses.given, longest}.send(line, peer);
  });
  line.signal<false>();
  bool ok = line.await<false>();
  for_each_rank(ranks, [&](int peer) {
    counts_header note{list[peer].uses.given, longest};
    ok = ok && (peer == rank || note.receive(line, peer));
    list[peer].uses.taken = {note.longest, note.block.length};  // until it is laid out
    if (peer == rank || !shape.staged()) ends[peer].input += note.block.offset;
    if (ok && blockIdx.x == 0) {
      counts.received[peer] = static_cast<std::remove_pointer_t<decltype(counts.received)>>(
          note.block.length / counts.element_bytes);
    }
  });
  if (!block_team::all(ok)) return false;
  shape.slice = longest_of([&](int peer) { return list[peer].uses.taken.offset; });
  block_team::sync();
  if (!fits_in(line, list, &peer_extents::taken, counts.output_bytes)) return false;
  for_each_rank(ranks, [&](int peer) {
    ends[peer].output = shape.mine.output + list[peer].uses.taken.offset;
  });
  return true;
}

/// An all-to-all whose counts only the GPU knows.
template <class Counts>
__global__ __launch_bounds__(most_stripe_threads, 1) void all_to_all_v_kernel(
    const __grid_constant__ kernel_context context, const staging room, const Counts counts,
    const __grid_constant__ rank_table buffers) {
  wait_for_prior_kernel();
  const int rank = context.island.rank;
  const int ranks = context.island.ranks;
  rank_buffers* const ends = shared_tables::copy(buffers, ranks);
  work_item* const list = shared_tables::list(ranks);
  run_stripe(context, [&](stripe<block_team>& line) {
    table_params shape{room, buffers[rank], ranks, 1, rank, nobody, true};
    if (!list_device_counts(line, counts, shape, list, ends)) {
      line.poison_flags();
      return false;
    }
    return run_two_shot(line, table_job<const work_item*>{shape, {list}, ends}, byte_copy{}, false);
  });
}

}  // namespace plenum::detail
