#include "support/rig.hpp"

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace readable_tests {

/// GPU memory, or on the host what looks like it: addresses that are reserved, and no more.
std::shared_ptr<void> out_of_reach([[maybe_unused]] const rig::member& mine) {
#if defined(__CUDACC__)
  return rig::allocate(mine, 64);
#else
  constexpr std::size_t range = 2 << 20;
  void* const start = mmap(nullptr, 2 * range, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return {static_cast<std::byte*>(start) + range,
          [start](std::byte* /*middle*/) { munmap(start, 2 * range); }};
#endif
}

TEST_CASE("a span of GPU memory is refused wherever the host would read it") {
  rig::team ranks(1, rig::ways().front().options);
  rig::member& mine = ranks[0];
  const auto x = rig::numbered(ranks, 1);
  const auto y = rig::numbered(ranks, 1);
  const std::shared_ptr<void> memory = out_of_reach(mine);
  const std::span ints(static_cast<int*>(memory.get()), 1);
  const std::span sizes(static_cast<std::size_t*>(memory.get()), 1);

  const rig::failure counts = rig::refusal("as device_span(p, n)");
  CHECK(rig::outcome::of([&] { CALL(mine, all_to_all_v, x[0], ints, y[0], ints); }) == counts);
  CHECK(rig::outcome::of([&] { CALL(mine, all_gather_v, x[0], y[0], sizes); }) == counts);
  CHECK(rig::outcome::of([&] { plenum::offsets{ints}; }) == counts);
  auto& host = plenum::detail::access::host_side(mine.comm);
  CHECK(rig::outcome::of([&] { plenum::broadcast(host, ints, 0); }) ==
        rig::refusal("pass GPU memory to a device communicator"));
  CHECK(!mine.comm.status());
}

#if defined(__CUDACC__)
TEST_CASE("managed and pinned memory count as the host's") {
  void* managed = nullptr;
  void* pinned = nullptr;
  REQUIRE(cudaMallocManaged(&managed, 64) == cudaSuccess);
  REQUIRE(cudaMallocHost(&pinned, 64) == cudaSuccess);
  CHECK(cudaMemset(managed, 0, 64) == cudaSuccess);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  CHECK(plenum::detail::is_readable(managed));
  CHECK(plenum::detail::is_readable(pinned));
  CHECK(cudaFree(managed) == cudaSuccess);
  CHECK(cudaFreeHost(pinned) == cudaSuccess);
}
#endif

}  // namespace readable_tests
