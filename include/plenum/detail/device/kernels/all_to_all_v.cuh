#pragma once

#include <plenum/detail/call/device_counts.hpp>
#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/protocol/table_job.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>

namespace plenum::detail {

/// The limit exists because each block keeps a work item for every rank in shared memory.
inline constexpr int most_device_count_ranks = 512;

/// Gives the `side` extents of all items consecutive offsets. False if they exceed `room` bytes.
__device__ inline bool lay_out(work_item* items, int ranks, segment peer_extents::* side,
                               std::size_t room) {
  std::size_t end = 0;
  for (int peer = 0; peer < ranks; ++peer) {
    segment& block = items[peer].uses.*side;
    if (block.length > room - end) return false;
    block.offset = end;
    end += block.length;
  }
  return true;
}

/// What a stripe sends each peer in its first step: the block for that peer, and the length of this
/// rank's longest block.
struct counts_header {
  segment block;
  std::size_t longest;
};

template <class Visit>
__device__ void for_each_rank(int ranks, const Visit& visit) {
  for (int peer = static_cast<int>(threadIdx.x); peer < ranks;
       peer += static_cast<int>(blockDim.x)) {
    visit(peer);
  }
}

/// Runs `lay_out` on one thread, and returns its result to all.
__device__ inline bool fits_in(stripe<block_team>& my_stripe, work_item* items,
                               segment peer_extents::* side, std::size_t room) {
  const bool ok = threadIdx.x != 0 || lay_out(items, my_stripe.island().ranks, side, room);
  if (!ok) {
    my_stripe.team().report_misuse(side == &peer_extents::taken ? misuse::receive_counts
                                                                : misuse::send_counts);
  }
  return block_team::all(ok);
}

/// Exchanges counts with the peers, and completes this block's `job` and its `items` from them.
/// Every stripe does this itself, so that none waits for another.
template <class Counts>
__device__ bool exchange_counts(stripe<block_team>& my_stripe, const Counts& counts,
                                table_job<const work_item*>& job, work_item* items) {
  const int rank = my_stripe.island().rank;
  const int ranks = my_stripe.island().ranks;

  for_each_rank(ranks, [&](int peer) { items[peer].uses.given.length = counts.length_for(peer); });
  block_team::sync();
  if (!fits_in(my_stripe, items, &peer_extents::given, counts.input_bytes)) return false;
  const auto longest_of = [&](const auto& length) {
    std::size_t most = 0;
    for (int peer = 0; peer < ranks; ++peer) most = most < length(peer) ? length(peer) : most;
    return most;
  };
  const std::size_t longest = longest_of([&](int peer) { return items[peer].uses.given.length; });
  const auto header_for = [&](int peer) { return counts_header{items[peer].uses.given, longest}; };

  my_stripe.arrive(false, [&] {
    my_stripe.for_each_peer([&](int peer) { my_stripe.send_header(peer, header_for(peer)); });
  });
  if (my_stripe.await_arrivals(false) != stripe<block_team>::offers::alike) return false;
  for_each_rank(ranks, [&](int peer) {
    const counts_header header =
        peer == rank ? header_for(peer) : my_stripe.header_from<counts_header>(peer);
    // The offset holds the peer's longest block until `fits_in` sets it.
    items[peer].uses.taken = {header.longest, header.block.length};
    // The table has the peer's input if the call is in place, and otherwise what this rank offers.
    items[peer].ends.input = job.pointers[peer].input + items[peer].uses.given.offset;
    items[peer].ends.output = nullptr;
    job.pointers[peer].input += header.block.offset;
    if (my_stripe.team().stripe() == 0) counts.set_length_from(peer, header.block.length);
  });
  block_team::sync();
  job.divide(longest_of([&](int peer) { return items[peer].uses.taken.offset; }),
             my_stripe.team().stripes());
  block_team::sync();
  if (!fits_in(my_stripe, items, &peer_extents::taken, counts.output_bytes)) return false;
  for_each_rank(ranks, [&](int peer) {
    job.pointers[peer].output = job.mine.output + items[peer].uses.taken.offset;
  });
  block_team::sync();
  return true;
}

/// An all-to-all whose counts only the GPU knows.
template <class Counts>
__global__ __launch_bounds__(most_stripe_threads, 1) void all_to_all_v_kernel(
    const __grid_constant__ kernel_context context, const __grid_constant__ table_params params,
    const Counts counts, const __grid_constant__ rank_table buffers) {
  wait_for_prior_kernel();
  const int ranks = context.island.ranks;
  work_item* const items = shared_tables::list(ranks);
  for_each_stripe(context, [&](const block_team& team) {
    table_job<const work_item*> job{params, {items}, shared_tables::copy(buffers, ranks)};
    shared_tables::copy_staging_buffers(job, ranks);
    run_stripe(team, context.island, [&](stripe<block_team>& my_stripe) {
      if (exchange_counts(my_stripe, counts, job, items)) {
        return run_two_shot(my_stripe, job, byte_copy{}, false);
      }
      my_stripe.poison_flags();
      return false;
    });
  });
}

}  // namespace plenum::detail
