#pragma once

#include <plenum/algorithm/even_slices.hpp>
#include <plenum/algorithm/kernels.cuh>
#include <plenum/algorithm/listed_slices.hpp>
#include <plenum/algorithm/packets.hpp>
#include <plenum/algorithm/rank_table.cuh>
#include <plenum/algorithm/traffic.hpp>
#include <plenum/algorithm/tuning.hpp>
#include <plenum/communicator/call.hpp>
#include <plenum/communicator/device_workspace.cuh>
#include <plenum/core/cuda.cuh>
#include <plenum/core/stats.hpp>
#include <plenum/core/table.hpp>

#include <cuda_runtime.h>

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// A kernel and the shape of its launch.
struct grid {
  /// Whole tiles, so that only the last slice has a tail.
  static constexpr std::size_t slice_granule = kibibyte;

  const void* kernel = nullptr;
  dim3 blocks;
  unsigned threads = 0;

  static unsigned lanes_for(std::size_t bytes, std::size_t lane_bytes, unsigned most) {
    return static_cast<unsigned>(std::clamp<std::size_t>(ceil_div(bytes, lane_bytes), 1, most));
  }

  /// Whole warps for `busy` threads, and one more that has only flags to look after.
  static unsigned packet_threads(std::size_t busy) {
    return static_cast<unsigned>(
        lesser(round_up(busy, warp_threads) + warp_threads, most_lane_threads));
  }

  /// A warp for each of a lane's tiles.
  static unsigned direct_threads(std::size_t bytes, std::size_t tile_bytes, unsigned lanes) {
    return static_cast<unsigned>(
        std::clamp<std::size_t>(ceil_div(ceil_div(bytes, tile_bytes), lanes) * warp_threads,
                                std::size_t{4} * warp_threads, most_lane_threads));
  }

  void launch(void** arguments, std::size_t shared_bytes, bool may_start_early,
              cudaStream_t stream) const {
    cudaLaunchAttribute early{};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t shape{blocks, threads, shared_bytes,
                                   stream, &early,  may_start_early ? 1U : 0U};
    check(cudaLaunchKernelExC(&shape, kernel, arguments), "launch a kernel");
  }
};

/// Turns an agreed call into a launch. Its stats count bytes, but name no transport.
class launch_plan {
 public:
  explicit launch_plan(const device_workspace& memory)
      : memory_(memory),
        context_(memory.context()),
        ranks_(context_.island.ranks),
        buffers_(ranks_),
        lists_(std::max(ranks_, crew_table::near_entries)) {}

  static const kernel_set& kernels_of(const call& request) {
    return *static_cast<const kernel_set*>(request.program);
  }

  /// Where a plan finds the buffers of every rank.
  table<rank_buffers>& buffers() noexcept { return buffers_; }

  /// Plans this rank's own kernel for call `number`, and enqueues what that reads. All ranks arrive
  /// at the same grid.
  stats plan_own(const call& request, const traffic& flow, std::uint64_t number, bool in_place,
                 cudaStream_t stream) {
    const layout& chosen = memory_.chosen_layout();
    context_.island.call = static_cast<std::uint32_t>(number) & island_view::call_mask;
    const auto limit = static_cast<unsigned>(request.signature.max_blocks);
    const unsigned lanes = limit == 0 ? chosen.shape.lanes : std::min(limit, chosen.shape.lanes);
    stats done{
        choose_algorithm(request.signature, chosen.tuned, flow.longest(), request.part_bytes())};
    done.launches = 1;
    if (request.signature.collective == collective_code::dispatch) {
      plan_dispatch(request, !in_place, lanes, stream, done);
    } else if (done.algorithm == algorithm::packets) {
      plan_packets(request, flow, lanes, stream, done);
    } else {
      plan_direct(request, flow, !in_place, lanes, stream, done);
    }
    return done;
  }

  void launch_own(const call& request, cudaStream_t stream) {
    void* const entries = request.is_listed() ? static_cast<void*>(&list_table_) : &rank_table_;
    void* arguments[] = {&context_, job_, const_cast<void*>(request.reduction), entries};
    const bool lists_itself = request.signature.collective == collective_code::dispatch;
    grid_.launch(arguments, shared_tables::bytes(ranks_, lists_itself), request.may_start_early,
                 stream);
  }

