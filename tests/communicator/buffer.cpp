#include "support/rig.hpp"

#include <cstddef>
#include <limits>
#include <utility>
#include <vector>

namespace buffer_tests {

using buffer = plenum::buffer<int, rig::space>;

TEST_CASE("a buffer starts zeroed, is reduced in place, and outlives its communicator") {
  EACH_WAY();
  constexpr std::size_t count = 100'001;
  std::vector<buffer> buffers(3);
  std::vector<std::vector<int>> at_first(3, std::vector<int>(count, -1));
  rig::team(3, way.options).each([&](rig::member& mine) {
    buffer& x = buffers[mine.index()] = buffer(mine.comm, count);
    rig::transfer(at_first[mine.index()].data(), x.data(), count * sizeof(int));
    rig::transfer(x.data(), std::vector<int>(count, 5).data(), count * sizeof(int));
    mine.all_reduce(x);
  });

  CHECK(at_first == std::vector(3, std::vector<int>(count, 0)));
  for (const buffer& x : buffers) {
    std::vector<int> values(x.size());
    rig::transfer(values.data(), x.data(), count * sizeof(int));
    CHECK(values == std::vector<int>(count, 15));
  }
}

TEST_CASE("a buffer moves, may be empty, and refuses an impossible size") {
  rig::team ranks(1, {});
  buffer first(ranks[0].comm, 4);
  const int* const data = first.data();
  const buffer second = std::move(first);
  CHECK(second.data() == data);
  CHECK(first.empty());  // NOLINT(bugprone-use-after-move)
  CHECK(buffer(ranks[0].comm, 0).data() == nullptr);
  CHECK(rig::outcome::of([&] {
          buffer(ranks[0].comm, std::numeric_limits<std::size_t>::max() / 2);
        }) == rig::refusal("exceeds the address space"));
}

}  // namespace buffer_tests
