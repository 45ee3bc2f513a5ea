#include "support/gpu.cuh"

#include <plenum/detail/device/kernels/tile_scheduler.cuh>

#include <cstddef>
#include <vector>

namespace tile_scheduler_tests {

__global__ void count_visits(plenum::detail::tile_scheduler share, unsigned* visits,
                             std::size_t tiles) {
  share.block = blockIdx.x;
  share.for_each_tile(tiles, [&](std::size_t tile) { atomicAdd(visits + tile, 1); });
}

TEST_CASE("every tile goes to one warp, and the work counter is ready for the next kernel") {
  rig::team ranks(1, rig::ways().front().options);
  const rig::array<unsigned> work_counter(ranks[0], {0});
  const bool is_dynamic = GENERATE(false, true);
  const unsigned blocks = GENERATE(1U, 7U);
  for (const std::size_t tiles : {0U, 1U, 3U, 4U, 20U, 21U, 22U, 24U, 10'007U}) {
    CAPTURE(is_dynamic, blocks, tiles);
    const rig::array<unsigned> visits(ranks[0], std::vector<unsigned>(tiles));
    count_visits<<<blocks, 3 * 32>>>({0, blocks, is_dynamic ? work_counter.data() : nullptr},
                                     visits.data(), tiles);
    rig::cuda(cudaDeviceSynchronize());
    CHECK(visits.read() == std::vector<unsigned>(tiles, 32));
    CHECK(work_counter.read() == std::vector{0U});
  }
}

}  // namespace tile_scheduler_tests