  /// Enqueues the work of all ranks, which does nothing if it finds `*veto` set. Returns the
  /// launches that this has taken.
  std::size_t launch_for_all(const call& request, const traffic& flow, cudaStream_t stream,
                             const unsigned* veto = nullptr) {
    if (flow.longest() == 0) return 0;
    fused_context crew{ranks_, veto, 0, context_.log};
    if (request.is_listed()) return launch_lists(request, flow, crew, stream);

    even_ = even_job::plan(buffers_.begin(), ranks_, flow.longest(), request.part_bytes(),
                           grid::slice_granule);
    const std::size_t launches = memory_.fill(rank_table_, buffers_.begin(), ranks_, stream);
    void* arguments[] = {&crew, &even_, const_cast<void*>(request.reduction), &rank_table_};
    const grid shape{kernels_of(request).fused, fused_blocks(request, flow.longest(), ranks_),
                     fused_threads};
    shape.launch(arguments, shared_tables::bytes(ranks_), request.may_start_early, stream);
    return launches + 1;
  }

  /// The bytes that the direct work of `seat` reads from its peers and writes to them.
  static std::size_t crossings(const call& request, const traffic& flow, int seat) {
    return slicer_of(request, flow).crossings(seat) * request.part_bytes();
  }

 private:
  static slicer slicer_of(const call& request, const traffic& flow) {
    return {flow, slicer::cut::balanced, request.part_bytes(), grid::slice_granule};
  }

  static unsigned fused_blocks(const call& request, std::size_t parts, int for_ranks) {
    const std::size_t tiles =
        ceil_div(parts * request.part_bytes(), kernels_of(request).tile_bytes);
    const auto limit = static_cast<std::size_t>(request.signature.max_blocks);
    const std::size_t most = limit == 0 ? INT_MAX : limit * static_cast<std::size_t>(for_ranks);
    return static_cast<unsigned>(
        std::min({ceil_div(tiles, fused_threads / warp_threads), most, std::size_t{INT_MAX}}));
  }

  /// A warp looks at every leg of a copy, so once the GPU is full it may as well take a tile of
  /// each.
  unsigned row_blocks(const call& request, const slicer& slices) const {
    constexpr unsigned filling_blocks = 1024;
    const unsigned filling = std::min(fused_blocks(request, slices.heaviest(), 1),
                                      filling_blocks / static_cast<unsigned>(ranks_));
    return std::max(filling, fused_blocks(request, listed_.slice, 1));
  }

  std::size_t launch_lists(const call& request, const traffic& flow, fused_context crew,
                           cudaStream_t stream) {
    const slicer slices = slicer_of(request, flow);
    std::size_t launches = 0;
    for (int rows = 0; crew.first_rank < ranks_; crew.first_rank += rows) {
      rows = std::min(lists_.size() / ranks_, ranks_ - crew.first_rank);
      bool congruent = true;
      for (int row = 0; row < rows; ++row) {
        listed_ =
            slices.plan(crew.first_rank + row, buffers_.begin(), false, &lists_[row * ranks_]);
        congruent = congruent && listed_.congruent;
      }
      listed_.congruent = congruent;
      crew_table entries;
      launches += 1 + memory_.fill(entries, lists_.begin(), rows * ranks_, stream);
      void* arguments[] = {&crew, &listed_, const_cast<void*>(request.reduction), &entries};
      const dim3 blocks(row_blocks(request, slices), static_cast<unsigned>(rows));
      grid{kernels_of(request).fused, blocks, fused_threads}.launch(
          arguments, shared_tables::bytes(ranks_), request.may_start_early, stream);
    }
    return launches;
  }

