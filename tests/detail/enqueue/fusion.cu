#include "support/gpu.cuh"
#include "support/rig.hpp"

#include <cstddef>
#include <span>
#include <vector>

TEST_CASE("the small calls of a group share their launches, if all ranks have grouped them") {
  EACH_WAY();
  const bool all_group = GENERATE(true, false);
  constexpr std::size_t calls = 64;
  constexpr std::size_t count = 1023;
  rig::team ranks(2, way.options);
  const auto x = rig::numbered(ranks, calls * count);
  std::vector<std::size_t> nodes(2);
  std::vector<rig::graph> graphs(2);
  ranks.each([&](rig::member& mine) {
    const auto reduce_all = [&] {
      for (std::size_t i = 0; i < calls; ++i) {
        mine.all_reduce(std::span(x[mine.index()].data() + i * count, count));
      }
    };
    const auto enqueue = [&] {
      all_group || mine.index() == 0 ? plenum::group(reduce_all) : reduce_all();
    };
    enqueue();
    graphs[mine.index()] = rig::capture(mine.stream.get(), [&] {
      enqueue();
      cudaStreamCaptureStatus status{};
      cudaGraph_t so_far = nullptr;
      rig::cuda(cudaStreamGetCaptureInfo(mine.stream.get(), &status, nullptr, &so_far));
      rig::cuda(cudaGraphGetNodes(so_far, nullptr, &nodes[mine.index()]));
    });
  });
  ranks.each([&](rig::member& mine) {
    rig::cuda(cudaGraphLaunch(graphs[mine.index()].get(), mine.stream.get()));
  });
  CHECK(rig::all_are(x, 6));
  CHECK(nodes == std::vector<std::size_t>(2, all_group ? 3 : calls));
}
