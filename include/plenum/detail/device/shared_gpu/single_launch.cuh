#pragma once

#include <plenum/detail/device/launcher.cuh>

#include <algorithm>
#include <climits>
#include <cstddef>

namespace plenum::detail {

/// Launches one kernel that does the work of all ranks, on a GPU that they share. Streams order it,
/// so it has no flags and waits for nobody.
class single_launch {
 public:
  explicit single_launch(collective_launcher& own)
      : own_(own),
        ranks_(own.rank().island_size()),
        work_(std::max(ranks_, all_ranks_work_table::inline_entries)) {}

  /// Works on `collective_launcher::buffers()`. For `found` and `stride` see
  /// `single_launch_context`. Returns how many kernels it has launched.
  std::size_t launch(const call& request, const call_extents& extents, cudaStream_t stream,
                     const found_buffers* found = nullptr, std::size_t stride = 0) {
    if (extents.longest() == 0) return 0;
    const single_launch_context context{ranks_, 0, found, stride, own_.workspace().context().log};
    const launch_config config{{},
                               single_launch_threads,
                               stream,
                               shared_tables::buffer_bytes(ranks_),
                               request.may_start_early};
    return request.is_table_driven() ? launch_table_driven(request, extents, context, config)
                                     : launch_uniform(request, extents.longest(), context, config);
  }

  /// The stats of one rank's part in such a launch.
  static stats stats_of(const rank_state& rank, const call& request, const call_extents& extents,
                        std::size_t launches) {
    return {algorithm::direct, rank.island().transport_name(), 1,
            slices_of(request, extents).remote_elements(rank.island_rank()) * request.part_bytes(),
            launches};
  }

 private:
  static partitioner slices_of(const call& request, const call_extents& extents) {
    return {extents, partitioner::cut::balanced, request.part_bytes(), slice_granule};
  }

  /// A warp for each tile, within the `max_blocks` of so many ranks.
  static unsigned blocks_for(const call& request, std::size_t parts, int ranks) {
    const std::size_t tiles = ceil_div(parts * request.part_bytes(), request.kernels->tile_bytes);
    const auto limit = static_cast<std::size_t>(request.signature.max_blocks);
    const std::size_t most = limit == 0 ? INT_MAX : limit * static_cast<std::size_t>(ranks);
    return static_cast<unsigned>(std::min(
        {ceil_div(tiles, single_launch_threads / warp_threads), most, std::size_t{INT_MAX}}));
  }

  std::size_t launch_uniform(const call& request, std::size_t parts,
                             const single_launch_context& context, launch_config config) const {
    const rank_buffers* const all = own_.buffers().begin();
    rank_table buffers;
    const std::size_t launches = own_.workspace().fill(buffers, all, ranks_, config.stream);
    config.blocks = blocks_for(request, parts, ranks_);
    request.kernels->single_launch.launch(
        config, context, parts, are_coaligned(all, ranks_, ranks_), {request.reduction}, buffers);
    return launches + 1;
  }

  /// Each row of the grid does one rank's work, and a launch has as many rows as its table can
  /// list.
  std::size_t launch_table_driven(const call& request, const call_extents& extents,
                                  single_launch_context context, launch_config config) {
    const partitioner slices = slices_of(request, extents);
    // A warp looks at the copies from all peers anyway. So once the GPU is full, more blocks gain
    // nothing over each warp taking a tile of every copy.
    constexpr unsigned blocks_that_fill_gpu = 1024;
    const unsigned filling = std::min(blocks_for(request, slices.heaviest(), 1),
                                      blocks_that_fill_gpu / static_cast<unsigned>(ranks_));
    std::size_t launches = 0;
    for (int rows = 0; context.first_rank < ranks_; context.first_rank += rows) {
      rows = std::min(work_.size() / ranks_, ranks_ - context.first_rank);
      table_params params;
      for (int row = 0; row < rows; ++row) {
        const bool coaligned = params.coaligned;
        params = slices.plan_in_place(context.first_rank + row, own_.buffers().begin(),
                                      &work_[row * ranks_]);
        params.coaligned = params.coaligned && coaligned;
      }
      all_ranks_work_table work;
      launches += 1 + own_.workspace().fill(work, work_.begin(), rows * ranks_, config.stream);
      config.blocks = {std::max(filling, blocks_for(request, params.slice, 1)),
                       static_cast<unsigned>(rows)};
      request.kernels->table_single_launch.launch(config, context, params, {request.reduction},
                                                  work);
    }
    return launches;
  }

  collective_launcher& own_;
  int ranks_;
  table<work_item> work_;
};

}  // namespace plenum::detail
