#include "support/rig.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

using plenum::offsets;
using rig::refusal;

TEST_CASE("bad arguments are refused with their values, and change nothing") {
  rig::team ranks(2, rig::ways().front().options);
  const auto x = rig::numbered(ranks, 100);
  rig::member& mine = ranks[1];
  const auto part = [&](std::size_t first, std::size_t count) {
    return std::span(x[1].data() + first, count);
  };
  const auto a = part(0, 10);
  const auto b = part(20, 10);
  const auto both = part(40, 20);

#define REFUSED(text, ...) \
  CHECK(rig::outcome::of([&] { CALL(mine, __VA_ARGS__); }) == refusal(text))
  REFUSED("the root is 2, but the ranks are 0 to 1", reduce, a, b, 2);
  REFUSED("the root is -1", broadcast, a, -1);
  REFUSED("the peer is 7", send, a, 7);
  REFUSED("an output of 2, all of one length, but the input has 10 elements and the output 10",
          all_gather, a, b);
  REFUSED("the input has 9 elements and the output 9", all_to_all, part(0, 9), part(20, 9));
  REFUSED("the input has 20 elements and the output 9", scatter, both, part(0, 9), 1);
  REFUSED("this rank's block, at element 10 of the output", all_gather, part(40, 10), both);
  REFUSED("this rank's block, at element 10 of the input", reduce_scatter, both, part(45, 10));
  REFUSED("overlap; pass two that lie apart", all_to_all, a, a);
  REFUSED("overlap; pass one buffer", inclusive_scan, a, part(1, 10));
  REFUSED("send_recv overlap", send_recv, a, 0, part(9, 10), 0);
  REFUSED("the output has 3 counts for 2 ranks", all_gather_v, a, both, {1, 10, 1});
  REFUSED("the output has 1 offsets for 2 ranks", all_gather_v, a, both, {1, 10}, offsets{0});
  REFUSED("has 10 elements from 11 on, but the output has only 20", all_gather_v, a, both,
          {11, 10});
  REFUSED("18446744073709551615 elements", all_gather_v, a, both, std::vector{-1, 10});
  REFUSED("gives itself 10 elements, but expects 9", gather_v, a, both, {1, 9}, 1);
  REFUSED("blocks of ranks 0 and 1 overlap in the output, at element 4", all_gather_v, a, both,
          {5, 10}, offsets{0, 4});
  REFUSED("two lists of offsets", all_to_all_v, a, {5, 5}, b, {5, 5}, offsets{0, 5});
  REFUSED("one list of offsets", all_gather_v, a, both, {1, 10}, offsets({0, 1}, {0, 1}));
  REFUSED("algorithm::ring does not apply to gather", gather, a, both, 0, plenum::algorithm::ring);
  REFUSED("algorithm::copy_engines does not apply to all_reduce", all_reduce, a,
          plenum::algorithm::copy_engines);
  if (rig::on_device) {
    REFUSED("with no other end", send, a, 1);
  }
  if (!rig::can_use_pageable_memory()) {
    std::vector<int> pageable(20);
    REFUSED("the output of a device call is not device memory", all_gather, a, std::span(pageable));
    REFUSED("is not device memory", recv, std::span(pageable), 0);
  }
#undef REFUSED

  ranks.each([&](rig::member& each) { CALL(each, broadcast, x[each.index()], 1); });
  CHECK(rig::all_are(x, 2));
}

TEST_CASE("two lists of one offset each serve a single rank") {
  using communicator = plenum::communicator<plenum::host_space, plenum::transport::p2p>;
  auto ranks = plenum::make_local<communicator>(1);
  const std::vector in{1, 2, 3};
  std::vector out(4, -1);
  // NOLINTNEXTLINE(clang-diagnostic-braced-scalar-init)
  plenum::all_to_all_v(ranks[0], in, {2}, out, {2}, offsets{{1}, {2}});
  CHECK(out == std::vector{-1, -1, 2, 3});
}

