#include "support/gpu.cuh"

#include <plenum/detail/device/kernels/copy.cuh>

#include <algorithm>
#include <cstddef>
#include <random>
#include <vector>

namespace device_copy_tests {

constexpr std::size_t skews = 16;

enum class loop { move, scope };

/// A number of threads that is no multiple of a warp.
struct ragged_scope {
  __device__ static unsigned thread() { return threadIdx.x; }
  __device__ static unsigned threads() { return 45; }
};

/// A block for each pair of skews copies into a `room` of its own.
__global__ void copy_at_all_skews(std::byte* to, const std::byte* from, std::size_t bytes,
                                  std::size_t room, loop chosen) {
  to += blockIdx.x * room + blockIdx.x / skews;
  from += blockIdx.x % skews;
  if (chosen == loop::move) {
    plenum::detail::device_move(plenum::detail::single_copy{to, from, bytes}, 0, 1);
  } else if (threadIdx.x < ragged_scope::threads()) {
    plenum::detail::device_copy<ragged_scope>(to, from, bytes);
  }
}

TEST_CASE("a copy between any two addresses moves its bytes and no others") {
  rig::team ranks(1, rig::ways().front().options);
  const loop chosen = GENERATE(loop::move, loop::scope);
  std::mt19937 source(5);
  for (const std::size_t bytes : {0U, 15U, 16U, 33U, 511U, 512U, 529U, 2047U, 2048U, 9999U}) {
    CAPTURE(chosen, bytes);
    const std::size_t room = (bytes / skews + 3) * skews;
    std::vector<std::byte> input(room);
    std::ranges::generate(input, [&] { return static_cast<std::byte>(source()); });
    std::vector expected(skews * skews * room, std::byte{0xa5});
    const rig::array<std::byte> from(ranks[0], input);
    const rig::array<std::byte> to(ranks[0], expected);
    copy_at_all_skews<<<skews * skews, 64>>>(to.data(), from.data(), bytes, room, chosen);
    rig::cuda(cudaDeviceSynchronize());

    for (std::size_t pair = 0; pair < skews * skews; ++pair) {
      std::copy_n(&input[pair % skews], bytes, &expected[pair * room + pair / skews]);
    }
    CHECK((to.read() == expected));
  }
}

}  // namespace device_copy_tests
