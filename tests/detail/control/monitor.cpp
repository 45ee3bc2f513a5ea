#include "support/catch.hpp"
#include "support/job.hpp"

#include <plenum/detail/socket/connection.hpp>

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace monitor_tests {

using namespace std::chrono_literals;
using plenum::errc;
using plenum::detail::after;
using plenum::detail::concat;
using plenum::detail::poll_until;
using rig::expect;
using rig::failure;
using communicator = plenum::host_communicator;

namespace {

plenum::options with_timeout(std::chrono::duration<double> timeout) {
  plenum::options options = rig::job_options();
  options.timeout = timeout;
  return options;
}

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

/// Rank 1 receives slowly, 100 bytes at a time.
struct slow_tcp : plenum::transport::tcp {
  address open(const plenum::transport::context& job) {
    is_slow = job.rank == 1;
    return tcp::open(job);
  }

  std::size_t receive(int peer, std::span<std::byte> data) {
    if (!is_slow) return tcp::receive(peer, data);
    std::this_thread::sleep_for(10ms);
    return tcp::receive(peer, data.first(std::min<std::size_t>(data.size(), 100)));
  }

  bool is_slow = false;
};

}  // namespace

TEST_CASE(
    "idle ranks learn of a death, though the dead rank has children and the coordinator has left") {
  const std::string places = GENERATE("a0 a1 a2 a3", "a0 b1 c2 d3");
  const int victim = GENERATE(1, 3);
  CAPTURE(places, victim);
  auto outcomes = rig::run_job<communicator>(
      places, with_timeout(1h), [&](communicator& comm, rig::common& shared) {
        plenum::barrier(comm);
        if (comm.rank() == 0) return;
        expect(poll_until(after(20s), [&] { return has(comm.flight_record(), "rank 0 (gone)"); }),
               "the record shows that rank 0 has left");
        expect(!comm.status(), "a departure fails nobody");
        ++shared.counters[0];
        rig::await(shared.counters[0], 3);
        if (comm.rank() == victim && fork() == 0) {
          for (int turn = 0; turn < 6000 && shared.counters[1] < 2; ++turn) usleep(10'000);
          _exit(0);
        }
        if (comm.rank() == victim) raise(SIGKILL);
        const bool has_heard =
            poll_until(after(20s), [&] { return static_cast<bool>(comm.status()); });
        ++shared.counters[1];
        expect(has_heard, "a failure");
        plenum::barrier(comm);
      });
  CHECK(!outcomes[0].code);
  outcomes.erase(outcomes.begin() + victim);
  for (const rig::outcome& end : std::span(outcomes).subspan(1)) {
    CHECK(end == failure{errc::peer_lost, "has crashed or been killed"});
    CHECK(end.ranks == std::vector{victim});
  }
}

TEST_CASE("a rank that calls exit has left, and is not dead") {
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      "a0 b1", with_timeout(1h), [](communicator& comm, rig::common& /*shared*/) {
        plenum::barrier(comm);
        if (comm.rank() == 1) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
        std::this_thread::sleep_for(600ms);
        expect(poll_until(after(20s), [&] { return has(comm.flight_record(), "rank 1 (gone)"); }) &&
                   !comm.status(),
               "it is gone, and nothing has failed");
      })));
}

TEST_CASE("a child that destroys what it has inherited harms nobody") {
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      "a0 a1 b2", with_timeout(1h), [](communicator& comm, rig::common& /*shared*/) {
        const pid_t child = fork();
        if (child == 0) {
          comm = {};
          _exit(0);
        }
        int status = -1;
        waitpid(child, &status, 0);
        expect(status == 0 && plenum::all_reduce_value(comm, 1) == 3, "all go on");
      })));
}

TEST_CASE("a job outlasts idle connections at every listener, and a lack of descriptors") {
  using namespace plenum::detail;
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      "a0 b1", with_timeout(1h), [](communicator& comm, rig::common& /*shared*/) {
        const communicator parts[] = {comm.split(0), comm.split(0), comm.split(0)};
        socket_context context;
        std::vector<connection> outsiders;
        for (int descriptor = 0; descriptor < 200; ++descriptor) {
          int listens = 0;
          socklen_t size = sizeof(listens);
          getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
          native_endpoint where;
          size = static_cast<socklen_t>(where.capacity());
          if (listens == 0 || getsockname(descriptor, where.data(), &size) != 0) continue;
          where.resize(size);
          for (int i = 0; i < 150; ++i) {
            outsiders.push_back(connection::dial(context, from_native(where)));
          }
        }
        expect(outsiders.size() >= std::size_t{2} * 150,
               "a listener for data, and one for heartbeats");

        rlimit usual{};
        getrlimit(RLIMIT_NOFILE, &usual);
        const rlimit none{40, usual.rlim_max};
        setrlimit(RLIMIT_NOFILE, &none);
        std::this_thread::sleep_for(100ms);
        setrlimit(RLIMIT_NOFILE, &usual);
        expect(plenum::all_reduce_value(comm, 1) == 2 && !parts[2].status(), "all go on");
      })));
}

