#include "collective/sum_trial.hpp"

#include <chrono>
#include <cstddef>
#include <stdexcept>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

TEST_CASE("far more ranks than cores work") {
  rig::team ranks(rig::effort(64) + 3, rig::ways().front().options);
  rig::sum_trial().check(ranks);
}

TEST_CASE("a plain function and a lambda are operations on the host") {
  rig::team ranks(3, {});
  const auto x = rig::numbered(ranks, 100);
  int (*const keep_left)(int, int) = [](int a, int /*b*/) { return a; };
  ranks.each([&](rig::member& mine) {
    mine.all_reduce(x[mine.index()], [](int /*a*/, int b) { return b; });
    mine.all_reduce(x[mine.index()], keep_left);
  });
  CHECK(rig::all_are(x, 3));
}

TEST_CASE("a functor's exception reaches its caller, and fails the others") {
  const std::size_t count = GENERATE(as<std::size_t>{}, 1, 100'000);
  std::vector<rig::outcome> outcomes(3);
  const auto body = [&](rig::communicator& comm) {
    std::vector<int> x(count, 1);  // freed at once, so no peer may still be using it
    const auto picky = [rank = comm.rank()](int a, int b) {
      if (rank == 1) throw std::range_error("picky");
      return a + b;
    };
    outcomes[static_cast<std::size_t>(comm.rank())] = rig::outcome::of([&] {
      plenum::all_reduce(comm, x, picky);
      plenum::barrier(comm);
    });
  };
  CHECK_THROWS_AS(plenum::spawn<rig::communicator>(3, body), std::range_error);
  CHECK(outcomes[0] == rig::failure{plenum::errc::aborted, "the functor threw on rank 1"});
  CHECK(outcomes[2].ranks == std::vector{1});
}

TEST_CASE("a slow rank that makes progress is not timed out") {
  rig::team ranks(2, {.timeout = 1s});
  const auto x = rig::numbered(ranks, 1 << 20);
  ranks.each([&](rig::member& mine) {
    unsigned calls = 0;
    const auto slow = [&](int a, int b) {
      if (mine.index() == 1 && ++calls % 4096 == 0) std::this_thread::sleep_for(12ms);
      return a + b;
    };
    mine.all_reduce(x[mine.index()], slow);
  });
  CHECK(rig::all_are(x, 3));
}

TEST_CASE("spawn rethrows a functor's exception, not the abort that its peers hear first") {
  const auto body = [](rig::communicator& comm) {
    std::vector<int> x(100'000);
    plenum::all_reduce(comm, x, [rank = comm.rank()](int a, int /*b*/) {
      return rank == 1 ? throw std::range_error("picky") : a;
    });
  };
  for (int i = 0; i < 20; ++i) {
    CHECK_THROWS_AS(plenum::spawn<rig::communicator>(3, body), std::range_error);
  }
}
