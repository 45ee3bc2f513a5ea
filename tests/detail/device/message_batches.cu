#include "support/gpu.cuh"
#include "support/rig.hpp"

#include <cstddef>
#include <vector>

TEST_CASE("messages replay in one graph of all ranks") {
  EACH_WAY();
  plenum::options on_one_gpu = way.options;
  on_one_gpu.devices = {0};
  rig::team ranks(3, on_one_gpu);
  const auto x = rig::numbered(ranks, GENERATE(10U, 400'000U));
  const auto y = rig::numbered(ranks, x[0].size());
  for (rig::member& mine : ranks) mine.stream = ranks[0].stream;
  const auto shift = [&](const auto& from, const auto& to) {
    plenum::group([&] {
      for (rig::member& mine : ranks) {
        const int rank = mine.comm.rank();
        CALL(mine, send_recv, from[mine.index()], (rank + 1) % 3, to[mine.index()], (rank + 2) % 3);
      }
    });
  };
  const rig::graph replay = rig::capture(ranks[0].stream.get(), [&] {
    shift(x, y);
    shift(y, x);
  });
  for (int turn = 0; turn < 2; ++turn) {
    rig::cuda(cudaGraphLaunch(replay.get(), ranks[0].stream.get()));
  }
  ranks[0].finish();
  for (std::size_t i = 0; const int value : {3, 1, 2}) CHECK(rig::all_are({x[i++]}, value));
}

TEST_CASE("a third rank may free memory while two others pass messages") {
  EACH_WAY();
  rig::team ranks(3, way.options);
  const auto x = rig::numbered(ranks, 1000);
  ranks.each([&](rig::member& mine) {
    for (int turn = 0; turn < 300; ++turn) {
      if (mine.index() == 0) CALL(mine, send, x[0], 1);
      if (mine.index() == 1) CALL(mine, recv, x[1], 0);
      if (mine.index() == 2) rig::allocate(mine, 1 << 22);
    }
  });
  CHECK(rig::all_are({x[1]}, 1));
}
