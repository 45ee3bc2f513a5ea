#include "support/rig.hpp"

#include <cstddef>
#include <stdexcept>
#include <vector>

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

TEST_CASE("calls on one buffer keep their order across communicators") {
  EACH_WAY();
  plenum::options options = way.options;
  if (rig::on_device) options.devices = {0, 0};
  rig::team rows[] = {{2, options}, {2, options}};
  rig::team columns[] = {{2, options}, {2, options}};
  std::vector<rig::array<int>> x;
  for (const int value : {1, 10, 100, 1000}) x.emplace_back(rows[0][0], std::vector{value});
  const auto row = [&](std::size_t index) -> rig::member& { return rows[index / 2][index % 2]; };
  const auto column = [&](std::size_t index) -> rig::member& {
    return columns[index % 2][index / 2];
  };

  plenum::group([&] {
    for (std::size_t index = 0; index < 4; ++index) {
      column(index).stream = row(index).stream;
      row(index).all_reduce(x[index]);
      column(index).all_reduce(x[index]);
    }
  });
  for (std::size_t index = 0; index < 4; ++index) column(index).finish();
  CHECK(rig::all_are(x, 1111));

  const auto cross = [&] {
    rows[0][0].all_reduce(x[0]);
    rows[1][0].all_reduce(x[0]);
    rows[1][1].all_reduce(x[1]);
    rows[0][1].all_reduce(x[1]);
  };
  CHECK(rig::outcome::of([&] { plenum::group(cross); }) == rig::refusal("in different orders"));
  CHECK(rig::all_are(x, 1111));
}

TEST_CASE("a call that does not see the open group cannot overtake the calls that it holds") {
  rig::team ranks(1, rig::ways().front().options);
  const auto x = rig::numbered(ranks, 1);
  const auto from_elsewhere = [&] {
    return ranks.outcomes([&](rig::member& mine) { mine.all_reduce(x[0]); })[0];
  };
  plenum::group([&] {
    ranks[0].all_reduce(x[0]);
    CHECK(from_elsewhere() == rig::refusal("does not see the group"));
  });
  CHECK(!from_elsewhere().code);
}

TEST_CASE("a rank may not receive into what another rank of the group sends at once") {
  rig::team ranks(2, rig::ways().front().options);
  const auto x = rig::numbered(ranks, 1);
  const auto clash = [&] {
    CALL(ranks[0], send, x[0], 1);
    CALL(ranks[1], recv, x[0], 0);
  };
  CHECK(rig::outcome::of([&] { plenum::group(clash); }) == rig::refusal("of rank 1 and rank 0"));
}
