#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/channel/channel.hpp>
#include <plenum/detail/util/threads.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/plenum.hpp>

#include <chrono>
#include <thread>

namespace p2p_tests {

TEMPLATE_TEST_CASE("a handle within a process is safe to use after its owner has gone", "",
                   plenum::transport::p2p, plenum::transport::ipc) {
  const auto map = [](const auto& handle) { return TestType().map(handle, {}); };
  const auto allocate = [] {
    return plenum::detail::allocate_host(64, plenum::detail::sharing_scope::process);
  };
  typename TestType::handle stale;
  {
    TestType link;
    stale = link.share(allocate());
    CHECK(map(stale).size == 64);
  }
  TestType next;
  next.share(allocate());
  CHECK(rig::outcome::of([&] { map(stale); }) ==
        rig::failure{plenum::errc::peer_lost, "withdrawn"});
}

TEST_CASE("an abort at any moment of making channels and splits ends them with `aborted`") {
  using communicator = plenum::host_communicator;
  for (int delay = 0; delay < rig::effort(80); ++delay) {
    auto comms = plenum::make_local<communicator>(3);
    rig::outcome ends[3];
    const auto work = [&](int i) {
      if (i == 3) {
        std::this_thread::sleep_for(std::chrono::microseconds(37 * delay));
        return comms[0].abort();
      }
      communicator& comm = comms[static_cast<std::size_t>(i)];
      ends[i] = rig::outcome::of([&] {
        for (;;) {
          const plenum::channel<int, plenum::host_space> memory(comm, 16);
          if (delay % 2 == 1) comm.split(0);
        }
      });
    };
    plenum::detail::run_on_threads(4, work, [](int /*i*/) {});
    for (const rig::outcome& end : ends) CHECK(end == rig::failure{plenum::errc::aborted, ""});
  }
}

}  // namespace p2p_tests
