#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/device/kernels/limits.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/partitioner.hpp>
#include <plenum/detail/protocol/ring.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/topology/tuning.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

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
  std::variant<one_shot_job, uniform_job, table_params, ring_job>
      job;  ///< Which kernel runs, and on what.
  unsigned stripes = 0;
  unsigned threads = 0;
  bool uses_tile_scheduler = false;
  stats cost = {};  ///< Its algorithm, steps and bytes.
};

/// Everything that a `launch_plan` depends on. Planning reads nothing else and makes no CUDA call.
/// Unless the host has compared the call, none of it comes from a peer.
struct launch_inputs {
  const signature& call;
  const call_extents& extents;
  const layout& chosen;
  int island_rank = 0;
  std::size_t part_bytes = 0;
  std::size_t tile_bytes = 0;
  rank_buffers own = {};
  detail::route route = route::staged;
  /// In place: the buffers of all ranks. With an offer: this rank's, as each peer has mapped them.
  const rank_buffers* all = nullptr;
  std::byte* const* staging_buffers = nullptr;  ///< A table in device memory.

  // For the ring protocol.
  std::size_t accumulator_bytes = part_bytes;
  rank_buffers inboxes = {};  ///< This rank's, and the next one's.

  bool is_table_driven() const { return call.collective.work == island_work::table; }

  /// Whether `extents` has only this rank's counts of a `_v` call.
  bool has_own_counts() const { return call.irregular && !chosen.host_compares(); }

  unsigned most_stripes() const {
    const auto limit = static_cast<unsigned>(call.max_blocks);
    return limit == 0 ? chosen.shape.stripes : std::min(limit, chosen.shape.stripes);
  }

  /// The same for two shots. A call that may yet be staged keeps to the stripes that have slots.
  unsigned most_two_shot_stripes() const {
    return route == route::in_place ? most_stripes()
                                    : std::min(most_stripes(), chosen.staging.stripes);
  }

