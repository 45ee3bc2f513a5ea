#include "support/rig.hpp"

#include <chrono>
#include <cstddef>
#include <vector>

TEST_CASE("messages of one size to one peer, or to oneself, are matched in order") {
  EACH_WAY();
  const std::size_t count = GENERATE(0U, 5U, 300'000U);
  rig::team ranks(2, way.options);
  std::vector<rig::array<int>> x;
  x.reserve(8);
  for (int i = 0; i < 8; ++i) x.emplace_back(ranks[i < 6 ? 0 : 1], std::vector(count, i));
  ranks.each([&](rig::member& mine) {
    if (mine.index() == 1) {
      CALL(mine, recv, x[6], 0);
      CALL(mine, recv, x[7], 0, plenum::tag{4});
      return;
    }
    plenum::group([&] {
      CALL(mine, recv, x[2], 0);
      CALL(mine, send, x[0], 1);
      CALL(mine, send, x[4], 0);
      CALL(mine, send, x[1], 1, plenum::tag{4});
      CALL(mine, send, x[5], 0);
      CALL(mine, recv, x[3], 0);
    });
  });
  for (std::size_t i = 0; const int value : {0, 1, 4, 5, 4, 5, 0, 1}) {
    CHECK(x[i++].read() == std::vector(count, value));
  }
}

TEST_CASE("one message of a group does not wait for another") {
  EACH_WAY();
  rig::team ranks(3, way.options);
  const auto x = rig::numbered(ranks, 200'000);
  const auto y = rig::numbered(ranks, 200'000);
  // Rank 1 gets to its second message only once rank 0 has delivered its own second.
  ranks.each([&](rig::member& mine) {
    if (mine.index() == 0) {
      plenum::group([&] {
        CALL(mine, send, x[0], 1);
        CALL(mine, send, x[0], 2);
      });
    } else if (mine.index() == 1) {
      CALL(mine, recv, y[1], 2);
      CALL(mine, recv, x[1], 0);
    } else {
      CALL(mine, recv, x[2], 0);
      CALL(mine, send, x[2], 1);
    }
  });
  CHECK(rig::all_are(x, 1));
  CHECK(rig::all_are({y[1]}, 1));
}

TEST_CASE("one thread passes messages round ranks that share a stream") {
  EACH_WAY();
  rig::team ranks(4, way.options);
  const auto x = rig::numbered(ranks, 50'000);
  const auto y = rig::numbered(ranks, 50'000);
  for (rig::member& mine : ranks) {
    if (rig::on_device && mine.index() >= 2) mine.stream = nullptr;
  }
  plenum::group([&] {
    for (rig::member& mine : ranks) {
      const int rank = mine.comm.rank();
      CALL(mine, send_recv, x[mine.index()], (rank + 1) % 4, y[mine.index()], (rank + 3) % 4);
      CALL(mine, inclusive_scan, y[mine.index()], x[mine.index()]);
    }
  });
  for (const rig::member& mine : ranks) mine.finish();
  for (std::size_t i = 0; const int total : {4, 5, 7, 10}) CHECK(rig::all_are({x[i++]}, total));
}

TEST_CASE("a message of another length, or on the device of another tag, is a mismatch") {
  EACH_WAY();
  const int tag = GENERATE(range(0, rig::on_device ? 2 : 1));
  rig::team ranks(2, way.options);
  const rig::array sent(ranks[0], std::vector<int>(50'000));
  const rig::array received(ranks[1], std::vector<int>(tag == 0 ? 49'999 : 50'000));
  const auto ends = ranks.outcomes([&](rig::member& mine) {
    mine.index() == 0 ? CALL(mine, send, sent, 1) : CALL(mine, recv, received, 0, plenum::tag{tag});
  });
  for (const rig::outcome& end : ends) {
    CHECK(end ==
          rig::failure{plenum::errc::mismatch, "rank 0 sends 50000 x int32 with tag{0} to rank 1"});
    CHECK(end ==
          rig::failure{plenum::errc::mismatch, tag == 0 ? "expects 49999 x" : "int32 with tag{1}"});
  }
}

TEST_CASE("two ranks that both send first time out, and the error suggests a group") {
  rig::team ranks(2, {.timeout = std::chrono::milliseconds(100)});
  const auto x = rig::numbered(ranks, 50'000);
  const auto ends = ranks.outcomes(
      [&](rig::member& mine) { CALL(mine, send, x[mine.index()], 1 - mine.comm.rank()); });
  for (const rig::outcome& end : ends) {
    CHECK(end == rig::failure{plenum::errc::timeout, "a cycle of sends"});
  }
}

TEST_CASE("a group may not send from memory that it receives into") {
  rig::team ranks(2, rig::ways().front().options);
  const auto x = rig::numbered(ranks, 5);
  CHECK(rig::outcome::of([&] {
          plenum::group([&] {
            CALL(ranks[0], recv, x[0], 1);
            CALL(ranks[0], send, x[0], 1);
          });
        }) == rig::refusal("travel at once"));
}
