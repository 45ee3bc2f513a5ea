// The steps of a device collective between islands, and their proxy. collective/property.cpp checks
// the results of all calls in the same way.

#include "support/catch.hpp"
#include "support/host_job.hpp"
#include "support/mock_grid.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace collective_proxy_tests {
namespace {

using namespace plenum::detail;
using namespace std::chrono_literals;
using mock::step_engine;
using plenum::errc;
using rig::expect;
using rig::host_rank;

std::vector<rig::outcome> run(const std::string& places,
                              const std::function<void(host_rank&, step_engine&)>& body) {
  const bool kernels_wait = GENERATE(true, false);
  CAPTURE(kernels_wait);
  plenum::options options = rig::job_options();
  options.scratch_bytes = 64 << 10;
  return rig::run_on_host(
      places,
      [&](host_rank& comm, rig::common& /*shared*/) {
        body(comm, step_engine::install(comm, kernels_wait));
      },
      options);
}

bool all_blame(const std::vector<rig::outcome>& ends, errc code, int rank) {
  return std::ranges::all_of(ends, [&](const rig::outcome& end) {
    UNSCOPED_INFO(end.message);
    return end.code == code && end.ranks == std::vector{rank};
  });
}

constexpr collective counted{.name = "counted",
                             .pattern = {.splits_input = true, .splits_output = true},
                             .work = island_work::device_counts};

/// An all-to-all whose counts only the steps read.
void swap_by_counts(host_rank& comm, const std::vector<int>& in,
                    const std::vector<std::int16_t>& sent, std::vector<int>& out,
                    std::vector<std::uint64_t>& received) {
  const device_counts counts{sent.data(),
                             received.data(),
                             sizeof(int),
                             sizeof(int) * in.size(),
                             sizeof(int) * out.size(),
                             2,
                             8,
                             true};
  call made;
  made.set_collective<counted>();
  made.signature.element_bytes = sizeof(int);
  made.buffers = {raw_bytes(in.data()).data(), raw_bytes(out.data()).data()};
  made.reduction = &counts;
  const issued_call issued{access::state(comm).get(), &made};
  issued.rank->run({&issued, 1});
}

}  // namespace

