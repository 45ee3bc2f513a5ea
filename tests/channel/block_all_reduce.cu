#include "support/rank_tools.hpp"

#include <plenum/channel/channel.cuh>
#include <plenum/detail/device/kernel_loader.cuh>

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

namespace block_all_reduce_tests {

using rig::expect;

constexpr int blocks = 5;
constexpr int threads = 70;
constexpr int items = 3;
constexpr std::size_t count = std::size_t{blocks} * threads * items;

/// Associative, but not commutative: the byte is a permutation of four things.
struct compose {
  __host__ __device__ std::uint8_t operator()(std::uint8_t first, std::uint8_t second) const {
    unsigned both = 0;
    for (unsigned i = 0; i < 8; i += 2) both |= (second >> 2 * (first >> i & 3U) & 3U) << i;
    return static_cast<std::uint8_t>(both);
  }
};

struct differing_bits {
  __host__ __device__ int operator()(int first, int second) const { return first ^ second; }
};

/// The first item goes by itself, after all have been reduced together.
template <class T, class Op>
__global__ void kernel(const plenum::block_all_reduce<T> all_reduce, T* values, Op op) {
  T* const mine = values + (std::size_t{blockIdx.x} * blockDim.x + threadIdx.x) * items;
  T held[items] = {mine[0], mine[1], mine[2]};
  if (!all_reduce(held, op) || !all_reduce(mine[0], op)) return;
  for (int i = 1; i < items; ++i) mine[i] = held[i];
}

/// The operations' constants can be named in a kernel.
__global__ void extremes(const plenum::block_all_reduce<int> all_reduce, int* values) {
  if (!all_reduce(values[0], plenum::maximum)) return;
  if (!all_reduce(values[1], plenum::commutative(plenum::minimum))) return;
  if (all_reduce(values[2], plenum::logical_or)) values[3] = plenum::sum(values[0], values[1]);
}

template <class T>
std::vector<T> values_of(int rank) {
  std::minstd_rand random(static_cast<unsigned>(rank) + 1);
  std::vector<T> values(count);
  for (T& next : values) next = static_cast<T>(static_cast<std::uint8_t>(random()));
  return values;
}

template <class T, class Op>
void check(rig::rank_tools& mine, Op op, int launched_blocks = blocks) {
  const plenum::all_reduce_channel<T> channel(mine.comm, blocks, std::size_t{threads} * items);
  plenum::buffer<T, plenum::device_space> values(mine.comm, count);
  plenum::detail::kernel_loader::load_one(reinterpret_cast<const void*>(&kernel<T, Op>));
  std::vector<T> expected = values_of<T>(0);
  for (int rank = 1; rank < mine.comm.size(); ++rank) {
    std::ranges::transform(expected, values_of<T>(rank), expected.begin(),
                           plenum::detail::canonical<T>(op));
  }
  for (int round = 0; round < 3; ++round) {
    std::vector<T> found = values_of<T>(mine.comm.rank());
    rig::transfer(values.data(), found.data(), count * sizeof(T));
    plenum::barrier(mine.comm.host());
    kernel<<<launched_blocks, launched_blocks == blocks ? threads : 1, 0, mine.stream.get()>>>(
        channel.view(), values.data(), op);
    mine.finish();
    rig::transfer(found.data(), values.data(), count * sizeof(T));
    expect(found == expected, "the left fold");
  }
}

TEST_CASE("blocks reduce their items with those of other ranks, in rank order") {
  const rig::layout where = GENERATE(rig::layout{"a0"}, rig::layout{"a0 a0 a0"},
                                     rig::layout{"a0 a0", false}, rig::layout{"a0 a1"});
  CAPTURE(where);
  CHECK(rig::all_succeeded(where.run([](rig::rank_tools& mine) {
    check<float>(mine, plenum::sum);
    check<std::uint8_t>(mine, compose{});
    check<int>(mine, plenum::commutative(differing_bits{}));
  })));
}

TEST_CASE("too many blocks fail the communicator, and a network is refused") {
  for (const rig::outcome& end : rig::layout{"a0 a0"}.run(
           [](rig::rank_tools& mine) { check<float>(mine, plenum::sum, blocks + 1); })) {
    CHECK(end == rig::failure{plenum::errc::invalid_usage, "more blocks or items"});
  }
  for (const rig::outcome& end :
       rig::layout{"a0 b1"}.run([](rig::rank_tools& mine) { check<float>(mine, plenum::sum); })) {
    CHECK(end == rig::refusal("all map each other"));
  }
}

TEST_CASE("a kernel may name a built-in operation") {
  CHECK(rig::all_succeeded(rig::layout{"a0 a0"}.run([](rig::rank_tools& mine) {
    plenum::buffer<int, plenum::device_space> values(mine.comm, 4);
    std::vector found(4, mine.comm.rank() + 5);
    rig::transfer(values.data(), found.data(), 4 * sizeof(int));
    plenum::detail::kernel_loader::load_one(reinterpret_cast<const void*>(&extremes));
    const plenum::all_reduce_channel<int> channel(mine.comm, 1, 1);
    extremes<<<1, 1, 0, mine.stream.get()>>>(channel.view(), values.data());
    mine.finish();
    rig::transfer(found.data(), values.data(), 4 * sizeof(int));
    expect(found == std::vector{6, 5, 1, 11}, "the results");
  })));
}

}  // namespace block_all_reduce_tests
