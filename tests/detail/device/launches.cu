#include "collective/sum_trial.hpp"
#include "support/gpu.cuh"

#include <plenum/detail/topology/gpu_topology.hpp>

#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

using namespace std::chrono_literals;
using plenum::algorithm;
using plenum::detail::topology;
using rig::placement;

namespace {

template <int Number>
__global__ void never_launched_before(int* x) {
  x[0] += Number;
}

/// The grid of the only kernel in the graph of one call.
unsigned blocks_of(rig::team& ranks, const std::function<void(rig::member&)>& call) {
  unsigned blocks = 0;
  ranks.each([&](rig::member& mine) {
    rig::cuda(cudaStreamBeginCapture(mine.stream.get(), cudaStreamCaptureModeThreadLocal));
    call(mine);
    cudaGraph_t graph = nullptr;
    rig::cuda(cudaStreamEndCapture(mine.stream.get(), &graph));
    cudaGraphNode_t node = nullptr;
    std::size_t nodes = 1;
    rig::cuda(cudaGraphGetNodes(graph, &node, &nodes));
    cudaKernelNodeParams kernel{};
    rig::cuda(cudaGraphKernelNodeGetParams(node, &kernel));
    if (mine.index() == 0) blocks = kernel.gridDim.x;
    rig::cuda(cudaGraphDestroy(graph));
  });
  return blocks;
}

}  // namespace