  void plan_packets(const call& request, const traffic& flow, unsigned most_lanes,
                    cudaStream_t stream, stats& done) {
    const layout& chosen = memory_.chosen_layout();
    const int rank = context_.island.rank;
    const std::size_t size = request.part_bytes();
    // With a list, a thread takes one word for one peer. Otherwise it takes one unit for all.
    const auto fan = static_cast<std::size_t>(request.is_listed() ? ranks_ : 1);
    const unsigned lanes =
        grid::lanes_for(flow.longest() * size * fan, chosen.tuned.packet_lane_bytes, most_lanes);
    packets_ = flow.longest() == 0 ? packet_job{}
                                   : packet_job::plan(request.buffers.input, request.buffers.output,
                                                      flow.longest(), size, lanes, chosen.shape);
    const std::size_t each = request.is_listed() ? fan * unit_shape::of(size).packets : 1;
    grid_ = {kernels_of(request).packets, lanes, grid::packet_threads(packets_.lane_units * each)};
    job_ = &packets_;

    done.steps = packets_.steps();
    for (int peer = 0; peer < ranks_; ++peer) {
      lists_[peer].uses = {flow.sent(rank, peer), flow.received(rank, peer)};
      if (peer != rank) done.bytes += lists_[peer].uses.given.length * size;
    }
    if (request.is_listed()) {
      done.launches += memory_.fill(list_table_, lists_.begin(), ranks_, stream);
    }
  }

  void use_scratch(const call& request) {
    for (int peer = 0; peer < ranks_; ++peer) {
      std::byte* const scratch = memory_.scratch(peer).memory.get();
      buffers_[peer] =
          peer == context_.island.rank ? request.buffers : rank_buffers{scratch, scratch};
    }
  }

  /// Only the kernel will know how much there is to move, so it gets all the room there is.
  void plan_dispatch(const call& request, bool staged, unsigned lanes, cudaStream_t stream,
                     stats& done) {
    even_ = {};
    if (staged) {
      use_scratch(request);
      const region& mine = memory_.scratch(context_.island.rank);
      even_.slice = mine.size;
      lanes = even_.stage(mine.memory.get(), mine.size, ranks_, lanes, 1, grid::slice_granule);
    }
    job_ = static_cast<staging*>(&even_);
    grid_ = {kernels_of(request).direct, lanes, most_lane_threads};
    done = {algorithm::direct,
            {},
            3,
            0,
            1 + memory_.fill(rank_table_, buffers_.begin(), ranks_, stream)};
  }

  void plan_direct(const call& request, const traffic& flow, bool staged, unsigned most_lanes,
                   cudaStream_t stream, stats& done) {
    const int rank = context_.island.rank;
    const std::size_t size = request.part_bytes();
    if (staged) use_scratch(request);
    const slicer slices = slicer_of(request, flow);
    if (request.is_listed()) {
      listed_ = slices.plan(rank, buffers_.begin(), staged, lists_.begin());
      done.launches += memory_.fill(list_table_, lists_.begin(), ranks_, stream);
    } else {
      even_ = even_job::plan(buffers_.begin(), ranks_, flow.longest(), size, grid::slice_granule);
      done.launches += memory_.fill(rank_table_, buffers_.begin(), ranks_, stream);
    }
    staging& job = request.is_listed() ? static_cast<staging&>(listed_) : even_;
    job_ = request.is_listed() ? static_cast<void*>(&listed_) : &even_;

    const std::size_t bytes = slices.heaviest() * size;
    unsigned lanes =
        grid::lanes_for(bytes, memory_.chosen_layout().tuned.direct_lane_bytes, most_lanes);
    if (staged) {
      const region& mine = memory_.scratch(rank);
      lanes = job.stage(mine.memory.get(), mine.size, ranks_, lanes, size, grid::slice_granule);
    }
    // Tickets pay where memory is the limit. Fewer lanes are bound by latency, and better off free.
    const bool fills_gpu = lanes == memory_.chosen_layout().resident_blocks;
    context_.tickets = fills_gpu ? memory_.tickets() : nullptr;
    grid_ = {kernels_of(request).direct, lanes,
             grid::direct_threads(bytes, kernels_of(request).tile_bytes, lanes)};
    done.steps = 2 * job.rounds(lanes);
    done.bytes = slices.crossings(rank) * size;
  }

  const device_workspace& memory_;
  kernel_context context_;
  int ranks_;
  table<rank_buffers> buffers_;
  table<listing> lists_;

  grid grid_;
  void* job_ = nullptr;  ///< One of the next three.
  packet_job packets_;
  even_job even_;
  list_shape listed_;
  rank_table rank_table_;
  list_table list_table_;
};

}  // namespace plenum::detail
