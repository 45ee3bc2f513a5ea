#include "support/rig.hpp"

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

namespace {

/// Runs `work` after the rank's earlier calls, and before its later ones.
void in_order([[maybe_unused]] rig::member& mine, std::function<void()>& work) {
#if defined(__CUDACC__)
  const auto call = [](void* function) { (*static_cast<std::function<void()>*>(function))(); };
  plenum::detail::check(cudaLaunchHostFunc(mine.stream.get(), call, &work), "enqueue a function");
#else
  work();
#endif
}

}  // namespace

TEST_CASE("nobody passes a barrier before all have reached it") {
  EACH_WAY();
  const int size = GENERATE(1, 2, 3, 4, 7, 8);
  rig::team ranks(size, way.options);
  std::atomic<int> arrived = 0;
  std::atomic<int> early = 0;
  ranks.each([&](rig::member& mine) {
    for (int round = 1; round <= size; ++round) {
      std::function<void()> arrive = [&] {
        if (mine.comm.rank() + 1 == round) {
          std::this_thread::sleep_for(std::chrono::milliseconds(3));
        }
        ++arrived;
      };
      std::function<void()> look = [&] { early += arrived < round * size ? 1 : 0; };
      in_order(mine, arrive);
      mine.barrier();
      in_order(mine, look);
      mine.finish();
    }
  });
  CHECK(arrived == size * size);
  CHECK(early == 0);
}