TEST_CASE("a timeout names all that have not arrived, and what each rank last called") {
  const std::string places = GENERATE("a0 a0 a0 a0 a0", "a0 a1 a2 a3 a4", "a0 b1 c2 d3 a4");
  CAPTURE(places);
  constexpr int first_line = __LINE__ + 4;
  const auto outcomes = rig::run_job<communicator>(
      places, with_timeout(1h), [](communicator& comm, rig::common& shared) {
        std::vector<float> x(100);
        plenum::broadcast(comm, x, 1);
        ++shared.counters[0];
        rig::await(shared.counters[0], comm.size());
        comm.set_timeout(700ms);
        while (comm.rank() >= 3 && !comm.status()) std::this_thread::sleep_for(1ms);
        try {
          plenum::all_reduce(comm, x);
        } catch (const plenum::error& cause) {
          expect(has(cause.flight_record(),
                     concat("ranks 0, 1, 2 (waiting):\n  call 2, all_reduce")) &&
                     has(cause.flight_record(), "ranks 3, 4:\n  call 1, broadcast"),
                 cause.flight_record());
          throw;
        }
      });
  const std::string calls = concat(
      "Last calls: ranks 3, 4: call 1, broadcast(100 x float, root 1) at monitor.cpp:", first_line,
      "; ranks 0, 1, 2 (waiting): call 2, all_reduce(100 x float, sum) at monitor.cpp:",
      first_line + 6);
  for (const rig::outcome& end : outcomes) {
    CHECK(end == failure{errc::timeout, "call 2: ranks 3, 4 have not arrived"});
    CHECK(end == failure{errc::timeout, calls});
    CHECK(end.ranks == std::vector{3, 4});
  }
}

TEST_CASE("a mismatch shows all ranks' calls, and where they stand") {
  const std::string places = GENERATE("a0 a0 a0 a0", "a0 a1 a2 a3", "a0 b1 c2 d3", "a0 b1 a2 b3");
  CAPTURE(places);
  struct position {
    static const char* file_name() { return "/a/folder/odd.cpp"; }
    static unsigned line() { return 7; }
  };
  constexpr int line = __LINE__ + 6;
  const auto outcomes = rig::run_job<communicator>(
      places, with_timeout(1h), [](communicator& comm, rig::common& /*shared*/) {
        for (int i = 0; i < 40; ++i) plenum::barrier(comm);
        std::vector<float> x(comm.rank() == 2 ? 409'598 : 409'600);
        if (comm.rank() == 2) plenum::all_reduce(comm, x, plenum::sum, position());
        plenum::all_reduce(comm, x);
      });
  for (const rig::outcome& end : outcomes) {
    CHECK(end.message ==
          concat("call 41: rank 2 called all_reduce(409598 x float, sum), ranks 0, 1, 3 called "
                 "all_reduce(409600 x float, sum); rank 2 at odd.cpp:7, rank 0 at monitor.cpp:",
                 line));
    CHECK(end.ranks == std::vector{2});
  }
}

TEST_CASE("ranks that wait for each other are told so") {
  const std::string places = GENERATE("a0 a0 a0", "a0 b1 c2");
  for (const rig::outcome& end : rig::run_job<communicator>(
           places, with_timeout(1h), [](communicator& comm, rig::common& shared) {
             std::vector<int> x(1);
             ++shared.counters[0];
             rig::await(shared.counters[0], comm.size());
             comm.set_timeout(500ms);
             plenum::recv(comm, x, (comm.rank() + 1) % 3);
           })) {
    CHECK(end == failure{errc::timeout, "the ranks wait for each other"});
    CHECK(end == failure{errc::timeout, "rank 2 (waiting): from rank 0, message(1 x int32"});
  }
}