TEST_CASE("one launch serves 16 ranks, and more than a kernel's parameters hold") {
  rig::team ranks(GENERATE(16, 17, 40), rig::ways().front().options);
  const rig::trial sum = rig::sum_trial();
  for (const std::size_t count : {0U, 73U, 100'003U}) {
    sum.check(ranks, count, placement::in_place, algorithm::automatic);
    sum.check(ranks, count, placement::skewed, algorithm::automatic);
  }
}

TEST_CASE("one kernel per rank serves more ranks than its parameters hold") {
  rig::team ranks(18, rig::ways()[1].options);
  rig::sum_trial().check(ranks);
}

TEST_CASE(
    "long slices are right, with or without the work counter, whatever is left of their tiles") {
  plenum::options options = rig::ways()[1].options;
  options.max_blocks = GENERATE(0, 3);
  rig::team ranks(GENERATE(2, 3), options);
  const rig::trial sum = rig::sum_trial();
  for (const std::size_t rest : {0U, 512U, 1031U}) {
    sum.check(ranks, (3 << 20) + rest, placement::aligned, algorithm::automatic);
    sum.check(ranks, (3 << 20) + rest, placement::in_place, algorithm::automatic);
  }
}

TEST_CASE("simulated topologies get the right result") {
  const bool atomics = GENERATE(true, false);
  const auto gpus = GENERATE(std::vector{0, 1, 2, 3}, std::vector{0, 1, 0, 1, 0});
  CAPTURE(atomics, gpus);
  const auto revise = [&](topology& machine) {
    machine.gpus = gpus;
    machine.resident_stripes /= 4;  // the simulated GPUs share a real one
    machine.peer_atomics = atomics;
  };
  const plenum::options options{
      .timeout = 15s, .scratch_bytes = 1 << 18, .devices = std::vector<int>(gpus.size(), 0)};
  rig::team ranks(plenum::detail::join_locally<rig::communicator>(static_cast<int>(gpus.size()),
                                                                  options, revise));
  const rig::trial sum = rig::sum_trial();
  sum.check(ranks);
  sum.check(ranks, 1'000'003, placement::skewed, algorithm::automatic);

  // One rank's memory is out of its peers' reach, so all ranks stage their data, in several rounds.
  constexpr std::size_t count = 500'001;
  const auto x = rig::numbered(ranks, count);
  int* pooled = nullptr;
  rig::cuda(cudaMallocAsync(&pooled, count * sizeof(int), cudaStreamPerThread));
  rig::transfer(pooled, x[1].data(), count * sizeof(int));
  std::vector<plenum::stats> done(ranks.size());
  ranks.each([&](rig::member& mine) {
    const auto& out = x[mine.index()];
    done[mine.index()] =
        mine.all_reduce(plenum::device_span(mine.index() == 1 ? pooled : out.data(), count), out);
  });
  rig::cuda(cudaFree(pooled));
  CHECK(done[0].steps > 2);
  CHECK(rig::all_are(x, static_cast<int>(gpus.size() * (gpus.size() + 1) / 2)));
}

TEST_CASE("max_blocks limits the grid, from the options or the call") {
  EACH_WAY();
  plenum::options options = way.options;
  options.max_blocks = 3;
  rig::team ranks(2, options);
  const auto x = rig::numbered(ranks, 1 << 20);
  const auto with = [&](auto... limit) {
    return blocks_of(ranks, [&](rig::member& mine) { mine.all_reduce(x[mine.index()], limit...); });
  };
  CHECK(with() == 3);
  CHECK(with(plenum::max_blocks{2}) == 2);
  CHECK(with(plenum::max_blocks{9}) == 3);
  CHECK(rig::outcome::of([&] { ranks[0].all_reduce(x[0], plenum::max_blocks{0}); }) ==
        rig::refusal("max_blocks is 0"));

  rig::sum_trial().check(ranks, 300'007, placement::skewed, algorithm::direct);
  rig::sum_trial().check(ranks, 30'007, placement::skewed, algorithm::packets);
}

TEST_CASE("a first launch or a cudaFree does not deadlock with a peer that has called") {
  EACH_WAY();
  rig::team ranks(2, way.options);
  const auto x = rig::numbered(ranks, 1);
  static int round = 0;
  void (*const kernels[])(int*) = {never_launched_before<10>, never_launched_before<20>,
                                   never_launched_before<30>};
  const auto kernel = kernels[round++];
  ranks.each([&](rig::member& mine) {
    if (mine.index() == 1) {
      std::this_thread::sleep_for(20ms);
      rig::allocate(mine, 1 << 20);
      kernel<<<1, 1, 0, mine.stream.get()>>>(x[1].data());
    }
    mine.all_reduce(x[mine.index()]);
    rig::allocate(mine, 1 << 20);
  });
  CHECK(rig::all_are(x, 3 + 10 * round));
}

TEST_CASE("a rank takes at most 32 MiB, gives it back, and a warm call takes none") {
  EACH_WAY();
  const auto cycle = [&](bool measured) {
    const std::size_t at_first = rig::free_gpu_bytes();
    rig::team ranks(4, way.options);
    const auto x = rig::numbered(ranks, 1000);
    const auto call = [&](rig::member& mine) { mine.all_reduce(x[mine.index()]); };
    ranks.each(call);
    const std::size_t warm = rig::free_gpu_bytes();
    for (int i = 0; i < 20; ++i) ranks.each(call);
    if (!measured) return;
    CHECK(rig::free_gpu_bytes() == warm);
    CHECK(at_first - warm <= ranks.size() * (32 << 20));
  };
  cycle(false);
  const std::size_t before = rig::free_gpu_bytes();
  cycle(true);
  CHECK(rig::free_gpu_bytes() >= before);
}

TEST_CASE("with blocking launches one launch works, and one kernel per rank names the cause",
          "[.blocking]") {
  plenum::options options{.timeout = 15s, .devices = {0, 0}};
  rig::team together(2, options);
  rig::sum_trial().check(together, 1000, placement::aligned, algorithm::automatic);

  options.launch = plenum::launch::kernel_per_rank;
  for (const rig::outcome& got : rig::team(2, options).outcomes(&rig::member::barrier)) {
    CHECK(got == rig::failure{plenum::errc::invalid_usage, "CUDA_LAUNCH_BLOCKING"});
  }
}
