#include "support/trial.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <thread>
#include <vector>

namespace all_reduce_order_tests {

namespace {

using word = std::uint32_t;

enum class kind { barrier, sum, exclusive_or };

/// A call on part of a buffer that earlier calls have written, so any error shows at the end.
struct step {
  kind what;
  plenum::algorithm algorithm;
  std::size_t first;
  std::size_t count;
  std::size_t communicator;
};

constexpr std::size_t length = 40'000;

std::vector<step> draw_steps(std::size_t steps, std::size_t communicators) {
  rig::random source(steps);
  std::vector<step> all(steps);
  for (step& next : all) {
    const std::size_t count = source() % (length >> source() % 15);
    next = {static_cast<kind>(source() % 3), static_cast<plenum::algorithm>(source() % 3),
            source() % (length - count), count, source() % communicators};
  }
  return all;
}

/// A rank's buffer is two halves, and a call reduces from one into the other. Each rank is shifted
/// by its own amount, or all would soon hold the same data.
std::size_t source_of(const step& next, std::size_t rank) {
  return next.count % 2 * length + next.first * (rank + 1) % (length - next.count);
}
std::size_t target_of(const step& next, std::size_t rank) {
  return (next.count + 1) % 2 * length + next.first * (rank + 2) % (length - next.count);
}

void replay(const std::vector<step>& steps, std::vector<std::vector<word>>& buffers) {
  for (const step& next : steps) {
    for (std::size_t i = 0; next.what != kind::barrier && i < next.count; ++i) {
      word total = 0;
      for (std::size_t rank = 0; rank < buffers.size(); ++rank) {
        const word term = buffers[rank][source_of(next, rank) + i];
        total = next.what == kind::sum ? total + term : total ^ term;
      }
      for (std::size_t rank = 0; rank < buffers.size(); ++rank) {
        buffers[rank][target_of(next, rank) + i] = total;
      }
    }
  }
}

void check_steps(const rig::way& way, int size, std::size_t step_count, std::size_t communicators) {
  const std::vector<step> steps = draw_steps(step_count, communicators);
  std::vector<rig::team> teams;
  while (teams.size() < communicators) teams.emplace_back(size, way.options);

  rig::random source(1);
  std::vector<std::vector<word>> expected;
  std::vector<rig::array<word>> buffers;
  for (const rig::member& mine : teams[0]) {
    std::ranges::generate(expected.emplace_back(2 * length),
                          [&] { return static_cast<word>(source()); });
    buffers.emplace_back(mine, expected.back());
    for (rig::team& other : teams) other[mine.index()].stream = mine.stream;
  }

  teams[0].each([&](const rig::member& first) {
    const std::size_t rank = first.index();
    rig::random delays(rank);
    for (const step& next : steps) {
      if (delays() % 64 == 0) {
        std::this_thread::sleep_for(std::chrono::microseconds(delays() % 500));
      }
      rig::member& mine = teams[next.communicator][rank];
      const std::span in(buffers[rank].data() + source_of(next, rank), next.count);
      const std::span out(buffers[rank].data() + target_of(next, rank), next.count);
      if (next.what == kind::barrier) mine.barrier();
      if (next.what == kind::sum) mine.all_reduce(in, out, next.algorithm);
      if (next.what == kind::exclusive_or) {
        mine.all_reduce(in, out, plenum::bit_xor, next.algorithm);
      }
    }
  });

  replay(steps, expected);
  for (std::size_t rank = 0; rank < buffers.size(); ++rank) {
    const bool right = buffers[rank].read() == expected[rank];
    CHECK(right);
  }
}

}  // namespace

// The sizes are odd, so that no sum or exclusive or of equal terms loses a bit.
TEST_CASE("thousands of random calls with no synchronisation between them are right") {
  EACH_WAY();
  check_steps(way, GENERATE(3, 7), rig::effort(3000U), 1);
}

TEST_CASE("two communicators can be used together") {
  EACH_WAY();
  check_steps(way, 3, rig::effort(1000U), 2);
}

}  // namespace all_reduce_order_tests
