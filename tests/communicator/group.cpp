#include "support/rig.hpp"

#include <cstddef>
#include <stdexcept>

TEST_CASE("one thread drives all ranks in a group") {
  EACH_WAY();
  const int size = GENERATE(1, 2, 3, 4, 7, 8);
  rig::team ranks(size, way.options);
  const auto x = rig::numbered(ranks, GENERATE(as<std::size_t>{}, 3, 100'000));
  plenum::group([&] {
    for (rig::member& mine : ranks) {
      CHECK(mine.all_reduce(x[mine.index()]) == plenum::stats{});
      mine.barrier();
      mine.all_reduce(x[mine.index()]);
    }
  });
  for (const rig::member& mine : ranks) mine.finish();
  CHECK(rig::all_are(x, size * size * (size + 1) / 2));
}

TEST_CASE("groups nest, span communicators, and issue nothing before the outermost closes") {
  EACH_WAY();
  rig::team two(2, way.options);
  rig::team three(3, way.options);
  const auto x = rig::numbered(two, 10);
  const auto y = rig::numbered(three, 10);

  plenum::group_scope outer;
  plenum::group([&] {
    for (rig::member& mine : two) mine.all_reduce(x[mine.index()]);
  });
  two[1].finish();
  CHECK(x[1].read()[0] == 2);
  for (std::size_t rank = 3; rank-- > 0;) three[rank].all_reduce(y[rank], plenum::maximum);
  outer.close();

  for (const rig::member& mine : two) mine.finish();
  for (const rig::member& mine : three) mine.finish();
  CHECK(rig::all_are(x, 3));
  CHECK(rig::all_are(y, 3));
}

TEST_CASE("an exception drops a group's calls, and the communicator goes on") {
  EACH_WAY();
  rig::team ranks(2, way.options);
  const auto x = rig::numbered(ranks, 10);
  const auto give_up_halfway = [&] {
    ranks[0].all_reduce(x[0]);
    throw std::logic_error("halfway");
  };
  CHECK_THROWS_AS(plenum::group(give_up_halfway), std::logic_error);

  ranks.each([&](rig::member& mine) { mine.all_reduce(x[mine.index()]); });
  CHECK(rig::all_are(x, 3));
}

TEST_CASE("a mismatch within a group is thrown when it closes") {
  EACH_WAY();
  rig::team ranks(2, way.options);
  const auto x = rig::numbered(ranks, 10);
  const auto disagree = [&] {
    ranks[0].all_reduce(x[0]);
    ranks[1].barrier();
  };
  CHECK(rig::outcome::of([&] { plenum::group(disagree); }) ==
        rig::failure{plenum::errc::mismatch, "barrier()"});
}
