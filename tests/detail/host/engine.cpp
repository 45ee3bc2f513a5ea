#include "collective/sum_trial.hpp"
#include "support/processes.hpp"

#include <plenum/detail/host/streaming_stores.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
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
    const auto picky = [&comm](int a, int b) {
      if (comm.rank() == 1) throw std::range_error("picky");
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

TEST_CASE("spawn rethrows a functor's exception, not the abort that its peers see first") {
  const auto body = [](rig::communicator& comm) {
    std::vector<int> x(100'000);
    plenum::all_reduce(comm, x, [&comm](int a, int /*b*/) {
      return comm.rank() == 1 ? throw std::range_error("picky") : a;
    });
  };
  for (int i = 0; i < 20; ++i) {
    CHECK_THROWS_AS(plenum::spawn<rig::communicator>(3, body), std::range_error);
  }
}

TEST_CASE("outputs that bypass the caches are right to their ends, however they are aligned") {
  constexpr std::size_t ranks = 3;
  constexpr std::size_t count = plenum::detail::streaming_stores::least_bytes / 8 + 1001;
  constexpr std::uint64_t poison = ~std::uint64_t{0};
  const std::size_t skew = GENERATE(1U, 2U);
  const auto input = [](std::size_t rank, std::size_t i) { return (i + rank) * (i * 2654435761U); };

  const auto body = [&](rig::communicator& comm) {
    const auto me = static_cast<std::size_t>(comm.rank());
    std::vector<std::uint64_t> in(count);
    for (std::size_t i = 0; i < count; ++i) in[i] = input(me, i);
    std::vector<std::uint64_t> room(count + 16, poison);
    const std::span out(room.data() + 2 + skew * me, count);

    const auto expect_sum_of = [&](std::size_t terms, const char* call) {
      bool is_right = out.data()[-1] == poison && out.data()[count] == poison;
      for (std::size_t i = 0; i < count; ++i) {
        std::uint64_t total = 0;
        for (std::size_t rank = 0; rank < terms; ++rank) total += input(rank, i);
        is_right = is_right && out[i] == total;
      }
      rig::expect(is_right, call);
      std::ranges::fill(out, poison);
    };
    plenum::all_reduce(comm, in, out);
    expect_sum_of(ranks, "all_reduce");
    plenum::broadcast(comm, in, out, 0);
    expect_sum_of(1, "broadcast");
    plenum::inclusive_scan(comm, in, out);
    expect_sum_of(me + 1, "inclusive_scan");
    plenum::exclusive_scan(comm, in, out, 0U);
    expect_sum_of(me, "exclusive_scan");
  };
  CHECK_NOTHROW(plenum::spawn<rig::communicator>(ranks, body));
}
