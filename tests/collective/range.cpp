#include "support/rig.hpp"

#if defined(__CUDACC__)
#include <plenum/collective/range.cuh>

#include <thrust/iterator/counting_iterator.h>
#endif

#if __has_include(<cuda_bf16.h>)
#include <cuda_bf16.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

namespace spread {

using word = std::uint32_t;

/// Composes maps x -> a x + b, each in the halves of a word. It does not commute.
struct chain {
  PLENUM_HOST_DEVICE word operator()(word f, word g) const {
    return ((f >> 16) * (g >> 16)) << 16 | (((f & 0xffff) * (g >> 16) + g) & 0xffff);
  }
};

/// An affine map whose operator composes.
struct map {
  word bits;
  PLENUM_HOST_DEVICE friend map operator*(map f, map g) { return {chain{}(f.bits, g.bits)}; }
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

TEST_CASE("a built-in operation on a user's type takes a range in order") {
  using spread::map;
  rig::team ranks(1, rig::ways().front().options);
  std::mt19937 source(4);
  std::vector<map> maps(70'001);
  for (map& next : maps) next = {static_cast<spread::word>(source()) | 0x10000};
  const rig::array<map> part(ranks[0], maps);
  constexpr map initial{0x30005};
  CHECK(
      CALL(ranks[0], reduce_range, part.data(), part.data() + part.size(), initial, plenum::product)
          .bits == std::accumulate(maps.begin(), maps.end(), initial, std::multiplies{}).bits);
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

TEST_CASE("ranks that make different calls on a range are told so") {
  using spread::chain;
  using spread::word;
  const auto [twist, message] = GENERATE(table<int, const char*>({{0, "uint32, maximum"},
                                                                  {1, "uint32, minimum"},
                                                                  {2, "no init"},
                                                                  {3, "an init with digest"},
                                                                  {4, "an init with digest"}}));
  rig::team ranks(2, rig::ways().front().options);
  const rig::array<word> x[] = {{ranks[0], {1, 5}}, {ranks[1], {11, 15}}};
  const auto ends = ranks.outcomes([&, twist = twist](rig::member& mine) {
    word* const first = x[mine.index()].data();
    word* const last = first + 2;
    const bool is_odd = mine.index() == 1;
    if (twist == 0 && is_odd) {
      CALL(mine, reduce_range, first, last, word{}, chain{});
    } else if (twist < 2) {
      is_odd ? CALL(mine, arg_min, first, last) : CALL(mine, arg_max, first, last);
    } else if (twist == 4) {
      CALL(mine, reduce_range, first, last, word{is_odd}, chain{});
    } else if (twist == 2 && is_odd) {
      CALL(mine, inclusive_scan_range, first, last, first, chain{});
    } else {
      CALL(mine, exclusive_scan_range, first, last, first, word{is_odd}, chain{});
    }
    if (!rig::on_device) plenum::barrier(mine.comm);  // The first rank of a scan has not waited.
  });
  for (const rig::outcome& end : ends) CHECK(end == rig::failure{plenum::errc::mismatch, message});
}

TEST_CASE("a logical operation on a range gives 0 or 1, for the first element and init too") {
  rig::team ranks(1, rig::ways().front().options);
  rig::member& mine = ranks[0];
  const rig::array<int> in(mine, {5, 7, 0});
  const rig::array<int> out(mine, {-1, -1, -1});
  CALL(mine, inclusive_scan_range, in.data(), in.data() + 3, out.data(), plenum::logical_and);
  mine.finish();
  CHECK(out.read() == std::vector{1, 1, 0});
  CALL(mine, exclusive_scan_range, in.data(), in.data() + 3, out.data(), 9, plenum::logical_and);
  mine.finish();
  CHECK(out.read() == std::vector{1, 1, 1});
  CHECK(CALL(mine, reduce_range, in.data(), in.data(), 9, plenum::logical_and) == 1);
}

#if __has_include(<cuda_bf16.h>)
TEST_CASE("a range of small floats is rounded once") {
  constexpr std::size_t count = 1000;  // a sum of ones in bfloat16 stops at 256
  rig::team ranks(2, rig::ways().front().options);
  const std::vector ones(count, __float2bfloat16(1));
  const rig::array<__nv_bfloat16> x[] = {{ranks[0], ones}, {ranks[1], ones}};
  float sums[2] = {};
  ranks.each([&](rig::member& mine) {
    __nv_bfloat16* const first = x[mine.index()].data();
    sums[mine.index()] =
        __bfloat162float(CALL(mine, reduce_range, first, first + count, __float2bfloat16(0)));
    CALL(mine, inclusive_scan_range, first, first + count, first);
  });
  for (const std::size_t rank : {0U, 1U}) {
    CHECK(sums[rank] == 2 * count);
    std::size_t terms = rank * count;
    CHECK(std::ranges::all_of(x[rank].read(), [&](__nv_bfloat16 prefix) {
      return __bfloat162float(prefix) ==
             __bfloat162float(__float2bfloat16(static_cast<float>(++terms)));
    }));
  }
}

TEST_CASE("a NaN among small floats is their maximum, wherever in the range it lies") {
  const std::size_t holder = GENERATE(0U, 1U);
  rig::team ranks(2, rig::ways().front().options);
  const auto part = [&](std::size_t rank) {
    const __nv_bfloat16 five = __float2bfloat16(5);
    return rig::array<__nv_bfloat16>(ranks[rank],
                                     {five, rank == holder ? __float2bfloat16(NAN) : five, five});
  };
  const rig::array<__nv_bfloat16> x[] = {part(0), part(1)};
  float greatest[2] = {};
  plenum::located<__nv_bfloat16> found[2] = {};
  ranks.each([&](rig::member& mine) {
    const __nv_bfloat16* const first = x[mine.index()].data();
    greatest[mine.index()] = __bfloat162float(
        CALL(mine, reduce_range, first, first + 3, __float2bfloat16(0), plenum::maximum));
    found[mine.index()] = CALL(mine, arg_max, first, first + 3);
  });
  for (const std::size_t rank : {0U, 1U}) {
    CHECK(std::isnan(greatest[rank]));
    CHECK(std::cmp_equal(found[rank].rank, holder));
    CHECK(found[rank].index == 1);
  }
}
#endif

#if defined(__CUDACC__)
TEST_CASE("a range may come from Thrust's iterators") {
  rig::team ranks(2, rig::ways().front().options);
  int sums[2] = {};
  ranks.each([&](rig::member& mine) {
    const thrust::counting_iterator first(1000 * mine.comm.rank());
    sums[mine.index()] = CALL(mine, reduce_range, first, first + 1000, 5);
  });
  for (const int sum : sums) CHECK(sum == 5 + 1999 * 1000);
}
#endif
