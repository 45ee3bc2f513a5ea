#pragma once

#include <plenum/algorithm/block_team.cuh>
#include <plenum/algorithm/direct.hpp>
#include <plenum/algorithm/kernels.cuh>
#include <plenum/algorithm/packets.hpp>
#include <plenum/algorithm/rank_table.cuh>
#include <plenum/algorithm/tuning.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/lease.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/communicator/topology.hpp>
#include <plenum/core/cuda.cuh>
#include <plenum/core/table.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The memory that one rank's kernels work in, and the launch that it has planned for a call.
class device_workspace {
 public:
  enum class kernel { none, packets, direct, fused };

  device_workspace(rendezvous& ranks, island& members, const layout& chosen)
      : layout_(chosen), buffers_(ranks.size()) {
    const int size = ranks.size();
    const int device = members.gpu();

    // What only this rank's kernels use: lane states, far buffers, and the inboxes' addresses.
    const std::size_t state_bytes =
        round_up((layout_.shape.lanes + 1) * sizeof(lane_state), vector_bytes);
    own_ = allocate_device(device, state_bytes + shared_tables::bytes(size));
    table_.far = far_buffers_ = reinterpret_cast<rank_buffers*>(own_.memory.get() + state_bytes);
    auto* const inbox_table = reinterpret_cast<packet**>(far_buffers_ + size);

    inboxes_ = share(ranks, members, layout_.inbox, layout_.shape.bytes(size));
    scratches_ = share(ranks, members, layout_.scratch, members.settings().scratch_bytes);
    board_ = members.health().board().memory();

    table<packet*> inboxes(size);
    for (int peer = 0; peer < size; ++peer) inboxes[peer] = start_of<packet>(inboxes_[peer]);
    run_aside([&](cudaStream_t stream) {
      check(cudaMemcpyAsync(
                static_cast<void*>(inbox_table), static_cast<const void*>(inboxes.begin()),
                static_cast<std::size_t>(size) * sizeof(packet*), cudaMemcpyDefault, stream),
            "copy a table");
    });

    constexpr double longest_ns = 1e19;
    const double timeout_ns =
        std::chrono::duration<double, std::nano>(members.settings().timeout).count();
    context_ = {{ranks.rank(), size, 0, layout_.shape, inbox_table},
                start_of<lane_state>(own_),
                members.health().board().alarms(),
                members.health().board().departures(),
                static_cast<std::uint64_t>(std::min(timeout_ns, longest_ns))};
  }

  /// So many bytes of every rank of the island.
  static table<region> share(rendezvous& ranks, const island& members, residence where,
                             std::size_t bytes) {
    if (where == residence::nowhere) return table<region>(members.seats());
    if (where == residence::pinned_host) {
      return members.share(ranks, allocate_pinned(bytes, members.users()));
    }
    return lease::share(ranks, members, allocate_device(members.gpu(), bytes, members.users()), {});
  }

  /// Where a plan finds the buffers of every rank.
  table<rank_buffers>& buffers() noexcept { return buffers_; }

  const region& scratch(int seat) const noexcept { return scratches_[seat]; }
  const kernel_context& context() const noexcept { return context_; }
  const layout& chosen_layout() const noexcept { return layout_; }
  kernel planned() const noexcept { return kernel_; }
  const packet_job& packets() const noexcept { return packet_job_; }
  const direct_job& direct() const noexcept { return direct_job_; }
  unsigned blocks() const noexcept { return blocks_; }

  /// Plans this rank's own kernel for call `number`. All ranks arrive at the same grid.
  void plan_own(const call& request, std::uint64_t number, bool in_place) {
    context_.island.call = static_cast<std::uint32_t>(number) & island_view::call_mask;
    const unsigned most_lanes = limit(request, layout_.shape.lanes);
    if (choose_algorithm(request.signature, layout_.tuned, request.part_bytes()) ==
        algorithm::packets) {
      plan_packets(request, most_lanes);
    } else {
      plan_direct(request, !in_place, most_lanes);
    }
  }

  /// Plans one kernel that does the work of all ranks, unless it finds `*veto` set.
  void plan_for_all(const call& request, const unsigned* veto = nullptr) {
    crew_ = {context_.island.ranks, veto};
    kernel_ = request.signature.count == 0 ? kernel::none : kernel::fused;
    plan_slices(request);
    threads_ = fused_threads;
    const std::size_t tiles = ceil_div(request.signature.bytes(), kernels_of(request).tile_bytes);
    const auto ranks = static_cast<std::size_t>(buffers_.size());
    const std::size_t most = request.signature.max_blocks == 0
                                 ? INT_MAX
                                 : static_cast<std::size_t>(request.signature.max_blocks) * ranks;
    blocks_ = static_cast<unsigned>(
        std::min({ceil_div(tiles, fused_threads / warp_threads), most, std::size_t{INT_MAX}}));
  }

  /// The launches that `send_tables` makes.
  std::size_t table_launches() const noexcept {
    const bool reads_table = kernel_ == kernel::direct || kernel_ == kernel::fused;
    return reads_table ? static_cast<std::size_t>((context_.island.ranks - 1) / near_ranks) : 0;
  }

