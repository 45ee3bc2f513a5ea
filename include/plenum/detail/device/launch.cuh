#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/params.cuh>
#include <plenum/detail/device/workspace.cuh>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/table_partition.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>
#include <plenum/detail/topology/tuning.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/table.hpp>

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

  static unsigned stripes_for(std::size_t bytes, std::size_t stripe_bytes, unsigned most) {
    return static_cast<unsigned>(std::clamp<std::size_t>(ceil_div(bytes, stripe_bytes), 1, most));
  }

  /// Whole warps for `busy` threads, and one more that has only flags to look after.
  static unsigned packet_threads(std::size_t busy) {
    return static_cast<unsigned>(
        lesser(round_up(busy, warp_threads) + warp_threads, most_stripe_threads));
  }

  /// A warp for each of a lane's tiles.
  static unsigned direct_threads(std::size_t bytes, std::size_t tile_bytes, unsigned stripes) {
    return static_cast<unsigned>(
        std::clamp<std::size_t>(ceil_div(ceil_div(bytes, tile_bytes), stripes) * warp_threads,
                                std::size_t{4} * warp_threads, most_stripe_threads));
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
        lists_(std::max(ranks_, all_ranks_work_table::inline_entries)) {}

  static const kernel_set& kernels_of(const call& request) {
    return *static_cast<const kernel_set*>(request.program);
  }

  /// Where a plan finds the buffers of every rank.
  table<rank_buffers>& buffers() noexcept { return buffers_; }

  /// Plans this rank's own kernel for call `number`, and enqueues what that reads. All ranks arrive
  /// at the same grid.
  stats plan_own(const call& request, const call_extents& flow, std::uint64_t number, bool in_place,
                 cudaStream_t stream) {
    const layout& chosen = memory_.chosen_layout();
    context_.island.call = static_cast<std::uint32_t>(number) & island_view::call_mask;
    const auto limit = static_cast<unsigned>(request.signature.max_blocks);
    const unsigned stripes =
        limit == 0 ? chosen.shape.stripes : std::min(limit, chosen.shape.stripes);
    stats done{
        choose_algorithm(request.signature, chosen.tuned, flow.longest(), request.part_bytes())};
    done.launches = 1;
    if (request.signature.collective == collective_code::dispatch) {
      plan_dispatch(request, !in_place, stripes, stream, done);
    } else if (done.algorithm == algorithm::packets) {
      plan_packets(request, flow, stripes, stream, done);
    } else {
      plan_direct(request, flow, !in_place, stripes, stream, done);
    }
    return done;
  }

  void launch_own(const call& request, cudaStream_t stream) {
    void* const entries =
        request.is_table_driven() ? static_cast<void*>(&list_table_) : &rank_table_;
    void* arguments[] = {&context_, job_, const_cast<void*>(request.reduction), entries};
    const bool lists_itself = request.signature.collective == collective_code::dispatch;
    grid_.launch(arguments, shared_tables::bytes(ranks_, lists_itself), request.may_start_early,
                 stream);
  }

  /// Enqueues the work of all ranks, which does nothing if it finds `*skip_flag` set. Returns the
  /// launches that this has taken.
  std::size_t launch_for_all(const call& request, const call_extents& flow, cudaStream_t stream,
                             const unsigned* skip_flag = nullptr) {
    if (flow.longest() == 0) return 0;
    single_launch_context crew{ranks_, skip_flag, 0, context_.log};
    if (request.is_table_driven()) return launch_lists(request, flow, crew, stream);

    uniform_ = uniform_job::plan(buffers_.begin(), ranks_, flow.longest(), request.part_bytes(),
                                 grid::slice_granule);
    const std::size_t launches = memory_.fill(rank_table_, buffers_.begin(), ranks_, stream);
    void* arguments[] = {&crew, &uniform_, const_cast<void*>(request.reduction), &rank_table_};
    const grid shape{kernels_of(request).fused,
                     single_launch_blocks(request, flow.longest(), ranks_), single_launch_threads};
    shape.launch(arguments, shared_tables::bytes(ranks_), request.may_start_early, stream);
    return launches + 1;
  }

  /// The bytes that the direct work of `island_rank` reads from its peers and writes to them.
  static std::size_t remote_elements(const call& request, const call_extents& flow,
                                     int island_rank) {
    return partitioner_of(request, flow).remote_elements(island_rank) * request.part_bytes();
  }

 private:
  static partitioner partitioner_of(const call& request, const call_extents& flow) {
    return {flow, partitioner::cut::balanced, request.part_bytes(), grid::slice_granule};
  }

  static unsigned single_launch_blocks(const call& request, std::size_t parts, int for_ranks) {
    const std::size_t tiles =
        ceil_div(parts * request.part_bytes(), kernels_of(request).tile_bytes);
    const auto limit = static_cast<std::size_t>(request.signature.max_blocks);
    const std::size_t most = limit == 0 ? INT_MAX : limit * static_cast<std::size_t>(for_ranks);
    return static_cast<unsigned>(std::min(
        {ceil_div(tiles, single_launch_threads / warp_threads), most, std::size_t{INT_MAX}}));
  }

  /// A warp looks at every leg of a copy, so once the GPU is full it may as well take a tile of
  /// each.
  unsigned row_blocks(const call& request, const partitioner& slices) const {
    constexpr unsigned filling_blocks = 1024;
    const unsigned filling = std::min(single_launch_blocks(request, slices.heaviest(), 1),
                                      filling_blocks / static_cast<unsigned>(ranks_));
    return std::max(filling, single_launch_blocks(request, table_.slice, 1));
  }

  std::size_t launch_lists(const call& request, const call_extents& flow,
                           single_launch_context crew, cudaStream_t stream) {
    const partitioner slices = partitioner_of(request, flow);
    std::size_t launches = 0;
    for (int rows = 0; crew.first_rank < ranks_; crew.first_rank += rows) {
      rows = std::min(lists_.size() / ranks_, ranks_ - crew.first_rank);
      bool coaligned = true;
      for (int row = 0; row < rows; ++row) {
        table_ = slices.plan(crew.first_rank + row, buffers_.begin(), false, &lists_[row * ranks_]);
        coaligned = coaligned && table_.coaligned;
      }
      table_.coaligned = coaligned;
      all_ranks_work_table entries;
      launches += 1 + memory_.fill(entries, lists_.begin(), rows * ranks_, stream);
      void* arguments[] = {&crew, &table_, const_cast<void*>(request.reduction), &entries};
      const dim3 blocks(row_blocks(request, slices), static_cast<unsigned>(rows));
      grid{kernels_of(request).fused, blocks, single_launch_threads}.launch(
          arguments, shared_tables::bytes(ranks_), request.may_start_early, stream);
    }
    return launches;
  }

  void plan_packets(const call& request, const call_extents& flow, unsigned most_stripes,
                    cudaStream_t stream, stats& done) {
    const layout& chosen = memory_.chosen_layout();
    const int rank = context_.island.rank;
    const std::size_t size = request.part_bytes();
    // With a list, a thread takes one word for one peer. Otherwise it takes one unit for all.
    const auto fan = static_cast<std::size_t>(request.is_table_driven() ? ranks_ : 1);
    const unsigned stripes = grid::stripes_for(flow.longest() * size * fan,
                                               chosen.tuned.packet_lane_bytes, most_stripes);
    packets_ = flow.longest() == 0
                   ? one_shot_job{}
                   : one_shot_job::plan(request.buffers.input, request.buffers.output,
                                        flow.longest(), size, stripes, chosen.shape);
    const std::size_t each = request.is_table_driven() ? fan * unit_shape::of(size).packets : 1;
    grid_ = {kernels_of(request).packets, stripes,
             grid::packet_threads(packets_.stripe_units * each)};
    job_ = &packets_;

    done.steps = packets_.steps();
    for (int peer = 0; peer < ranks_; ++peer) {
      lists_[peer].uses = {flow.sent(rank, peer), flow.received(rank, peer)};
      if (peer != rank) done.bytes += lists_[peer].uses.given.length * size;
    }
    if (request.is_table_driven()) {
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
  void plan_dispatch(const call& request, bool staged, unsigned stripes, cudaStream_t stream,
                     stats& done) {
    uniform_ = {};
    if (staged) {
      use_scratch(request);
      const region& mine = memory_.scratch(context_.island.rank);
      uniform_.slice = mine.size;
      stripes =
          uniform_.stage(mine.memory.get(), mine.size, ranks_, stripes, 1, grid::slice_granule);
    }
    job_ = static_cast<staging*>(&uniform_);
    grid_ = {kernels_of(request).direct, stripes, most_stripe_threads};
    done = {algorithm::direct,
            {},
            3,
            0,
            1 + memory_.fill(rank_table_, buffers_.begin(), ranks_, stream)};
  }

  void plan_direct(const call& request, const call_extents& flow, bool staged,
                   unsigned most_stripes, cudaStream_t stream, stats& done) {
    const int rank = context_.island.rank;
    const std::size_t size = request.part_bytes();
    if (staged) use_scratch(request);
    const partitioner slices = partitioner_of(request, flow);
    if (request.is_table_driven()) {
      table_ = slices.plan(rank, buffers_.begin(), staged, lists_.begin());
      done.launches += memory_.fill(list_table_, lists_.begin(), ranks_, stream);
    } else {
      uniform_ =
          uniform_job::plan(buffers_.begin(), ranks_, flow.longest(), size, grid::slice_granule);
      done.launches += memory_.fill(rank_table_, buffers_.begin(), ranks_, stream);
    }
    staging& job = request.is_table_driven() ? static_cast<staging&>(table_) : uniform_;
    job_ = request.is_table_driven() ? static_cast<void*>(&table_) : &uniform_;

    const std::size_t bytes = slices.heaviest() * size;
    unsigned stripes =
        grid::stripes_for(bytes, memory_.chosen_layout().tuned.direct_lane_bytes, most_stripes);
    if (staged) {
      const region& mine = memory_.scratch(rank);
      stripes = job.stage(mine.memory.get(), mine.size, ranks_, stripes, size, grid::slice_granule);
    }
    // Tickets pay where memory is the limit. Fewer lanes are bound by latency, and better off free.
    const bool fills_gpu = stripes == memory_.chosen_layout().resident_blocks;
    context_.tickets = fills_gpu ? memory_.tickets() : nullptr;
    grid_ = {kernels_of(request).direct, stripes,
             grid::direct_threads(bytes, kernels_of(request).tile_bytes, stripes)};
    done.steps = 2 * job.rounds(stripes);
    done.bytes = slices.remote_elements(rank) * size;
  }

  const device_workspace& memory_;
  kernel_context context_;
  int ranks_;
  table<rank_buffers> buffers_;
  table<work_item> lists_;

  grid grid_;
  void* job_ = nullptr;  ///< One of the next three.
  one_shot_job packets_;
  uniform_job uniform_;
  table_params table_;
  rank_table rank_table_;
  work_table list_table_;
};

}  // namespace plenum::detail
