#include "support/catch.hpp"

#include <plenum/detail/util/host_copy.hpp>

#include <algorithm>
#include <cstddef>
#include <random>
#include <vector>

TEST_CASE("host_copy moves just its bytes, wherever they lie in their pages") {
  constexpr std::size_t page = 4096;
  std::mt19937 random(1);
  std::vector<std::byte> before(5 * page);
  std::ranges::generate(before, [&] { return static_cast<std::byte>(random()); });
  for (const std::size_t bytes : {0U, 1U, 63U, 64U, 65U, 4096U, 5003U}) {
    for (std::size_t to = 2 * page; to < 2 * page + 40; ++to) {
      std::vector<std::byte> expected = before;
      for (std::size_t i = 0; i < bytes; ++i) expected[to + i] = before[3 + i];
      std::vector<std::byte> memory = before;
      plenum::detail::host_copy(&memory[to], &memory[3], bytes);
      CAPTURE(bytes, to);
      CHECK(std::ranges::equal(memory, expected));
    }
  }
}