  /// Enqueues what the planned kernel reads.
  void send_tables(cudaStream_t stream) const {
    if (table_launches() == 0) return;
    const int ranks = context_.island.ranks;
    for (int first = near_ranks; first < ranks; first += near_ranks) {
      const int count = std::min(near_ranks, ranks - first);
      rank_buffers* to = far_buffers_ + first;
      rank_table part;
      part.assign(buffers_.begin() + first, count);
      void* arguments[] = {static_cast<void*>(&to), &part};
      check(cudaLaunchKernel(&fill_table_kernel<rank_table>, 1, static_cast<unsigned>(count),
                             arguments, 0, stream),
            "launch a kernel");
    }
  }

  void launch(const call& request, cudaStream_t stream) {
    if (kernel_ == kernel::none) return;
    const kernel_set& kernels = kernels_of(request);
    const bool fused = kernel_ == kernel::fused;
    const bool by_packets = kernel_ == kernel::packets;
    void* arguments[] = {fused ? static_cast<void*>(&crew_) : &context_,
                         by_packets ? static_cast<void*>(&packet_job_) : &direct_job_,
                         const_cast<void*>(request.reduction), &table_};
    const void* const waiting = by_packets ? kernels.packets : kernels.direct;
    cudaLaunchAttribute early{};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t shape{blocks_, threads_, shared_tables::bytes(context_.island.ranks),
                                   stream,  &early,   request.may_start_early ? 1U : 0U};
    check(cudaLaunchKernelExC(&shape, fused ? kernels.fused : waiting, arguments),
          "launch a kernel");
  }

  static const kernel_set& kernels_of(const call& request) {
    return *static_cast<const kernel_set*>(request.program);
  }

 private:
  static constexpr int near_ranks = rank_table::near_ranks;
  // Whole tiles, so that only the last slice has a tail.
  static constexpr std::size_t slice_granule = kibibyte;

  static unsigned limit(const call& request, unsigned lanes) {
    return request.signature.max_blocks == 0
               ? lanes
               : std::min(lanes, static_cast<unsigned>(request.signature.max_blocks));
  }

  static unsigned lanes_for(std::size_t bytes, std::size_t lane_bytes, unsigned most) {
    return static_cast<unsigned>(std::clamp<std::size_t>(ceil_div(bytes, lane_bytes), 1, most));
  }

  /// Whole warps for `busy` threads, and one more that has only flags to look after.
  static unsigned threads_for(std::size_t busy) {
    return static_cast<unsigned>(
        lesser(round_up(busy, warp_threads) + warp_threads, most_lane_threads));
  }

  void plan_packets(const call& request, unsigned most_lanes) {
    kernel_ = kernel::packets;
    blocks_ = lanes_for(request.signature.bytes(), layout_.tuned.packet_lane_bytes, most_lanes);
    packet_job_ =
        request.signature.count == 0
            ? packet_job{}
            : packet_job::plan(request.buffers.input, request.buffers.output, request.parts(),
                               request.part_bytes(), blocks_, layout_.shape);
    threads_ = threads_for(packet_job_.lane_units);
  }

  void plan_direct(const call& request, bool staged, unsigned most_lanes) {
    kernel_ = kernel::direct;
    const int rank = context_.island.rank;
    for (int peer = 0; staged && peer < buffers_.size(); ++peer) {
      std::byte* const scratch = scratches_[peer].memory.get();
      buffers_[peer] = peer == rank ? request.buffers : rank_buffers{scratch, scratch};
    }
    plan_slices(request);

    const std::size_t slice_bytes = direct_job_.slice * request.part_bytes();
    blocks_ = lanes_for(slice_bytes, layout_.tuned.direct_lane_bytes, most_lanes);
    if (staged) {
      blocks_ =
          direct_job_.stage(scratches_[rank].memory.get(), scratches_[rank].size,
                            context_.island.ranks, blocks_, request.part_bytes(), slice_granule);
    }
    threads_ = static_cast<unsigned>(std::clamp<std::size_t>(
        ceil_div(ceil_div(slice_bytes, kernels_of(request).tile_bytes), blocks_) * warp_threads,
        std::size_t{4} * warp_threads, most_lane_threads));
  }

  void plan_slices(const call& request) {
    table_.assign(buffers_.begin(), context_.island.ranks);
    direct_job_.plan(buffers_.begin(), context_.island.ranks, request.parts(), request.part_bytes(),
                     slice_granule);
  }

  layout layout_;
  region board_;
  table<region> inboxes_;
  table<region> scratches_;
  region own_;  // freed first, which waits for this GPU's kernels while the rest is still held
  rank_buffers* far_buffers_ = nullptr;
  kernel_context context_;

  table<rank_buffers> buffers_;
  kernel kernel_ = kernel::none;
  fused_context crew_;
  packet_job packet_job_;
  direct_job direct_job_;
  rank_table table_;
  unsigned blocks_ = 0;
  unsigned threads_ = 0;
};

}  // namespace plenum::detail
