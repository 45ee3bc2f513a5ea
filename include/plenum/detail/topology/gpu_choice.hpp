#pragma once

#include <plenum/core/options.hpp>
#include <plenum/detail/util/table.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace plenum::detail {

/// What each rank tells the others before it chooses a GPU.
struct gpu_request {
  std::uint64_t host = 0;
  std::int32_t selected = 0;               ///< From its options, or else its current device.
  std::int32_t launchers_local_rank = -1;  ///< -1 if it has none.
};

/// The GPU of a rank whose options name none, among the `visible` ones.
///
/// A program that has selected GPUs keeps them. If all ranks of the host are still on GPU 0, which
/// is CUDA's default, they spread out. They do so by their local ranks in the launcher's job, so
/// that two communicators on one host take different GPUs. Where those are missing or repeat, as
/// for threads, their order in this communicator serves.
inline int default_gpu(std::span<const gpu_request> all, int rank, int visible) {
  const gpu_request& mine = all[static_cast<std::size_t>(rank)];
  table<bool> is_taken(most_ranks);
  bool launcher_tells_apart = true;
  int local_rank = 0;
  for (const gpu_request& next : all) {
    if (next.host != mine.host) continue;
    if (next.selected != 0) return mine.selected;
    const int number = next.launchers_local_rank;
    launcher_tells_apart = launcher_tells_apart && number >= 0 && number < most_ranks &&
                           !std::exchange(is_taken[number], true);
    if (&next < &mine) ++local_rank;
  }
  return (launcher_tells_apart ? mine.launchers_local_rank : local_rank) % visible;
}

}  // namespace plenum::detail