TEST_CASE("a timeout says where a rank waits in another communicator") {
  const std::string places = GENERATE("a0 a0", "a0 a1", "a0 b1");
  const auto outcomes = rig::run_job<communicator>(
      places, with_timeout(1h), [](communicator& comm, rig::common& /*shared*/) {
        communicator other = comm.split(0);
        std::vector<int> x(7);
        if (comm.rank() == 0) return static_cast<void>(plenum::recv(other, x, 1));
        comm.set_timeout(500ms);
        plenum::recv(comm, x, 0);
      });
  CHECK(outcomes[1] == failure{errc::timeout,
                               "The process of rank 0 waits in another communicator, as rank 0 of "
                               "2 for rank 1 (from rank 1, message(7 x int32"});
}

TEST_CASE("splits and unused ids share one thread, and splits their parent's connections") {
  const auto entries = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  plenum::options options = with_timeout(1h);
  options.scratch_bytes = 64 << 10;
  options.on_error = [](const plenum::error& /*cause*/) {};
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      GENERATE("a0 a1 a2 a3", "a0 a1 b2 b3"), options,
      [&](communicator& comm, rig::common& /*shared*/) {
        const auto threads = entries("/proc/self/task");
        const auto descriptors = entries("/proc/self/fd");
        std::vector<communicator> parts;
        parts.reserve(200);
        for (int i = 0; i < 200; ++i) {
          parts.push_back(comm.split(comm.rank() >> i % 3 & 1, -comm.rank()));
        }
        for (int i = 0; i < 5; ++i) plenum::unique_id::create(options);
        expect(poll_until(after(10s),
                          [&] {
                            return entries("/proc/self/task") <= threads &&
                                   entries("/proc/self/fd") <= descriptors + 5 + 6;
                          }),
               "no more threads, a descriptor for each id, and two for each peer");
        plenum::barrier(comm);
      })));
}

TEST_CASE("a slow transfer times out no rank, not even those that wait far behind it") {
  using slow = plenum::communicator<plenum::host_space, plenum::transport::ipc, slow_tcp>;
  CHECK(rig::all_succeeded(
      rig::run_job<slow>("a0 b1 c2 c3", with_timeout(1h), [](slow& comm, rig::common& shared) {
        std::vector<char> x(20'000, static_cast<char>(comm.rank() == 0));
        ++shared.counters[0];
        rig::await(shared.counters[0], comm.size());
        comm.set_timeout(600ms);
        if (comm.rank() != 0) plenum::recv(comm, x, comm.rank() - 1);
        if (comm.rank() != 3) plenum::send(comm, x, comm.rank() + 1);
        plenum::barrier(comm);
        expect(x == std::vector<char>(x.size(), 1), "the message");
      })));
}

TEST_CASE("a longer timeout reaches a wait that has begun") {
  const std::string places = GENERATE("a0 a0", "a0 b1");
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      places, with_timeout(1h), [](communicator& comm, rig::common& /*shared*/) {
        expect(rig::outcome::of([&] { comm.set_timeout(0s); }) == rig::refusal("must be positive"),
               "no timeout of zero");
        comm.set_timeout(500ms);
        const std::jthread extender([&] {
          std::this_thread::sleep_for(20ms);
          comm.set_timeout(std::chrono::hours::max());
        });
        if (comm.rank() == 1) std::this_thread::sleep_for(800ms);
        plenum::barrier(comm);
      })));
}

TEST_CASE("in a partition every side times out, and none goes on without a majority", "[.apart]") {
  const auto set_loopback = [](short flags) {
    ifreq request{{"lo"}, {}};
    request.ifr_flags = flags;
    const int any = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    expect(ioctl(any, SIOCSIFFLAGS, &request) == 0, "loopback obeys");
    close(any);
  };
  // The network is this process's own, and vanishes with it.
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) _exit(77);
  set_loopback(IFF_UP);
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      "a0 b1 c2", with_timeout(1h), [&](communicator& comm, rig::common& shared) {
        plenum::barrier(comm);
        if (++shared.counters[0] == 3) {
          set_loopback(0);
          ++shared.counters[0];
        }
        rig::await(shared.counters[0], 4);
        comm.set_timeout(1s);
        const auto end = rig::outcome::of([&] { plenum::barrier(comm); });
        expect(end == failure{errc::timeout, "been stopped or cut off"} &&
                   std::ranges::count(end.ranks, comm.rank()) == 0,
               end.message);
        const auto refusal = rig::outcome::of([&] { comm = comm.shrink(); });
        expect(refusal == failure{errc::unreachable, "only 1 of the 3"}, refusal.message);
        expect(comm.shrink(refusal.ranks).size() == 1, "it is alone if it says so");
      })));
}

}  // namespace monitor_tests
