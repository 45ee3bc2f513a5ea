#include "support/gpu.cuh"

#include <plenum/detail/device/kernels/tile_scheduler.cuh>

#include <cstddef>
#include <vector>

namespace dealer_tests {

__global__ void count_visits(plenum::detail::tile_scheduler share, unsigned* visits,
                             std::size_t tiles) {
  share.block = blockIdx.x;
  share.deal(tiles, [&](std::size_t tile) { atomicAdd(visits + tile, 1); });
}

TEST_CASE("every tile goes to one warp, and the tickets are ready for the next deal") {
  rig::team ranks(1, rig::ways().front().options);
  const rig::array<unsigned> tickets(ranks[0], {0});
  const bool draws = GENERATE(false, true);
  const unsigned blocks = GENERATE(1U, 7U);
  for (const std::size_t tiles : {0U, 1U, 3U, 4U, 20U, 21U, 22U, 24U, 10'007U}) {
    CAPTURE(draws, blocks, tiles);
    const rig::array<unsigned> visits(ranks[0], std::vector<unsigned>(tiles));
    count_visits<<<blocks, 3 * 32>>>({0, blocks, draws ? tickets.data() : nullptr}, visits.data(),
                                     tiles);
    rig::cuda(cudaDeviceSynchronize());
    CHECK(visits.read() == std::vector<unsigned>(tiles, 32));
    CHECK(tickets.read() == std::vector{0U});
  }
}

}  // namespace dealer_tests
