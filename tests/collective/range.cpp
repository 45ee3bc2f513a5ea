#include "support/rig.hpp"

#if defined(__CUDACC__)
#include <plenum/collective/range.cuh>
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

namespace spread {

using word = std::uint32_t;

/// Composes maps x -> a x + b, each in the halves of a word. It does not commute.
struct chain {
  PLENUM_HOST_DEVICE word operator()(word f, word g) const {
    return ((f >> 16) * (g >> 16)) << 16 | (((f & 0xffff) * (g >> 16) + g) & 0xffff);
  }
};

}  // namespace spread

TEST_CASE("a range across ranks is reduced and scanned as if it were in one place") {
  using namespace spread;
  EACH_WAY();
  const auto sizes = GENERATE(std::vector<std::size_t>{0, 70'001, 0, 5},
                              std::vector<std::size_t>{1, 2}, std::vector<std::size_t>{0, 0});
  rig::team ranks(static_cast<int>(sizes.size()), way.options);
  std::mt19937 source(3);
  std::vector<word> whole;
  std::vector<rig::array<word>> parts;
  std::vector<rig::array<word>> prefixes;
  for (const rig::member& mine : ranks) {
    std::vector<word> part(sizes[mine.index()]);
    // Few values, so that the greatest ties.
    for (word& value : part) value = (static_cast<word>(source()) & 0x30000f) | 0x10000;
    whole.insert(whole.end(), part.begin(), part.end());
    parts.emplace_back(mine, part);
    prefixes.emplace_back(mine, std::vector<word>(part.size(), 0xa5a5a5a5));
  }

  constexpr word initial = 0x30005;
  std::vector<word> chained(sizes.size());
  std::vector<plenum::located<word>> greatest(sizes.size());
  std::vector<plenum::located<word>> least(sizes.size());
  ranks.each([&](rig::member& mine) {
    word* const first = parts[mine.index()].data();
    word* const last = first + sizes[mine.index()];
    chained[mine.index()] = CALL(mine, reduce_range, first, last, initial, chain{});
    greatest[mine.index()] = CALL(mine, arg_max, first, last);
    least[mine.index()] = CALL(mine, arg_min, first, last);
    CALL(mine, inclusive_scan_range, first, last, prefixes[mine.index()].data(), chain{});
    CALL(mine, exclusive_scan_range, first, last, first, initial, chain{});
  });

  const auto joined = [](const std::vector<rig::array<word>>& arrays) {
    std::vector<word> all;
    for (const rig::array<word>& part : arrays) {
      std::ranges::copy(part.read(), std::back_inserter(all));
    }
    return all;
  };
  std::vector<word> expected(whole.size());
  std::partial_sum(whole.begin(), whole.end(), expected.begin(), chain{});
  CHECK((joined(prefixes) == expected));
  std::exclusive_scan(whole.begin(), whole.end(), expected.begin(), initial, chain{});
  CHECK((joined(parts) == expected));
  CHECK(chained ==
        std::vector(sizes.size(), std::accumulate(whole.begin(), whole.end(), initial, chain{})));

  const auto check_found = [&](const std::vector<plenum::located<word>>& answers, auto best) {
    for (const auto& [value, rank, index] : answers) {
      REQUIRE((rank == -1) == whole.empty());
      if (whole.empty()) continue;
      CHECK(value == *best);
      CHECK(std::accumulate(sizes.begin(), sizes.begin() + rank, index) ==
            static_cast<std::size_t>(best - whole.begin()));
    }
  };
  check_found(greatest, std::ranges::max_element(whole));
  check_found(least, std::ranges::min_element(whole));
}

TEST_CASE("ranks that reduce a range by different built-in operations are told so") {
  rig::team ranks(2, rig::ways().front().options);
  const auto x = rig::numbered(ranks, 5);
  const auto ends = ranks.outcomes([&](rig::member& mine) {
    const int* const first = x[mine.index()].data();
    mine.index() == 0 ? CALL(mine, reduce_range, first, first + 5, 0)
                      : CALL(mine, reduce_range, first, first + 5, 0, plenum::maximum);
  });
  CHECK(ends[0] == rig::failure{plenum::errc::mismatch, "int32, maximum"});
}
