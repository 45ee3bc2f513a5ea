#include "collective/sum_trial.hpp"

#include <cstddef>
#include <span>
#include <vector>

using plenum::algorithm;
using rig::placement;

TEST_CASE("any count works on any number of ranks") {
  EACH_WAY();
  rig::team ranks(GENERATE(1, 2, 3, 4, 7, 8), way.options);
  const rig::trial sum = rig::sum_trial();
  sum.check(ranks);
  for (const std::size_t count :
       {0U, 1U, 2U, 73U, 255U, 256U, 257U, 4097U, rig::effort(65'536U), rig::effort(200'003U)}) {
    sum.check(ranks, count, placement::aligned, algorithm::automatic);
    sum.check(ranks, count, placement::skewed, algorithm::automatic);
  }
}

TEST_CASE("the LL protocol sends more than fits its buffer") {
  EACH_WAY();
  rig::team ranks(3, way.options);
  rig::sum_trial().check(ranks, 200'003, placement::skewed, algorithm::packets);
}

TEST_CASE("ten million floats work, aligned or not", "[.huge]") {
  EACH_WAY();
  rig::team ranks(3, way.options);
  rig::sum_trial().check(ranks, 10'556'587, GENERATE(placement::in_place, placement::skewed),
                         algorithm::automatic);
}

TEST_CASE("an empty buffer may have no address") {
  EACH_WAY();
  rig::team ranks(2, way.options);
  std::vector<plenum::stats> done(2);
  ranks.each([&](rig::member& mine) { done[mine.index()] = mine.all_reduce(std::span<int>()); });
  CHECK(done[0].bytes == 0);
  CHECK(done[1].transport == "p2p");
}

TEST_CASE("stats name the algorithm and count the bytes that crossed ranks") {
  plenum::options options = rig::ways().front().options;
  options.launch = plenum::launch::kernel_per_rank;
  rig::team ranks(4, options);
  const auto small = rig::numbered(ranks, 2);
  const auto large = rig::numbered(ranks, 1 << 20);
  std::vector<plenum::stats> few(4);
  std::vector<plenum::stats> many(4);
  ranks.each([&](rig::member& mine) {
    few[mine.index()] = mine.all_reduce(small[mine.index()]);
    many[mine.index()] = mine.all_reduce(large[mine.index()]);
  });
  constexpr std::size_t launches = rig::on_device ? 1 : 0;
  constexpr std::size_t peers = 3;
  constexpr std::size_t slice_bytes = 1 << 20;
  CHECK(few == std::vector(4, plenum::stats{algorithm::packets, "p2p", 1, peers * 8, launches}));
  CHECK(many == std::vector(4, plenum::stats{algorithm::direct, "p2p", 2, 2 * peers * slice_bytes,
                                             launches}));
}

TEST_CASE("a refused call names the cause and changes nothing") {
  EACH_WAY();
  rig::team ranks(2, way.options);
  const auto x = rig::numbered(ranks, 100);
  int* const data = x[0].data();
  const auto attempt = [&](auto... arguments) {
    return rig::outcome::of([&] { ranks[0].all_reduce(arguments...); });
  };

  CHECK(attempt(std::span(data, 10), std::span(data + 50, 11)) ==
        rig::refusal("the input has 10 elements and the output 11"));
  CHECK(attempt(std::span(data, 10), std::span(data + 9, 10)) == rig::refusal("overlap"));
  CHECK(attempt(std::span(data + 9, 10), std::span(data, 10)) == rig::refusal("overlap"));
  CHECK(attempt(std::span(static_cast<int*>(nullptr), 3)) == rig::refusal("null address"));
  CHECK(attempt(std::span(reinterpret_cast<int*>(reinterpret_cast<char*>(data) + 1), 3)) ==
        rig::refusal("not aligned"));
  CHECK(attempt(plenum::detail::space_span<int, rig::space>(data, static_cast<std::size_t>(-5))) ==
        rig::refusal("negative count"));

  ranks.each([&](rig::member& mine) { mine.all_reduce(x[mine.index()]); });
  CHECK(rig::all_are(x, 3));
}
