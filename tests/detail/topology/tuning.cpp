#include "support/catch.hpp"

#include <plenum/collective/all_reduce.hpp>
#include <plenum/detail/topology/tuning.hpp>

#include <cstdint>

namespace tuning_tests {

using namespace plenum::detail;
using plenum::algorithm;

TEST_CASE("small messages go as packets and large ones directly, on every fabric") {
  const tuning tuned = tuning_for(GENERATE(fabric::host, fabric::shared_gpu, fabric::gpu_links),
                                  GENERATE(1, 2, 3, 8, 9, 2048));
  const auto choice = [&](std::uint64_t count, std::uint32_t size, algorithm asked) {
    return choose_algorithm({.collective = all_reduce_collective.id(), .algorithm = asked}, tuned,
                            count, size);
  };
  CHECK(choice(tuned.packet_limit, 1, algorithm::automatic) == algorithm::packets);
  CHECK(choice(tuned.packet_limit + 1, 1, algorithm::automatic) == algorithm::direct);
  CHECK(choice(1, 4, algorithm::direct) == algorithm::direct);
  CHECK(choice(1 << 30, 4, algorithm::packets) == algorithm::packets);
  CHECK(choice(1, 100, algorithm::automatic) == algorithm::direct);
}

TEST_CASE("a call with few blocks gives up packets sooner") {
  const auto choice = [](std::uint64_t bytes, std::int32_t blocks) {
    return choose_algorithm({.max_blocks = blocks, .collective = all_reduce_collective.id()},
                            tuning_for(fabric::shared_gpu, 2), bytes, 1);
  };
  CHECK(choice(8 * block_packet_limit, 8) == algorithm::packets);
  CHECK(choice(8 * block_packet_limit + 1, 8) == algorithm::direct);
  CHECK(choice(8 * block_packet_limit + 1, 0) == algorithm::packets);
  CHECK(choice(mebibyte, 1000) == algorithm::direct);
}

}  // namespace tuning_tests
