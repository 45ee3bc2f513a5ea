#include "collective/hooks.hpp"
#include "support/rig.hpp"

#include <algorithm>

#if __has_include(<cuda_bf16.h>)
#include <cuda_bf16.h>
#endif

#include <cstddef>
#include <random>
#include <span>
#include <vector>

namespace decorations {

/// Whole numbers, whose sums are exact in any order.
std::vector<float> draw(std::size_t seed, std::size_t count) {
  std::mt19937_64 source(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(source() % 1000);
  return values;
}

struct arrays {
  std::vector<rig::array<float>> in;
  std::vector<rig::array<float>> residual;
  std::vector<rig::array<float>> out;

  arrays(rig::team& ranks, std::size_t inputs, std::size_t outputs) {
    for (const rig::member& mine : ranks) {
      in.emplace_back(mine, draw(mine.index(), inputs));
      residual.emplace_back(mine, draw(100 + mine.index(), outputs));
      out.emplace_back(mine, std::vector(outputs, -1.0F));
    }
  }
};

}  // namespace decorations

TEST_CASE("before and after act for the rank that passed them, whatever the others pass") {
  using namespace decorations;
  EACH_WAY();
  const std::size_t count = GENERATE(3U, 100'003U);
  const std::size_t plain = GENERATE(1U, 9U);  // the rank that passes neither
  const std::size_t skip = GENERATE(0U, 1U);
  CAPTURE(count, plain, skip);
  rig::team ranks(3, way.options);
  const arrays x(ranks, count, count - skip);
  std::vector<std::size_t> launches(3);
  ranks.each([&](rig::member& mine) {
    const std::size_t rank = mine.index();
    const auto in = std::span(x.in[rank].data(), count).subspan(skip);
    launches[rank] = (rank == plain ? CALL(mine, all_reduce, in, x.out[rank])
                                    : CALL(mine, all_reduce, in, x.out[rank],
                                           plenum::after(add{x.residual[rank].data()}),
                                           plenum::before(scale{static_cast<float>(rank + 2)})))
                         .launches;
  });

  std::vector<float> total(count - skip);
  for (std::size_t rank = 0; rank < 3; ++rank) {
    const std::vector<float> terms = draw(rank, count);
    for (std::size_t i = 0; i < total.size(); ++i) {
      total[i] += terms[i + skip] * static_cast<float>(rank == plain ? 1 : rank + 2);
    }
    CHECK((x.in[rank].read() == terms));
  }
  for (std::size_t rank = 0; rank < 3; ++rank) {
    std::vector<float> expected =
        rank == plain ? std::vector<float>(total.size()) : x.residual[rank].read();
    for (std::size_t i = 0; i < total.size(); ++i) expected[i] += total[i];
    CHECK((x.out[rank].read() == expected));
  }
#if defined(__CUDACC__)
  const bool one_gpu = ranks[0].comm.device() == ranks[1].comm.device();
  if (plain > 2 && one_gpu && way.options.peer_access) {
    CHECK(launches == std::vector<std::size_t>(3, 1));
  }
#endif
}

TEST_CASE("one thread may group calls with hooks on several communicators") {
  using namespace decorations;
  rig::team first(2, rig::ways().front().options);
  rig::team second(2, rig::ways().front().options);
  const arrays x(first, 1, 1);
  plenum::group([&] {
    for (const std::size_t rank : {0U, 1U}) {
      CALL(first[rank], all_reduce, x.in[rank], x.out[rank], plenum::before(scale{2}),
           plenum::after(add{x.in[rank].data()}));
      second[rank].barrier();
    }
  });
  first[1].finish();
  CHECK(x.out[1].read().front() == 2 * draw(0, 1).front() + 3 * draw(1, 1).front());
}

TEST_CASE("hooks leave the gaps between blocks alone, and the outputs of ranks that have none") {
  using namespace decorations;
  EACH_WAY();
  rig::team ranks(2, way.options);
  const arrays x(ranks, 2, 7);
  ranks.each([&](rig::member& mine) {
    const std::size_t rank = mine.index();
    CALL(mine, gather_v, x.in[rank], x.out[rank], {2, 2}, 1, plenum::offsets{4, 1},
         plenum::before(scale{static_cast<float>(rank + 2)}),
         plenum::after(add{x.residual[rank].data()}));
  });
  const std::vector first = draw(0, 2);
  const std::vector second = draw(1, 2);
  const std::vector r = x.residual[1].read();
  CHECK(x.out[0].read() == std::vector(7, -1.0F));
  CHECK(x.out[1].read() == std::vector<float>{-1, 3 * second[0] + r[1], 3 * second[1] + r[2], -1,
                                              2 * first[0] + r[4], 2 * first[1] + r[5], -1});
}

#if __has_include(<cuda_bf16.h>)
TEST_CASE("every call that reduces bfloat16 rounds it once") {
  EACH_WAY();
  const std::size_t count = GENERATE(1U, 30'000U);
  rig::team ranks(5, way.options);
  std::vector<rig::array<__nv_bfloat16>> x;
  for (const rig::member& mine : ranks) {
    x.emplace_back(mine, std::vector(8 * count, __float2bfloat16(mine.index() == 0 ? 256 : 1)));
  }
  ranks.each([&](rig::member& mine) {
    const auto part = [&](std::size_t first, std::size_t blocks) {
      return std::span(x[mine.index()].data() + first * count, blocks * count);
    };
    CALL(mine, reduce_scatter, part(0, 5), part(5, 1));
    CALL(mine, reduce, part(6, 1), part(6, 1), 4);
    CALL(mine, inclusive_scan, part(7, 1), part(7, 1));
  });
  const std::vector last = x[4].read();
  CHECK(std::ranges::all_of(std::span(last).last(3 * count),
                            [](__nv_bfloat16 sum) { return __bfloat162float(sum) == 260; }));
}

TEST_CASE("on the wire floats are rounded once on the way in, and once on the way out") {
  using namespace decorations;
  EACH_WAY();
  constexpr std::size_t count = 30'000;
  const auto rounded = [](float value) { return __bfloat162float(__float2bfloat16(value)); };
  rig::team ranks(3, way.options);
  const arrays x(ranks, count, count);
  const arrays y(ranks, count / 3, count);
  ranks.each([&](rig::member& mine) {
    const std::size_t rank = mine.index();
    CALL(mine, all_reduce, x.in[rank], x.out[rank], plenum::wire<__nv_bfloat16>);
    CALL(mine, all_gather_v, y.in[rank], y.out[rank], std::vector(3, count / 3),
         plenum::wire<__nv_bfloat16>);
  });
  std::vector<float> sums(count);
  std::vector<float> gathered;
  for (std::size_t rank = 0; rank < 3; ++rank) {
    for (std::size_t i = 0; const float term : draw(rank, count)) sums[i++] += rounded(term);
    for (const float term : draw(rank, count / 3)) gathered.push_back(rounded(term));
  }
  for (float& sum : sums) sum = rounded(sum);
  for (std::size_t rank = 0; rank < 3; ++rank) {
    CHECK((x.out[rank].read() == sums));
    CHECK((y.out[rank].read() == gathered));
  }
}
#endif
