#include "support/gpu.cuh"

#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

using namespace std::chrono_literals;
using plenum::errc;

namespace {

/// A graph for each rank, of one sum in place.
std::vector<rig::graph> capture_sums(rig::team& ranks, const std::vector<rig::array<int>>& x) {
  std::vector<rig::graph> graphs(ranks.size());
  ranks.each([&](rig::member& mine) {
    graphs[mine.index()] =
        rig::capture(mine.stream.get(), [&] { mine.all_reduce(x[mine.index()]); });
  });
  return graphs;
}

void launch(const rig::graph& graph, const rig::member& mine) {
  rig::cuda(cudaGraphLaunch(graph.get(), mine.stream.get()));
}

}  // namespace

TEST_CASE("graphs replay on new data, between calls outside them") {
  EACH_WAY();
  const int size = GENERATE(1, 2, 3, 4, 7, 8);
  const std::size_t count = GENERATE(as<std::size_t>{}, 5, 100'001);
  CAPTURE(size, count);
  rig::team ranks(size, way.options);
  const auto x = rig::numbered(ranks, count);

  constexpr int replays = 20;
  std::vector<rig::graph> graphs(ranks.size());
  ranks.each([&](rig::member& mine) {
    const rig::array<int>& data = x[mine.index()];
    graphs[mine.index()] = rig::capture(
        mine.stream.get(),
        [&] {
          rig::add_late(data, mine.comm.rank(), mine.stream.get(), 10'000LL * mine.comm.rank());
          mine.all_reduce(data, plenum::maximum);
          mine.barrier();
          mine.all_reduce(data, plenum::mean);
        },
        cudaStreamCaptureModeGlobal);
  });
  CHECK(x.back().read().front() == size);

  ranks.each([&](rig::member& mine) {
    for (int i = 0; i < replays; ++i) {
      launch(graphs[mine.index()], mine);
      if (i % 3 == 0) mine.all_reduce(x[mine.index()], plenum::maximum);
    }
  });
  CHECK(rig::all_are(x, size + replays * (size - 1)));
}

TEST_CASE("one graph holds all ranks") {
  const int size = GENERATE(2, 8, 16, 35);
  rig::team ranks(size, {.devices = std::vector<int>(static_cast<std::size_t>(size), 0)});
  const auto x = rig::numbered(ranks, 10'001);
  for (rig::member& mine : ranks) mine.stream = ranks[0].stream;
  const rig::graph graph = rig::capture(ranks[0].stream.get(), [&] {
    plenum::group([&] {
      for (rig::member& mine : ranks) mine.all_reduce(x[mine.index()]);
    });
  });
  launch(graph, ranks[0]);
  launch(graph, ranks[0]);
  ranks[0].finish();
  CHECK(rig::all_are(x, size * size * (size + 1) / 2));
}

TEST_CASE("all ranks capture a call, or none") {
  EACH_WAY();
  rig::team ranks(2, way.options);
  rig::cuda(cudaStreamBeginCapture(ranks[1].stream.get(), cudaStreamCaptureModeRelaxed));
  const auto outcomes = ranks.outcomes([](rig::member& mine) { mine.barrier(); });
  cudaGraph_t graph = nullptr;
  rig::cuda(cudaStreamEndCapture(ranks[1].stream.get(), &graph));
  rig::cuda(cudaGraphDestroy(graph));
  CHECK(outcomes[0] == rig::failure{errc::mismatch, "rank 1 called barrier() in a graph capture"});
}

TEST_CASE("kernels notice ranks that replay different calls") {
  EACH_WAY();
  rig::team ranks(2, way.options);
  const auto x = rig::numbered(ranks, 5);
  const auto y = rig::numbered(ranks, GENERATE(as<std::size_t>{}, 6, 500'000));
  const std::vector<rig::graph> graphs{capture_sums(ranks, x)[0], capture_sums(ranks, y)[1]};
  for (const rig::outcome& got : ranks.outcomes([&](rig::member& mine) {
         launch(graphs[mine.index()], mine);
         mine.finish();
       })) {
    CHECK(got == rig::failure{errc::mismatch, "in another call"});
  }
}

TEST_CASE("a kernel whose peer never comes ends, and leaves CUDA usable") {
  EACH_WAY();
  const bool aborted = GENERATE(false, true);
  plenum::options options = way.options;
  if (!aborted) options.timeout = 1s;
  rig::team ranks(3, options);
  const auto x = rig::numbered(ranks, GENERATE(as<std::size_t>{}, 5, 500'000));
  const auto graphs = capture_sums(ranks, x);

  for (int i = 0; i < 3; ++i) {
    launch(graphs[0], ranks[0]);
    launch(graphs[2], ranks[2]);
  }
  if (aborted) {
    std::this_thread::sleep_for(20ms);
    ranks[1].comm.abort();
  }
  for (const std::size_t rank : {0U, 2U}) {
    const auto got = rig::outcome::of([&] { ranks[rank].finish(); });
    CHECK(got == rig::failure{aborted ? errc::aborted : errc::timeout, "rank 1"});
    CHECK(got.ranks == std::vector{1});
  }

  rig::team fresh(3, way.options);
  const auto y = rig::numbered(fresh, 5);
  fresh.each([&](rig::member& mine) { mine.all_reduce(y[mine.index()]); });
  CHECK(rig::all_are(y, 6));
}

TEST_CASE("a rank that leaves ends the kernels that wait for it, whatever the timeout") {
  EACH_WAY();
  rig::team ranks(2, way.options);
  const auto x = rig::numbered(ranks, 5);
  const auto graphs = capture_sums(ranks, x);
  launch(graphs[0], ranks[0]);
  ranks[1].comm = {};
  CHECK(rig::outcome::of([&] { ranks[0].finish(); }) == rig::failure{errc::peer_lost, "rank 1"});
}