TEST_CASE("the island's work on a chunk runs while the one before it is on the network") {
  CHECK(rig::all_succeeded(run("a0 a0 b0 b0", [](host_rank& comm, step_engine& engine) {
    std::vector<int> x(20'000, comm.rank());
    plenum::all_reduce(comm, x);
    expect(std::ranges::count(x, 6) == std::ssize(x), "the sum");
    int on_network = 0;
    int overlapped = 0;
    for (const net_step& next : engine.recorder().steps()) {
      if (next.what == net_step::kind::exchange) on_network = next.exchange.end == 2 ? 1 : 0;
      if (next.what == net_step::kind::fold) overlapped += on_network;
    }
    // Only the first of the 10 chunks is folded before any exchange.
    expect(comm.rank() % 2 == 1 || overlapped == 9, concat(overlapped, " overlapped folds"));
  })));
}

TEST_CASE("an island reads the inputs that its ranks offer, beside those that they stage") {
  const std::string places = GENERATE("a0 a0 a0 b1 b1", "a0 b1 a0 b1");
  CHECK(rig::all_succeeded(run(places, [](host_rank& comm, step_engine& engine) {
    constexpr std::size_t block = 9001;
    const auto ranks = static_cast<std::size_t>(comm.size());
    const auto me = static_cast<std::size_t>(comm.rank());
    std::vector<std::vector<int>> inputs(ranks, std::vector<int>(ranks * block));
    std::mt19937 source(rig::seed());
    std::vector<int> sum(ranks * block);
    std::vector<int> for_me;
    for (std::vector<int>& input : inputs) {
      std::ranges::generate(input, [&] { return static_cast<int>(source() >> 8); });
      std::ranges::transform(input, sum, sum.begin(), std::plus());
      std::ranges::copy(std::span(input).subspan(me * block, block), std::back_inserter(for_me));
    }

    std::vector<int> in = inputs[me];
    std::vector<int> out;
    const auto check = [&](const char* name, std::span<const int> expected, const auto& call) {
      out.assign(expected.size(), -1);
      call();
      expect(std::ranges::equal(out, expected), name);
      const bool stages = std::ranges::any_of(engine.recorder().steps(), [&](const net_step& next) {
        return next.what == net_step::kind::copy &&
               overlap(next.copy.from, 1, raw_bytes(in.data()).data(), sizeof(int) * in.size()) &&
               !overlap(next.copy.to, 1, raw_bytes(out.data()).data(), sizeof(int) * out.size());
      });
      expect(stages == (me == 2), concat("only rank 2 to stage its input in ", name));
    };
    check("all_reduce", sum, [&] { plenum::all_reduce(comm, in, out); });
    check("reduce_scatter", std::span(sum).subspan(me * block, block),
          [&] { plenum::reduce_scatter(comm, in, out); });
    check("all_to_all", for_me, [&] { plenum::all_to_all(comm, in, out); });
    plenum::all_reduce(comm, in);
    expect(in == sum, "the sum in place");
  })));
}

TEST_CASE("a rank that only sends in a small rooted call completes alone, and may then leave") {
  const int early = GENERATE(0, 1, 3);
  const bool is_root = GENERATE(false, true);
  const auto body = [&](host_rank& comm, rig::common& shared) {
    step_engine::install(comm, true);
    if (comm.rank() != early) rig::await(shared.counters[0], 1);
    std::vector<int> x(1000, 1 << comm.rank());
    is_root ? plenum::broadcast(comm, x, early) : plenum::reduce(comm, x, x, 2);
    ++shared.counters[0];
    const int reduced = comm.rank() == 2 ? 15 : 1 << comm.rank();
    const int expected = is_root ? 1 << early : reduced;
    expect(x == std::vector<int>(x.size(), expected), "the result");
  };
  CHECK(rig::all_succeeded(rig::run_on_host("a0 a1 b2 b3", body)));
}

TEST_CASE("counts that only the steps read move the right blocks") {
  const std::string places = GENERATE("a0 b0", "a0 b0 a0 c0 a0");
  CHECK(rig::all_succeeded(run(places, [](host_rank& comm, step_engine& /*engine*/) {
    for (unsigned round = 0; round < 5; ++round) {
      const auto block_of = [&](int from, int to) {
        std::mt19937 source(static_cast<unsigned>(8 * from + to) + 100 * round);
        std::vector<int> block(source() % 3 == 0 ? 0 : source() % 12'000);
        std::ranges::generate(block, [&] { return static_cast<int>(source() >> 1); });
        return block;
      };
      std::vector<int> in;
      std::vector<int> expected;
      std::vector<std::int16_t> sent;
      std::vector<std::uint64_t> expected_counts;
      for (int peer = 0; peer < comm.size(); ++peer) {
        sent.push_back(static_cast<std::int16_t>(block_of(comm.rank(), peer).size()));
        expected_counts.push_back(block_of(peer, comm.rank()).size());
        std::ranges::copy(block_of(comm.rank(), peer), std::back_inserter(in));
        std::ranges::copy(block_of(peer, comm.rank()), std::back_inserter(expected));
      }
      expected.resize(expected.size() + 10, -1);
      std::vector<int> out(expected.size(), -1);
      std::vector<std::uint64_t> received(sent.size(), 7);
      swap_by_counts(comm, in, sent, out, received);
      expect(out == expected && received == expected_counts, "the blocks and their counts");
    }
  })));
}

TEST_CASE("such counts are an error if they are negative, or exceed a buffer") {
  const auto [count, room, text] =
      GENERATE(Catch::Generators::table<std::int16_t, std::size_t, std::string>(
          {{-1, 9, "exceed its input"},
           {4, 9, "exceed its input"},
           {3, 8, "more than its output"}}));
  const auto body = [count = count, room = room](host_rank& comm, step_engine& /*engine*/) {
    std::vector<int> out(comm.rank() == 2 ? room : 9);
    std::vector<std::uint64_t> received(3);
    const std::int16_t last = comm.rank() == 2 ? count : std::int16_t{3};
    swap_by_counts(comm, std::vector<int>(9), {3, 3, last}, out, received);
    plenum::barrier(comm);
  };
  for (const rig::outcome& end : run("a0 a0 b0", body)) {
    CHECK(end == rig::failure{errc::invalid_usage, text});
  }
}

TEST_CASE("a block of the wrong length is a mismatch, in an island or between two") {
  const int from = GENERATE(1, 2);
  for (const rig::outcome& end : run("a0 a0 b0", [&](host_rank& comm, step_engine& /*engine*/) {
         std::vector<int> counts(3, 5);
         const std::vector<int> sent = counts;
         if (comm.rank() == 0) ++counts[static_cast<std::size_t>(from)];
         std::vector<int> out(16);
         plenum::all_to_all_v(comm, std::vector<int>(15), sent, out, counts);
         plenum::barrier(comm);
       })) {
    CHECK(end.code == errc::mismatch);
  }
}

TEST_CASE("the proxies name a rank that makes another call") {
  const int odd = GENERATE(1, 2);
  const auto ends = run("a0 a1 b2 c3", [&](host_rank& comm, step_engine& /*engine*/) {
    std::vector<int> x(comm.rank() == odd ? 11 : 10);
    plenum::all_reduce(comm, x);
  });
  CHECK(all_blame(ends, errc::mismatch, odd));
}

TEST_CASE("the proxies name a rank that makes no call, or has left") {
  const int missing = GENERATE(1, 2);
  const bool leaves = GENERATE(false, true);
  auto ends = run("a0 a1 b2", [&](host_rank& comm, step_engine& /*engine*/) {
    plenum::barrier(comm);
    if (!leaves) comm.set_timeout(300ms);
    std::vector<int> x(10);
    if (comm.rank() != missing) plenum::all_reduce(comm, x);
    if (!leaves) poll_until(after(10s), [&] { return static_cast<bool>(comm.status()); });
  });
  ends.erase(ends.begin() + missing);
  CHECK(all_blame(ends, leaves ? errc::peer_lost : errc::timeout, missing));
}

}  // namespace collective_proxy_tests