TEST_CASE("ranks that name different roots or counts are told both") {
  EACH_WAY();
  const bool of_roots = GENERATE(true, false);
  rig::team ranks(3, way.options);
  const auto in = rig::numbered(ranks, 9000);
  const auto out = rig::numbered(ranks, 9000);
  const auto ends = ranks.outcomes([&](rig::member& mine) {
    const std::size_t from_first = mine.index() == 2 ? 2999 : 3000;
    of_roots ? CALL(mine, broadcast, in[mine.index()], mine.index() == 2 ? 1 : 0)
             : CALL(mine, all_to_all_v, in[mine.index()], {3000, 3000, 3000}, out[mine.index()],
                    {from_first, 3000, 3000});
    mine.finish();
  });
  for (const rig::outcome& end : ends) {
    CHECK(end == rig::failure{plenum::errc::mismatch,
                              of_roots ? "rank 2 called broadcast(9000 x int32, root 1), ranks 0, "
                                         "1 called broadcast(9000 x int32, root 0)"
                                       : "rank 0 sends 3000 x int32 in all_to_all_v to rank 2, "
                                         "which expects 2999 x int32"});
  }
}

TEST_CASE("ranks that start an exclusive scan from different values are told so") {
  rig::team ranks(3, rig::ways().front().options);
  const auto x = rig::numbered(ranks, 9000);
  const auto ends = ranks.outcomes([&](rig::member& mine) {
    CALL(mine, exclusive_scan, x[mine.index()], x[mine.index()], mine.index() == 2 ? 1 : 0);
  });
  for (const rig::outcome& end : ends) {
    CHECK(end == rig::failure{plenum::errc::mismatch, "sum, an init with digest"});
    CHECK(end.ranks == std::vector{2});
  }
}

TEST_CASE("lists too long for a kernel's parameters reach it all the same") {
  const std::size_t size = GENERATE(18U, 66U);
  plenum::options options = rig::ways().front().options;
  if (size == 18) options.launch = plenum::launch::kernel_per_rank;
  rig::team ranks(static_cast<int>(size), options);
  const std::size_t count = GENERATE(2U, 3000U);
  const auto in = rig::numbered(ranks, size * count);
  const auto out = rig::numbered(ranks, size * count);
  ranks.each(
      [&](rig::member& mine) { CALL(mine, all_to_all, in[mine.index()], out[mine.index()]); });
  std::vector<int> expected;
  for (std::size_t rank = 0; rank < size; ++rank) {
    expected.insert(expected.end(), count, static_cast<int>(rank) + 1);
  }
  CHECK(std::ranges::all_of(out,
                            [&](const rig::array<int>& mine) { return mine.read() == expected; }));
}

TEST_CASE("an all-gather past 4 GiB puts every block in its place", "[.huge]") {
  constexpr std::size_t block = (std::size_t{1} << 31) + 4099;
  constexpr std::size_t sample = 1 << 16;
  if (!rig::has_room(4 * block)) std::_Exit(77);
  for (const rig::way& way : std::span(rig::ways()).first(rig::on_device ? 2 : 1)) {
    CAPTURE(way);
    rig::team ranks(2, way.options);
    const std::shared_ptr<std::byte> memory[] = {rig::allocate(ranks[0], 2 * block),
                                                 rig::allocate(ranks[1], 2 * block)};
    std::vector<unsigned char> pattern(sample + 8);
    for (std::size_t i = 0; i < pattern.size(); ++i) {
      pattern[i] = static_cast<unsigned char>(i * i % 251);
    }
    const rig::bytes poison(sample, rig::memory::poison);
    const std::size_t places[] = {0, block / 3, block - sample};
    const auto for_each_sample = [&](const auto& visit) {
      for (std::size_t i = 0; i < 6; ++i) {
        visit(i / 3, i / 3 * block + places[i % 3], pattern.data() + i);
      }
    };
    for_each_sample([&](std::size_t owner, std::size_t at, const void* data) {
      rig::transfer(memory[owner].get() + at, data, sample);
      rig::transfer(memory[1 - owner].get() + at, poison.data(), sample);
    });
    ranks.each([&](rig::member& mine) {
      const std::span whole(memory[mine.index()].get(), 2 * block);
      CALL(mine, all_gather, whole.subspan(mine.index() * block, block), whole);
    });
    for_each_sample([&](std::size_t owner, std::size_t at, const void* data) {
      rig::bytes got(sample);
      rig::transfer(got.data(), memory[1 - owner].get() + at, sample);
      CHECK(std::memcmp(got.data(), data, sample) == 0);
    });
  }
}
