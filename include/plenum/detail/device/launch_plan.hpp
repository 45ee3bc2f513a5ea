#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/device/kernels/limits.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/table_partition.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/topology/tuning.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <variant>

namespace plenum::detail {

/// Slices are whole tiles, so that only the last one has a tail.
inline constexpr std::size_t slice_granule = kibibyte;

/// A stripe for every `stripe_bytes`, from one to `most`.
inline unsigned stripes_for(std::size_t bytes, std::size_t stripe_bytes, unsigned most) {
  return static_cast<unsigned>(std::clamp<std::size_t>(ceil_div(bytes, stripe_bytes), 1, most));
}

/// Whole warps for `busy` threads, and one more warp that only handles the flags.
inline unsigned one_shot_threads(std::size_t busy) {
  return static_cast<unsigned>(
      lesser(round_up(busy, warp_threads) + warp_threads, most_stripe_threads));
}

/// A warp for each of a stripe's tiles.
inline unsigned two_shot_threads(std::size_t bytes, std::size_t tile_bytes, unsigned stripes) {
  return static_cast<unsigned>(
      std::clamp<std::size_t>(ceil_div(ceil_div(bytes, tile_bytes), stripes) * warp_threads,
                              std::size_t{4} * warp_threads, most_stripe_threads));
}

/// How one rank's kernel runs a call. All ranks arrive at the same number of stripes.
struct launch_plan {
  /// Which kernel runs, and its parameter. A `staging` selects `all_to_all_v_kernel`.
  std::variant<one_shot_job, uniform_job, table_params, staging> job;
  unsigned stripes = 0;  ///< The thread blocks.
  unsigned threads = 0;
  bool uses_tile_scheduler = false;
  stats cost = {};  ///< Its algorithm, steps and bytes.
};

/// Everything that a `launch_plan` depends on. Planning reads nothing else and makes no CUDA call.
struct launch_inputs {
  const signature& call;
  const call_extents& extents;
  const layout& chosen;
  int island_rank = 0;
  std::size_t part_bytes = 0;
  std::size_t tile_bytes = 0;
  rank_buffers own = {};
  /// The buffers of all ranks. In a staged call, the peers' entries are their scratch areas.
  const rank_buffers* all = nullptr;
  std::span<std::byte> scratch = {};  ///< This rank's in a staged call, and otherwise empty.

  bool is_table_driven() const { return call.collective.work == island_work::table; }

  unsigned most_stripes() const {
    const auto limit = static_cast<unsigned>(call.max_blocks);
    return limit == 0 ? chosen.shape.stripes : std::min(limit, chosen.shape.stripes);
  }

  /// Sends `job` through scratch if the call is staged. Returns how many of `stripes` have room.
  unsigned stage(staging& job, unsigned stripes, std::size_t element_bytes) const {
    if (scratch.empty()) return stripes;
    return job.stage(scratch.data(), scratch.size(), extents.ranks(), stripes, element_bytes,
                     slice_granule);
  }
};

inline launch_plan plan_one_shot(const launch_inputs& in, work_item* work) {
  const std::size_t longest = in.extents.longest();
  // In a table-driven call, a thread sends one packet to one peer. In an all-reduce it sends one
  // pack, the fewest elements that fill whole packets, to all peers.
  const auto fan = static_cast<std::size_t>(in.is_table_driven() ? in.extents.ranks() : 1);
  const unsigned stripes = stripes_for(longest * in.part_bytes * fan,
                                       in.chosen.tuned.packet_lane_bytes, in.most_stripes());
  const one_shot_job job = longest == 0
                               ? one_shot_job{}
                               : one_shot_job::plan(in.own.input, in.own.output, longest,
                                                    in.part_bytes, stripes, in.chosen.shape);
  const std::size_t each = in.is_table_driven() ? fan * pack_shape::of(in.part_bytes).packets : 1;
  stats cost{algorithm::packets, {}, job.steps()};
  for (int peer = 0; peer < in.extents.ranks(); ++peer) {
    work[peer].uses = {in.extents.sent(in.island_rank, peer),
                       in.extents.received(in.island_rank, peer)};
    if (peer != in.island_rank) cost.bytes += work[peer].uses.given.length * in.part_bytes;
  }
  return {job, stripes, one_shot_threads(job.stripe_packs * each), false, cost};
}

inline launch_plan plan_two_shot(const launch_inputs& in, work_item* work) {
  const partitioner slices(in.extents, partitioner::cut::balanced, in.part_bytes, slice_granule);
  const std::size_t bytes = slices.heaviest() * in.part_bytes;
  const auto complete = [&](auto job) -> launch_plan {
    const unsigned stripes =
        in.stage(job, stripes_for(bytes, in.chosen.tuned.direct_lane_bytes, in.most_stripes()),
                 in.part_bytes);
    // The tile scheduler pays where memory bandwidth is the limit, which takes a full GPU.
    return {job,
            stripes,
            two_shot_threads(bytes, in.tile_bytes, stripes),
            stripes == in.chosen.resident_blocks,
            {algorithm::direct,
             {},
             2 * job.rounds(stripes),
             slices.remote_elements(in.island_rank) * in.part_bytes}};
  };
  if (in.is_table_driven()) {
    return complete(slices.plan(in.island_rank, in.all, !in.scratch.empty(), work));
  }
  return complete(uniform_job::plan(in.all, in.extents.ranks(), in.extents.longest(), in.part_bytes,
                                    slice_granule));
}

/// Only the kernel will know how much there is to move, so it gets all the room there is.
inline launch_plan plan_device_counts(const launch_inputs& in) {
  staging job{in.scratch.size()};
  const unsigned stripes = in.stage(job, in.most_stripes(), 1);
  return {job, stripes, most_stripe_threads, false, {algorithm::direct, {}, 3}};
}

/// Chooses the protocol and the grid. For a table-driven call it fills `work`, an entry for each
/// rank.
inline launch_plan plan_launch(const launch_inputs& in, work_item* work) {
  if (in.call.collective.work == island_work::device_counts) return plan_device_counts(in);
  const algorithm chosen =
      choose_algorithm(in.call, in.chosen.tuned, in.extents.longest(), in.part_bytes);
  return chosen == algorithm::packets ? plan_one_shot(in, work) : plan_two_shot(in, work);
}

}  // namespace plenum::detail
