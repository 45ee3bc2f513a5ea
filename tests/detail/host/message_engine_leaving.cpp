// Host messages while ranks leave.

#include "detail/host/messages.hpp"
#include "support/standard_error.hpp"

#include <string>
#include <thread>
#include <vector>

namespace message_tests {

TEST_CASE("a receive from any source outlasts ranks that leave, until none is left", "[ucx]") {
  const std::string places = GENERATE("a0 a0 a0", "a0 a1 a2", "a0 b1 c2", "b1 c2 a0");
  const auto ends = rig::run_on_host(places, [](host_rank& comm, common& /*shared*/) {
    ints value{comm.rank()};
    barrier(comm);
    if (comm.rank() == 2) std::this_thread::sleep_for(100ms);
    if (comm.rank() == 2) send(comm, value, 1);
    if (comm.rank() != 1) return;
    expect(recv(comm, value, any_source).peer == 2 && value[0] == 2, "the late rank is heard");
    recv(comm, value, any_source);
  });
  CHECK(rig::all_succeeded({ends[0], ends[2]}));
  CHECK(ends[1].code == errc::peer_lost);
}

TEST_CASE("testing a receive from any source finds what ranks sent before they left") {
  const auto ends = rig::run_on_host("a0 a1 a2", [](host_rank& comm, common& /*shared*/) {
    ints value{comm.rank()};
    barrier(comm);
    if (comm.rank() != 0) return static_cast<void>(send(comm, value, 0));
    std::this_thread::sleep_for(100ms);
    for (int left = 1 + 2;; left -= value[0]) {
      const request next = recv(comm, value, any_source, async);
      const auto end = rig::outcome::of([&] {
        while (!next.test()) std::this_thread::yield();
      });
      expect((end.code == errc::peer_lost) == (left == 0), "only a third receive fails");
      if (left == 0) return;
    }
  });
  CHECK(rig::all_succeeded(ends));
}

TEST_CASE("a send that has ended arrives after its rank has left", "[ucx]") {
  EACH_PAIR();
  const int sender = GENERATE(0, 1);
  CHECK(rig::all_succeeded(rig::run_on_host(places, [&](host_rank& comm, common& /*shared*/) {
    if (comm.rank() != sender) std::this_thread::sleep_for(100ms);
    ints values(16'000);
    for (int i = 0; i < 3; ++i) {
      comm.rank() == sender ? send(comm, counting_from(i, 16'000), other(comm))
                            : recv(comm, values, sender);
      expect(comm.rank() == sender || values == counting_from(i, 16'000), "the data arrives");
    }
  })));
}

TEST_CASE("more sends than the receiver has room for arrive after their rank has left", "[ucx]") {
  EACH_PAIR();
  const int sender = GENERATE(0, 1);
  CHECK(rig::all_succeeded(rig::run_on_host(places, [&](host_rank& comm, common& /*shared*/) {
    std::vector<request> sends;
    ints values(1024);
    for (int i = 0; i < 75; ++i) {
      if (comm.rank() == sender) {
        sends.push_back(send(comm, counting_from(i, 1024), other(comm), async));
        continue;
      }
      std::this_thread::sleep_for(1ms);
      recv(comm, values, sender);
      expect(values == counting_from(i, 1024), "the data arrives");
    }
    wait_all(sends);
  })));
}

TEST_CASE("a message to a rank that has left is reported") {
  EACH_PAIR();
  const int sender = GENERATE(0, 1);
  const std::string log = rig::standard_error_of([&] {
    rig::run_on_host(places, [&](host_rank& comm, common& shared) {
      ints values(3);
      send_recv(comm, ints(3), other(comm), values, other(comm));
      if (comm.rank() == sender) {
        rig::await(shared.counters[0], 1);
        std::this_thread::sleep_for(300ms);  // The news must reach the other host.
        send(comm, values, other(comm));
      }
      comm = {};
      ++shared.counters[0];
    });
  });
  CHECK(log.find("never received: a message to rank") != std::string::npos);
}

TEST_CASE("ranks that leave do not wait for each other to receive", "[ucx]") {
  EACH_PAIR();
  const std::string log = rig::standard_error_of([&] {
    CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& /*shared*/) {
      send(comm, ints(16'384), other(comm));
      barrier(comm);
      comm.set_timeout(1h);
    })));
  });
  CHECK(log.find("never received") != std::string::npos);
}

TEST_CASE("a message that is never received is reported when the communicator ends") {
  EACH_PAIR();
  const int sender = GENERATE(0, 1);
  const bool is_received = GENERATE(false, true);
  CAPTURE(sender, is_received);
  const std::string log = rig::standard_error_of([&] {
    CHECK(rig::all_succeeded(rig::run_on_host(places, [&](host_rank& comm, common& /*shared*/) {
      ints values(3);
      if (comm.rank() == sender) send(comm, values, other(comm), tag{4});
      barrier(comm);
      if (comm.rank() != sender && is_received) recv(comm, values, sender, tag{4});
    })));
  });
  CAPTURE(log);
  CHECK(log.empty() == is_received);
  CHECK((log.find("never received") == std::string::npos) == is_received);
}

}  // namespace message_tests
