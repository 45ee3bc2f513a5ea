#include "support/rig.hpp"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <future>
#include <iterator>
#include <memory>
#include <random>
#include <stdexcept>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

namespace local_tests {

using rig::communicator;

static_assert(std::is_nothrow_move_constructible_v<communicator>);
static_assert(!std::is_copy_constructible_v<communicator>);

TEST_CASE("spawn runs every rank once") {
  EACH_WAY();
  std::vector<std::pair<int, int>> seen(3);
  plenum::spawn<communicator>(
      3,
      [&](communicator& comm) {
        plenum::barrier(comm);
        seen[static_cast<std::size_t>(comm.rank())] = {comm.local_rank(), comm.size()};
      },
      way.options);
  CHECK(seen == std::vector<std::pair<int, int>>{{0, 3}, {1, 3}, {2, 3}});
}

TEST_CASE("spawn aborts the others when a rank throws, and rethrows that exception") {
  EACH_WAY();
  const auto body = [](communicator& comm) {
    if (comm.rank() == 2) throw std::domain_error("the first");
    plenum::barrier(comm);
  };
  CHECK_THROWS_AS(plenum::spawn<communicator>(4, body, way.options), std::domain_error);
}

TEST_CASE("spawn rethrows a rank's exception, although the others fail while its stack unwinds") {
  const bool times_out = GENERATE(false, true);
  const auto body = [&](communicator& whole) {
    const std::shared_ptr<void> slow_destructor(nullptr, [&](void* /*none*/) {
      while (whole.rank() == 1 && !whole.status()) std::this_thread::yield();
    });
    communicator part = whole.split(0);
    if (whole.rank() == 1) throw std::domain_error("the first");
    whole.set_timeout(std::chrono::milliseconds(50));
    plenum::barrier(times_out ? whole : part);
  };
  CHECK_THROWS_AS(plenum::spawn<communicator>(2, body), std::domain_error);
}

TEST_CASE("an empty communicator refuses calls") {
  communicator comm = std::move(plenum::make_local<communicator>(1)[0]);
  const communicator taken = std::move(comm);
  CHECK(taken.size() == 1);
  // NOLINTBEGIN(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
  CHECK(!comm);
  CHECK(comm.size() == 0);
  CHECK(rig::outcome::of([&] { plenum::barrier(comm); }) == rig::refusal("empty"));
  // NOLINTEND(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
}

TEST_CASE("bad options are refused by name") {
  const auto make = [](int ranks, const plenum::options& options) {
    return rig::outcome::of([&] { plenum::make_local<communicator>(ranks, options); });
  };
  CHECK(make(0, {}) == rig::refusal("at least one rank, not 0"));
  CHECK(make(2, {.timeout = std::chrono::seconds(0)}) == rig::refusal("options.timeout"));
  CHECK(make(2, {.max_blocks = -1}) == rig::refusal("options.max_blocks is -1"));
  CHECK(make(2, {.scratch_bytes = 100}) == rig::refusal("options.scratch_bytes is 100"));
  CHECK(make(2, {.devices = {0, 0, 0}}) == rig::refusal("3 GPUs for 2 ranks"));
  CHECK(make(2001, {}) == rig::refusal("at most 2000 ranks"));
  CHECK(make(1 << 30, {}) == rig::refusal("at most 65536 ranks"));
  if (rig::on_device) CHECK(make(2, {.devices = {0, 999}}) == rig::refusal("gives rank 1 GPU 999"));
}

TEST_CASE("ranks leave in any order, with calls in flight, and leave nothing behind") {
  const auto entries = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  std::mt19937 source(1);
  const auto cycle = [&](const rig::way& way) {
    std::vector<communicator> comms = plenum::make_local<communicator>(3, way.options);
    plenum::group([&] {
      for (communicator& comm : comms) plenum::barrier(comm);
    });
    std::ranges::shuffle(comms, source);
    while (!comms.empty()) comms.pop_back();
  };

  EACH_WAY();
  // glibc counts the freed blocks in a thread's cache as in use until that thread ends.
  const auto cycle_on_a_thread = [&](int times) {
    std::async(std::launch::async, [&] {
      for (int i = 0; i < times; ++i) cycle(way);
    }).get();
  };
  cycle_on_a_thread(3);
  const auto descriptors = entries("/proc/self/fd");
  const auto threads = entries("/proc/self/task");
  const std::size_t heap = mallinfo2().uordblks;
  cycle_on_a_thread(rig::on_device ? 30 : 1000);
  if (!rig::on_device) CHECK(mallinfo2().uordblks < heap + 16'000);  // the driver keeps pools
  CHECK(entries("/proc/self/fd") <= descriptors);
  CHECK(entries("/proc/self/task") <= threads + 3);  // a joined thread may still be listed
}

}  // namespace local_tests
