#include "support/catch.hpp"
#include "support/outages.hpp"

#include <chrono>
#include <iostream>
#include <iterator>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace outages {

TEST_CASE("a job goes on whole after its connections are reset") {
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      "a0 b1 c2", rig::job_options(), [](communicator& comm, rig::common& shared) {
        for (int victim = 0; victim < 3; ++victim) {
          faults::worker(comm, 100).run(faults::call::all_to_all, 100, 1);
          ++shared.counters[0];
          rig::await(shared.counters[0], 3 * (victim + 1));
          if (comm.rank() == victim) rig::reset_connections();
          ++shared.counters[1];
          rig::await(shared.counters[1], 3 * (victim + 1));
        }
        std::this_thread::sleep_for(900ms);  // past a false death
        expect(plenum::all_reduce_value(comm, 1) == 3, "all go on");
      })));
}

TEST_CASE("an outage that passes ends no job, and one that lasts lets one side go on", "[.apart]") {
  const outage plan =
      GENERATE(outage{kind::reject, 3, 0}, outage{kind::suspend},
               outage{kind::partition, 4, 0, 0b0110}, outage{kind::one_link, 3, 0, 0b010});
  CAPTURE(plan);
  CHECK(rig::all_succeeded(stage(plan)));
}

TEST_CASE("a death while a communicator is made is an error that names the rank", "[.apart]") {
  const kind what = GENERATE(kind::die_joining, kind::die_splitting, kind::die_growing);
  const outage plan{what, 4, GENERATE(0, 3)};
  CAPTURE(plan);
  CHECK(rig::all_succeeded(stage(plan)));
}

TEST_CASE("a rank that a firewall rejects for long is left out, and does not go on", "[.apart]") {
  const rig::network& hosts = rig::network::get();
  CHECK(rig::all_succeeded(rig::run_processes({0, 1, 2, 3}, [&](int rank, rig::common& shared) {
    if (rank == 3) {
      rig::await(shared.counters[0], 3);
      return rig::network::reject(0);
    }
    hosts.enter(rank);
    const plenum::options options{.timeout = 30s,
                                  .network_interface = rig::network::interface,
                                  .host_id = std::to_string(rank)};
    communicator comm(rig::id_of(rank, shared, options), rank, 3, options);
    ++shared.counters[0];
    if (rank != 0) {
      while (!comm.status()) std::this_thread::sleep_for(1ms);
      comm = comm.shrink();
      expect(comm.size() == 2, "the other two");
      ++shared.counters[1];
      return;
    }
    rig::await(shared.counters[1], 2);
    comm.set_timeout(1s);
    const auto end = rig::outcome::of([&] { comm = comm.shrink(); });
    expect(end == rig::failure{errc::unreachable, "only 1 of the 3"}, end.message);
  })));
  rig::network::heal();
}

TEST_CASE("a reset that discards data is an error, though only the sender sees it", "[.apart]") {
  const rig::network& hosts = rig::network::get();
  const int sender = GENERATE(0, 1);
  auto outcomes = rig::run_processes({0, 1, 2, 3}, [&](int rank, rig::common& shared) {
    if (rank == 3) {
      rig::await(shared.counters[0], 3);
      std::this_thread::sleep_for(250ms);  // until the receiver has acknowledged all
      rig::network::reject(1 - sender);
      shared.counters[1] = 1;
      rig::await(shared.counters[1], 2);
      return rig::network::heal();
    }
    hosts.enter(rank);
    const plenum::options options{.timeout = 30s,
                                  .network_interface = rig::network::interface,
                                  .host_id = std::to_string(rank)};
    communicator comm(rig::id_of(rank, shared, options), rank, 3, options);
    faults::worker(comm, 100).run(faults::call::all_to_all, 100, 1);
    std::vector<int> token(1);
    // Messages have connections of their own.
    plenum::send_recv(comm, std::vector{rank}, (rank + 1) % 3, token, (rank + 2) % 3);
    ++shared.counters[0];
    rig::await(shared.counters[1], 1);
    if (rank == sender) {
      plenum::send(comm, token, 1 - sender);
      shared.counters[1] = 2;
    }
    const int sources[] = {sender == 0 ? 2 : 1, sender == 0 ? 0 : 2, 1 - sender};
    plenum::recv(comm, token, sources[rank]);
  });
  outcomes.pop_back();
  for (const rig::outcome& end : outcomes) CHECK(end.code == errc::peer_lost);
}

TEST_CASE("random outages", "[.outages]") {
  std::mt19937 random(rig::seed());
  constexpr int count = 2000;
  for (int number = 1; number <= count;) {
    const auto draw = [&](std::size_t limit) { return static_cast<int>(random() % limit); };
    outage plan{static_cast<kind>(draw(std::size(kind_names))), 3 + draw(3)};
    plan.delay = std::chrono::microseconds(draw(std::size_t{1} << draw(16)));
    do {
      plan.victim = draw(rig::network::hosts);
      plan.side = static_cast<unsigned>(draw(1U << rig::network::hosts));
    } while (!plan.is_possible());
    CAPTURE(rig::seed(), number, plan);
    CHECK(rig::all_succeeded(stage(plan)));
    if (number++ % 10 != 0) continue;
    std::cout << number - 1 << " outages; the last rank heard of a death after at most "
              << rig::longest_delay().count() << " s"
              << std::endl;  // NOLINT(performance-avoid-endl)
  }
  CHECK(rig::longest_delay() < 2s);
}

}  // namespace outages