  void set_route(staging& job, unsigned stripes, std::size_t element_bytes) const {
    job.route = route;
    if (route == route::in_place) return;
    job.stage(staging_buffers, chosen.staging, extents.ranks(), stripes, element_bytes,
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
  one_shot_job job = longest == 0 ? one_shot_job{}
                                  : one_shot_job::plan(in.own.input, in.own.output, longest,
                                                       in.part_bytes, stripes, in.chosen.shape);
  job.only_sends = !in.chosen.host_compares() && in.extents.only_sends(in.island_rank);
  const std::size_t each = in.is_table_driven() ? fan * pack_shape::of(in.part_bytes).packets : 1;
  stats cost{algorithm::packets, {}, job.steps()};
  for (int peer = 0; peer < in.extents.ranks(); ++peer) {
    work[peer].uses = {in.extents.sent(in.island_rank, peer),
                       in.extents.received(in.island_rank, peer)};
    if (peer != in.island_rank) cost.bytes += work[peer].uses.given.length * in.part_bytes;
  }
  return {job, stripes, one_shot_threads(job.stripe_packs * each), false, cost};
}

/// A rooted call that fits one round is always staged, and is cut so that each rank pushes straight
/// to those that need its data. A rank that only sends then leaves without waiting for its peers.
inline bool is_buffered(const launch_inputs& in) {
  const std::size_t room = in.most_two_shot_stripes() * in.chosen.staging.slot_bytes;
  return !in.chosen.host_compares() && !in.call.irregular && in.extents.pattern().has_root() &&
         in.extents.longest() * in.part_bytes <= room;
}

inline launch_plan plan_two_shot(const launch_inputs& in, work_item* work) {
  const bool buffered = is_buffered(in);
  const bool pulls = in.has_own_counts() || (buffered && !in.extents.pattern().has_blocks());
  // Ranks on one GPU have no links to spare, but need the blocks of all.
  const auto how = in.chosen.tuned.between == fabric::shared_gpu ? partitioner::cut::balanced
                                                                 : partitioner::cut::spares_root;
  const partitioner slices(in.extents, pulls ? partitioner::cut::pulled : how, in.part_bytes,
                           slice_granule);
  const std::size_t bytes = slices.heaviest() * in.part_bytes;
  std::size_t stripe_bytes = in.chosen.tuned.direct_lane_bytes;
  if (buffered) stripe_bytes = lesser(stripe_bytes, in.chosen.staging.slot_bytes);
  const unsigned stripes = in.has_own_counts()
                               ? in.most_two_shot_stripes()
                               : stripes_for(bytes, stripe_bytes, in.most_two_shot_stripes());

  const auto complete = [&](auto job) -> launch_plan {
    in.set_route(job, stripes, in.part_bytes);
    if (buffered) job.route = route::staged;
    // A rank that has left could not start again if the others had made offers.
    job.only_sends = job.only_sends && !in.chosen.host_compares() && (buffered || job.rounds > 1) &&
                     !in.call.irregular;
    // With staging, a block also copies a piece for each peer.
    const std::size_t moved =
        job.route == route::in_place ? bytes : bytes * static_cast<std::size_t>(in.extents.ranks());
    // The tile scheduler pays where memory bandwidth is the limit, which takes a full GPU.
    return {
        job,
        stripes,
        in.has_own_counts() ? most_stripe_threads : two_shot_threads(moved, in.tile_bytes, stripes),
        stripes == in.chosen.resident_blocks,
        {algorithm::direct,
         {},
         job.steps(),
         slices.remote_elements(in.island_rank) * in.part_bytes}};
  };
  if (!in.is_table_driven()) {
    uniform_job job = uniform_job::plan(in.own, in.extents.ranks(), in.extents.longest(),
                                        in.part_bytes, slice_granule);
    if (in.route == route::in_place) {
      job.coaligned = are_coaligned(in.all, in.extents.ranks(), in.extents.ranks());
    }
    return complete(job);
  }
  if (in.route == route::in_place) {
    return complete(slices.plan_in_place(in.island_rank, in.all, work));
  }
  table_params params = slices.plan(in.island_rank, in.own, work);
  params.has_own_counts = in.has_own_counts();
  if (in.route == route::offered) slices.offer(in.all, work);
  return complete(params);
}

/// Whether a call gains from the island's ring, and keeps its promised bits there.
inline bool takes_ring(const launch_inputs& in) {
  const pattern& kind = in.extents.pattern();
  const bool is_chain = !kind.has_blocks() && kind.folds == kind.to_root;
  const bool goes_round =
      kind.folds ? !kind.splits_output : kind.splits_output && !kind.splits_input;
  const bool is_known = kind.has_root() ? is_chain : goes_round;
  const auto blocks = static_cast<std::size_t>(kind.has_blocks() ? in.extents.ranks() : 1);
  const bool keeps_bits = !kind.folds || (in.call.commutes() && !in.call.reproducible);
  return !in.chosen.ring.empty() && is_known && !kind.is_scan && !in.call.irregular && keeps_bits &&
         in.call.algorithm != algorithm::packets && in.call.algorithm != algorithm::direct &&
         !is_buffered(in) && ring_job::carries(in.part_bytes, in.accumulator_bytes) &&
         blocks * in.extents.longest() * in.part_bytes >= least_ring_bytes;
}

inline launch_plan plan_ring(const launch_inputs& in) {
  const int ranks = in.extents.ranks();
  ring_job job{in.own, in.inboxes.input, in.inboxes.output, in.extents.longest()};
  job.pattern = in.extents.pattern();
  job.ranks = ranks;
  // A broadcast starts at its root, and a reduce ends there.
  const std::vector<ring_place>& ring = in.chosen.ring;
  auto next = static_cast<std::size_t>(
      std::ranges::find(ring, in.extents.root(), &ring_place::rank) - ring.begin());
  if (job.pattern.to_root) ++next;
  for (int place = 0; place < ranks; ++place) {
    const int rank = ring[next++ % ring.size()].rank;
    job.order[place] = static_cast<std::uint8_t>(rank);
    if (rank == in.island_rank) job.place = place;
  }

  const bool has_slices = !job.is_chain() && !job.pattern.has_blocks();
  job.slice =
      has_slices ? uniform_slice(job.count, ranks, in.part_bytes, slice_granule) : job.count;
  const unsigned stripes = in.most_stripes();
  const std::size_t share = ceil_div(job.slice, stripes);
  // A chain is idle while it fills, so it needs many more rounds than it has ranks.
  const std::size_t wanted =
      job.is_chain() ? std::max(share / (4 * ring.size()), 16 * kibibyte / in.part_bytes) : share;
  const std::size_t granule = elements_to_fill(16, in.part_bytes);
  job.piece = lesser(round_up(wanted, granule),
                     ring_job::slot_bytes / in.accumulator_bytes / granule * granule);
  job.rounds = ceil_div(share, job.piece);

  stats cost{algorithm::ring, {}, job.hops() - 1};
  const auto others = static_cast<std::size_t>(ranks - 1);
  if (!job.is_chain() || job.place + 1 != ranks) {
    cost.bytes = job.slice * (job.is_chain() ? 1 : others) *
                 (job.pattern.folds ? in.accumulator_bytes : in.part_bytes);
  }
  if (has_slices) cost.bytes += others * job.slice * in.part_bytes;
  return {job, stripes, most_stripe_threads, false, cost};
}

/// The kernel is only a barrier. Each item of `work` is a copy from a peer, of `uses.taken.length`
/// bytes.
inline launch_plan plan_copies(const launch_inputs& in, work_item* work) {
  stats cost{algorithm::copy_engines, {}, 2};
  for (int peer = 0; peer < in.extents.ranks(); ++peer) {
    const segment taken = in.extents.received(in.island_rank, peer);
    work[peer] = {};
    if (taken.length == 0) continue;
    work[peer] = {{in.all[peer].input + in.extents.sent(peer, in.island_rank).offset,
                   in.own.output + taken.offset},
                  {{}, taken}};
    if (peer != in.island_rank) cost.bytes += taken.length;
  }
  return {one_shot_job{}, 1, one_shot_threads(0), false, cost};
}

/// Only the kernel will know how much there is to move, so it gets all the room there is.
inline launch_plan plan_device_counts(const launch_inputs& in) {
  table_params params{{.pushes_results = false}, in.own, in.extents.ranks(), 1};
  params.own_source = in.island_rank;
  params.is_pairwise = true;
  in.set_route(params, in.most_two_shot_stripes(), 1);
  return {
      params, in.most_two_shot_stripes(), most_stripe_threads, false, {algorithm::direct, {}, 3}};
}

/// Chooses the protocol and the grid. For a table-driven call it fills `work`, an entry for each
/// rank.
inline launch_plan plan_launch(const launch_inputs& in, work_item* work) {
  if (in.call.collective.work == island_work::device_counts) return plan_device_counts(in);
  if (takes_ring(in)) return plan_ring(in);
  // The protocol must not depend on counts that the peers do not know.
  const bool is_small =
      !in.has_own_counts() && choose_algorithm(in.call, in.chosen.tuned, in.extents.longest(),
                                               in.part_bytes) == algorithm::packets;
  return is_small ? plan_one_shot(in, work) : plan_two_shot(in, work);
}

}  // namespace plenum::detail
