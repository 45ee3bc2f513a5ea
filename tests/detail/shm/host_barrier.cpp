#include "support/host_job.hpp"
#include "support/standard_error.hpp"

#include <plenum/detail/shm/host_barrier.hpp>

#include <array>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

TEST_CASE("a rank that receives nothing in a small call runs ahead of its peers, up to a limit") {
  const std::string places = GENERATE("a0 a0 a0", "a0 a1 a2");
  constexpr int ahead = plenum::detail::host_barrier::most_ahead;
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](rig::host_rank& comm, rig::common& shared) {
    // Rank 1 needs only rank 0, so neither waits for rank 2.
    if (comm.rank() == 2) {
      rig::await(shared.counters[0], 2 * ahead);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      rig::expect(shared.counters[0] == 2 * ahead, "the others wait at the limit");
    }
    for (int call = 0; call < 20 * ahead; ++call) {
      std::vector<int> values(static_cast<std::size_t>(call) + 1, call + comm.rank());
      int due = call;
      if (call % 3 == 0) broadcast(comm, values, 0);
      if (call % 3 == 1) {
        reduce(comm, values, values, 2);
        due = comm.rank() == 2 ? 3 * call + 3 : call + comm.rank();
      }
      if (call % 3 == 2) {
        inclusive_scan(comm, values, values);
        due = (comm.rank() + 1) * (2 * call + comm.rank()) / 2;
      }
      rig::expect(values == std::vector(values.size(), due), "each call gets its own data");
      ++shared.counters[0];
    }
  })));
}

TEST_CASE("a mismatch between ranks that ran ahead is reported by a later call") {
  const std::string places = GENERATE("a0 a0", "a0 a1");
  const bool waits = GENERATE(false, true);
  const auto ends = rig::run_on_host(places, [&](rig::host_rank& comm, rig::common& /*shared*/) {
    std::array value{0};
    broadcast(comm, value, comm.rank());
    if (waits) barrier(comm);
    for (int call = 0; call < 40; ++call) broadcast(comm, value, 0);
  });
  for (const rig::outcome& end : ends) {
    CHECK(end ==
          rig::failure{plenum::errc::mismatch, "rank 0 called broadcast(1 x int32, root 0)"});
    CHECK(end ==
          rig::failure{plenum::errc::mismatch, "rank 1 called broadcast(1 x int32, root 1)"});
  }
}

TEST_CASE("a rank takes no data from a root that made a different call") {
  const auto ends = rig::run_on_host("a0 a1 a2", [](rig::host_rank& comm, rig::common& /*shared*/) {
    std::vector<int> values(comm.rank() == 2 ? 4 : 3, comm.rank());
    const rig::outcome end = rig::outcome::of([&] { broadcast(comm, values, 0); });
    rig::expect(comm.rank() != 2 || (end.code && values == std::vector(4, 2)), "it fails at once");
    barrier(comm);
  });
  for (const rig::outcome& end : ends) {
    CHECK(end == rig::failure{plenum::errc::mismatch, "rank 2 called broadcast(4 x int32"});
  }
}

TEST_CASE("a mismatch in the last call is reported when the communicator ends") {
  const auto log_of = [](int first_to_leave, bool skips, int root_of_second) {
    return rig::standard_error_of([&] {
      CHECK(rig::all_succeeded(
          rig::run_on_host("a0 a1", [&](rig::host_rank& comm, rig::common& shared) {
            std::array value{0};
            if (comm.rank() == 0) broadcast(comm, value, 0);
            if (comm.rank() == 1 && !skips) broadcast(comm, value, root_of_second);
            if (comm.rank() != first_to_leave) rig::await(shared.counters[0], 1);
            comm = {};
            ++shared.counters[0];
          })));
    });
  };
  const int first = GENERATE(0, 1);
  CHECK(log_of(first, false, 0).empty());
  CHECK(log_of(first, false, 1).find("rank 1 called broadcast(1 x int32, root 1)") !=
        std::string::npos);
  CHECK(log_of(first, true, 0).find("root 0), but rank 1 never did") != std::string::npos);
}

TEST_CASE("a rank that has run far ahead still counts when a mismatch is blamed") {
  const auto body = [](rig::host_rank& comm, rig::common& shared) {
    if (comm.rank() != 0) rig::await(shared.counters[0], 1);
    std::vector<int> values(comm.rank() == 1 ? 3 : 2);
    for (int i = 0; i < 15; ++i) inclusive_scan(comm, values, values);
    shared.counters[0] = 1;
    barrier(comm);
  };
  for (const rig::outcome& end : rig::run_on_host(GENERATE("a0 a0 a0", "a0 a1 a2"), body)) {
    CHECK(end.code == plenum::errc::mismatch);
    CHECK(end.ranks == std::vector{1});
  }
}
