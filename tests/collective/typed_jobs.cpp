// Hooks, wire formats and device counts, between processes and hosts.

#include "collective/hooks.hpp"
#include "support/catch.hpp"
#include "support/typed_job.hpp"
#include "transport/conformance.hpp"

#if __has_include(<cuda_fp16.h>)
#include <cuda_fp16.h>
#endif

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace typed_jobs {
namespace {

using decorations::add;
using decorations::scale;
using rig::expect;
using typed_job::held;
using typed_job::member;
using typed_job::run;
using typed_job::tabulate;

constexpr std::size_t count = 100'003;

float input(int rank, std::size_t i) {
  return conformance::whole_float(conformance::random_bits(rank, i, 1));
}

void check_hooks(const member& mine, const held<float>& in) {
  const int me = mine.comm.rank();
  const held out(mine, std::vector(count, -1.0F));
  CALL(mine, all_reduce, in, out, plenum::before(scale{static_cast<float>(me + 2)}),
       plenum::after(add{in.data()}));
  mine.finish();
  const auto expected = [&](std::size_t i) {
    return 2 * input(0, i) + 3 * input(1, i) + 4 * input(2, i) + input(me, i);
  };
  expect(out.read() == tabulate(count, expected), "each rank's own hooks");
}

struct add_first {
  const float* residual;
  PLENUM_HOST_DEVICE float operator()(float x) const { return x + *residual; }
};

/// `after` adds what the output held before the call.
void check_residual(const member& mine, const held<float>& in) {
  const int me = mine.comm.rank();
  const auto old = [&](std::size_t i) { return input(7 + me, i); };
  const auto total = [](std::size_t i) { return input(0, i) + input(1, i) + input(2, i); };
  const auto check = [&](const char* what, std::size_t length, const auto& call, const auto& sum) {
    const held out(mine, tabulate(length, old));
    call(out, plenum::after(add{out.data()}));
    mine.finish();
    expect(out.read() == tabulate(length, [&](std::size_t i) { return old(i) + sum(i); }), what);
  };
  check(
      "all_reduce", count,
      [&](const auto& out, auto hook) { CALL(mine, all_reduce, in, out, hook); }, total);
  check(
      "all_reduce with before", count,
      [&](const auto& out, auto hook) {
        CALL(mine, all_reduce, in, out, hook, plenum::before(scale{2}));
      },
      [&](std::size_t i) { return 2 * total(i); });
  check(
      "all_reduce in place", count,
      [&](const auto& out, auto hook) { CALL(mine, all_reduce, out, hook); },
      [](std::size_t i) { return input(7, i) + input(8, i) + input(9, i); });
  check(
      "all_gather", 3 * count,
      [&](const auto& out, auto hook) { CALL(mine, all_gather, in, out, hook); },
      [](std::size_t i) { return input(static_cast<int>(i / count), i % count); });
  check(
      "broadcast", count,
      [&](const auto& out, auto hook) { CALL(mine, broadcast, in, out, 1, hook); },
      [](std::size_t i) { return input(1, i); });
  check(
      "one element, and no index", 1,
      [&](const auto& out, auto /*hook*/) {
        CALL(mine, all_reduce, std::span(in.data(), 1), out, plenum::after(add_first{out.data()}));
      },
      total);
}

/// In place, where each rank's block of the input reaches into the next one's.
void check_halos(const member& mine) {
  const int me = mine.comm.rank();
  constexpr std::size_t half = count / 2;
  const held x(mine, tabulate(2 * half + count, [&](std::size_t i) { return input(me, i); }));
  const std::size_t start = static_cast<std::size_t>(me) * half;
  CALL(mine, reduce_scatter_v, x, std::span(x.data() + start, count), {count, count, count},
       plenum::offsets{0, half, 2 * half});
  mine.finish();
  const auto expected = [&](std::size_t i) {
    return i - start < count ? input(0, i) + input(1, i) + input(2, i) : input(me, i);
  };
  expect(x.read() == tabulate(x.size(), expected), "sums of the inputs as they were");
}

/// A logical scan turns an operand into 0 or 1 even if it is combined with no other.
void check_logical_scans(const member& mine) {
  const held in(mine, std::vector(count, 5));
  const held out(mine, std::vector(count, -1));
  CALL(mine, inclusive_scan, in, out, plenum::logical_and);
  mine.finish();
  expect(out.read() == std::vector(count, 1), "the inclusive scan");
  CALL(mine, exclusive_scan, in, in, 9, plenum::logical_and);
  mine.finish();
  expect(in.read() == std::vector(count, 1), "the exclusive scan");
}

void check_wire([[maybe_unused]] const member& mine, [[maybe_unused]] const held<float>& in) {
#if __has_include(<cuda_fp16.h>)
  const held out(mine, std::vector(count, -1.0F));
  CALL(mine, all_reduce, in, out, plenum::wire<__half>, plenum::reproducible);
  mine.finish();
  const auto expected = [](std::size_t i) {
    return __half2float(__float2half(input(0, i) + input(1, i) + input(2, i)));
  };
  expect(out.read() == tabulate(count, expected), "a sum that is rounded once");
#endif
}

#if defined(__CUDACC__)
/// Sends blocks of uneven lengths by counts on the device. The output of rank 1 has `extra`
/// more elements than it needs.
void check_device_counts(const member& mine, int extra) {
  const int me = mine.comm.rank();
  const auto length = [](int from, int to) { return (from + 2 * to) % 4 * 30'001; };
  const auto append = [&](std::vector<int>& values, int from, int to) {
    for (int i = 0; i < length(from, to); ++i) values.push_back(16 * i + 4 * from + to);
    return length(from, to);
  };
  std::vector<int> sent;
  std::vector<int> expected;
  const held send_counts(
      mine, tabulate(3, [&](std::size_t to) { return append(sent, me, static_cast<int>(to)); }));
  const auto expected_counts =
      tabulate(3, [&](std::size_t from) { return append(expected, static_cast<int>(from), me); });
  expected.resize(static_cast<std::size_t>(std::ssize(expected) + (me == 1 ? extra : 0)), -1);

  const held in(mine, sent);
  const held out(mine, std::vector(expected.size(), -1));
  const held counts(mine, std::vector(3, -1));
  const auto swap_into = [&](const member& by, const held<int>& blocks, const held<int>& lengths) {
    CALL(by, all_to_all_v, in, plenum::device_span(send_counts.data(), 3), blocks,
         plenum::device_span(lengths.data(), 3));
  };
  swap_into(mine, out, counts);
  mine.finish();
  expect(counts.read() == expected_counts && out.read() == expected, "the blocks and their counts");

  const held replayed(mine, std::vector(expected.size(), -1));
  const held replayed_counts(mine, std::vector(3, -1));
  const member apart{mine.comm, cudaStreamPerThread};
  // No thread may use the legacy stream while another captures its own default stream.
  plenum::barrier(mine.comm.host());
  const rig::graph graph = rig::capture(
      apart.stream, [&] { plenum::group([&] { swap_into(apart, replayed, replayed_counts); }); });
  plenum::barrier(mine.comm.host());
  rig::cuda(cudaGraphLaunch(graph.get(), apart.stream));
  apart.finish();
  plenum::barrier(mine.comm.host());
  expect(replayed_counts.read() == expected_counts && replayed.read() == expected,
         "the same from a group in a graph");
}
#endif

}  // namespace

TEST_CASE("hooks, narrow wires and device counts work over every transport") {
  const std::string places = GENERATE("a0 a0 a0", "a0 a1 a2", "a0 a1 b2");
  CAPTURE(places);
  const auto outcomes = run(places, [](const member& mine) {
    const held in(mine, tabulate(count, [&](std::size_t i) { return input(mine.comm.rank(), i); }));
    check_hooks(mine, in);
    check_residual(mine, in);
    check_halos(mine);
    check_logical_scans(mine);
    check_wire(mine, in);
#if defined(__CUDACC__)
    check_device_counts(mine, 5);
#endif
  });
  CHECK(rig::all_succeeded(outcomes));
}

#if defined(__CUDACC__)
TEST_CASE("calls of many steps between hosts take two launches each, and may be enqueued ahead") {
  // Without MPS a call is cut at each wait, and each piece takes a time slice.
  const bool is_under_mps = !plenum::detail::setting("CUDA_MPS_PIPE_DIRECTORY").empty();
  const std::size_t shortest = is_under_mps ? 1'000'000 : 50'000;
  CHECK(rig::all_succeeded(run("a0 a1 b2 b3", [&](const member& mine) {
    const auto value = [](int rank, std::size_t i) {
      return static_cast<int>(conformance::random_bits(rank, i, 0) % 1000);
    };
    std::vector<held<int>> all;
    for (const std::size_t length : {shortest, 2 * shortest + 1, shortest + 7}) {
      all.emplace_back(mine, tabulate(length, std::bind_front(value, mine.comm.rank())));
    }
    for (int round = 0; round < 2; ++round) {
      for (const held<int>& x : all) {
        const std::size_t launches = CALL(mine, all_reduce, x).launches;
        expect(!is_under_mps || launches == 2, "an upload and a kernel");
      }
      mine.finish();
    }
    const auto sum = [&](std::size_t i) {
      return 4 * (value(0, i) + value(1, i) + value(2, i) + value(3, i));
    };
    for (const held<int>& x : all) expect(x.read() == tabulate(x.size(), sum), "the sums");
  })));
}

TEST_CASE("device counts that exceed an output are an error over every transport") {
  const std::string places = GENERATE("a0 a1 a2", "a0 a1 b2");
  CAPTURE(places);
  for (const rig::outcome& end :
       run(places, [](const member& mine) { check_device_counts(mine, -1); })) {
    CAPTURE(end.message);
    CHECK(end.code == plenum::errc::invalid_usage);
    CHECK(end.ranks == std::vector{1});
  }
}
#endif

}  // namespace typed_jobs
