#include "support/rig.hpp"

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

using namespace std::chrono_literals;
using plenum::errc;

namespace {

/// Rank 2 of four makes the `odd` call, and the others sum `count` ints.
void check_mismatch(std::size_t count, std::string_view message,
                    const std::function<void(rig::member&, std::span<int>)>& odd) {
  for (const rig::way& way : rig::ways()) {
    CAPTURE(way, count);
    rig::team ranks(4, way.options);
    const auto x = rig::numbered(ranks, count);
    const auto outcomes = ranks.outcomes([&](rig::member& mine) {
      const std::span data(x[mine.index()].data(), count);
      if (mine.index() == 2) return odd(mine, data);
      mine.all_reduce(data);
    });
    for (const rig::outcome& got : outcomes) {
      CHECK(got == rig::failure{errc::mismatch, message});
      CHECK(got.ranks == std::vector{2});
    }
  }
}

}  // namespace

TEST_CASE("ranks that disagree are all told who called what") {
  check_mismatch(409'600,
                 "call 1: rank 2 called all_reduce(409598 x int32, sum), "
                 "ranks 0, 1, 3 called all_reduce(409600 x int32, sum)",
                 [](rig::member& mine, std::span<int> x) { mine.all_reduce(x.subspan(2)); });
  check_mismatch(409'600, "all_reduce(1 x int32",
                 [](rig::member& mine, std::span<int> x) { mine.all_reduce(x.first(1)); });

  const std::size_t count = GENERATE(as<std::size_t>{}, 1, 409'600);
  check_mismatch(count, "x float, sum", [](rig::member& mine, std::span<int> x) {
    mine.all_reduce(std::span(reinterpret_cast<float*>(x.data()), x.size()));
  });
  check_mismatch(count, "x uint32, sum", [](rig::member& mine, std::span<int> x) {
    mine.all_reduce(std::span(reinterpret_cast<unsigned*>(x.data()), x.size()));
  });
  check_mismatch(count, "int32, bit_or",
                 [](rig::member& mine, std::span<int> x) { mine.all_reduce(x, plenum::bit_or); });
  check_mismatch(count, "reproducible", [](rig::member& mine, std::span<int> x) {
    mine.all_reduce(x, plenum::reproducible);
  });
  check_mismatch(count, "rank 2 called barrier()",
                 [](rig::member& mine, std::span<int> /*x*/) { mine.barrier(); });
}

TEST_CASE("a rank that never calls is named after the timeout, and the failure sticks") {
  EACH_WAY();
  plenum::options options = way.options;
  options.timeout = 200ms;
  rig::team ranks(3, options);
  const auto x = rig::numbered(ranks, GENERATE(as<std::size_t>{}, 1, 100'000));

  const auto outcomes = ranks.outcomes([&](rig::member& mine) {
    while (mine.index() == 1 && !mine.comm.status()) std::this_thread::sleep_for(1ms);
    mine.all_reduce(x[mine.index()]);
  });
  for (const rig::outcome& got : outcomes) {
    CHECK(got == rig::failure{errc::timeout, "waited 0.2 s"});
    CHECK(got.ranks == std::vector{1});
  }
  CHECK(ranks[2].comm.status() == errc::timeout);
  CHECK(rig::outcome::of([&] { ranks[2].barrier(); }) == rig::failure{errc::timeout, "rank 1"});
}

TEST_CASE("the timeout does not run between calls") {
  EACH_WAY();
  plenum::options options = way.options;
  options.timeout = 1s;
  rig::team ranks(1, options);
  ranks[0].barrier();
  std::this_thread::sleep_for(1100ms);
  ranks[0].barrier();
  ranks[0].finish();
  CHECK(!ranks[0].comm.status());
}

TEST_CASE("abort from another thread ends every wait, and on_error runs once on each rank") {
  EACH_WAY();
  std::atomic<int> reports = 0;
  plenum::options options = way.options;
  options.timeout = std::chrono::hours::max();
  options.on_error = [&](const plenum::error& cause) {
    reports += cause.code() == errc::aborted ? 1 : 100;
  };
  {
    rig::team ranks(3, options);
    const auto outcomes = ranks.outcomes([&](rig::member& mine) {
      if (mine.index() != 2) return static_cast<void>(mine.barrier());
      std::this_thread::sleep_for(20ms);
      ranks[0].comm.abort();
    });
    CHECK(outcomes[0] == rig::failure{errc::aborted, "rank 0 aborted"});
    CHECK(outcomes[1] == rig::failure{errc::aborted, "rank 0 aborted"});
    CHECK(ranks[0].comm.status() == errc::aborted);
  }
  CHECK(reports == 3);
}

TEST_CASE("a rank that leaves while others wait is lost, whatever the timeout") {
  EACH_WAY();
  plenum::options options = way.options;
  options.timeout = std::chrono::hours::max();
  const auto outcomes = rig::team(3, options).outcomes([&](rig::member& mine) {
    mine.barrier();
    if (mine.index() == 1) {
      mine.comm = {};
    } else {
      mine.barrier();
    }
  });
  CHECK(outcomes[0] == rig::failure{errc::peer_lost, "rank 1"});
  CHECK(outcomes[2].ranks == std::vector{1});
}

TEST_CASE("on_error may ask every rank for its status") {
  std::vector<rig::communicator> comms;
  std::atomic<int> answers = 0;
  const auto ask_all = [&](const plenum::error& /*cause*/) {
    std::this_thread::sleep_for(30ms);  // until the other ranks are in the callback too
    for (const rig::communicator& comm : comms) answers += comm.status() == errc::aborted ? 1 : 0;
  };
  comms = plenum::make_local<rig::communicator>(3, {.on_error = ask_all});
  comms[0].abort();
  for (int i = 0; i < 10'000 && answers < 9; ++i) std::this_thread::sleep_for(1ms);
  CHECK(answers == 9);
}
