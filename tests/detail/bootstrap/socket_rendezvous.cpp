#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/joining.hpp"
#include "support/network.hpp"
#include "support/variable.hpp"

#include <plenum/detail/bootstrap/root_server.hpp>
#include <plenum/detail/socket/connection.hpp>

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/time.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace socket_rendezvous_tests {

using namespace std::chrono_literals;
using namespace plenum::detail;
using plenum::errc;
using plenum::unique_id;
using rig::apart;
using rig::check_sum;
using rig::expect;
using rig::failure;
using rig::listener;
using rig::on_host;
using rig::refusal;
using communicator = plenum::host_communicator;

namespace {

std::vector<int> descriptors() {
  std::vector<int> open;
  for (int next = 0; next < 1024; ++next) {
    if (fcntl(next, F_GETFD) >= 0) open.push_back(next);
  }
  return open;
}

std::size_t entries_of(const char* folder) {
  return static_cast<std::size_t>(std::distance(std::filesystem::directory_iterator(folder), {}));
}

}  // namespace

static_assert(sizeof(unique_id) == 128 && std::is_trivially_copyable_v<unique_id>);

TEST_CASE("an id travels as text, and serves one communicator") {
  CHECK(rig::all_succeeded(rig::run_processes({0}, [](int /*rank*/, rig::common& /*shared*/) {
    std::string text = unique_id::create(rig::job_options()).to_string();
    const unique_id id = unique_id::parse(" " + text + "\r\n");
    communicator comm(id, 0, 1);
    check_sum(comm);
    expect(rig::outcome::of([&] { communicator(id, 0, 1); }) ==
               failure{errc::unreachable, "serves one communicator"},
           "a used id is refused");
    text[3] = text[3] == '0' ? '1' : '0';
    expect(rig::outcome::of([&] { unique_id::parse(text); }) == refusal("no unique_id"),
           "a typing error is found");
  })));
  CHECK(rig::outcome::of([] { unique_id::parse("abc"); }) == refusal("3 characters"));
  CHECK(rig::outcome::of([] { communicator(unique_id(), 0, 2); }) == refusal("empty or damaged"));
  CHECK(rig::outcome::of([] { communicator(unique_id(), 2, 2); }) ==
        refusal("rank 2 is none of 2"));
}

TEST_CASE("ranks meet at an address, also if rank 0 comes last") {
  const std::string address = GENERATE("127.0.0.1:", " localhost:") + listener().port;
  const rig::variable secret("PLENUM_SECRET", "ours");
  CAPTURE(address);
  CHECK(rig::all_succeeded(rig::run_processes(apart(3), [&](int rank, rig::common& /*shared*/) {
    if (rank == 0) std::this_thread::sleep_for(50ms);
    communicator comm(address, rank, 3, {.timeout = 30s, .host_id = std::to_string(rank)});
    check_sum(comm);
    for (const int descriptor : descriptors()) {
      native_endpoint where;
      auto size = static_cast<socklen_t>(where.capacity());
      if (getsockname(descriptor, where.data(), &size) != 0 ||
          (where.data()->sa_family != AF_INET && where.data()->sa_family != AF_INET6)) {
        continue;
      }
      where.resize(size);
      expect(to_ip(from_native(where)).address().is_loopback(), "sockets only where it was told");
    }
  })));
}

TEST_CASE("a port that is taken is an error with the address") {
  const rig::variable secret("PLENUM_SECRET", "ours");
  const listener taken;
  CHECK(rig::outcome::of([&] { communicator("127.0.0.1:" + taken.port, 0, 2); }) ==
        failure{errc::system, "cannot listen on 127.0.0.1:" + taken.port});
}

TEST_CASE("a rank that never joins is named to all") {
  for (const rig::outcome& end : rig::run_processes(apart(2), [](int rank, rig::common& shared) {
         communicator(rig::id_of(rank, shared), 2 * rank, 4, on_host(0, 1s));
       })) {
    CHECK(end == failure{errc::timeout, "ranks 1, 3 did not join within 1 s"});
    CHECK(end.ranks == std::vector{1, 3});
  }
  const std::string address = "127.0.0.1:" + listener().port;
  const rig::variable secret("PLENUM_SECRET", "ours");
  CHECK(rig::outcome::of([&] { communicator(address, 1, 2, on_host(0, 100ms)); }) ==
        failure{errc::timeout, "rank 0 did not open it"});
}

TEST_CASE("a rank that fails while joining is named to all") {
  const int hosts = GENERATE(1, 2);
  for (const rig::outcome& end : rig::run_processes(apart(3), [&](int rank, rig::common& shared) {
         plenum::options options = on_host(rank % hosts);
         if (rank == 2) options.network_interface = "nonesuch0";
         if (rank == 2 && hosts == 1) options.scratch_bytes *= 2;
         communicator(rig::id_of(rank, shared), rank, 3, options);
       })) {
    CHECK(end == (hosts == 1 ? failure{errc::mismatch, "ranks 0 and 2 differ"}
                             : refusal("no network interface \"nonesuch0\"")));
  }
}

TEST_CASE("a rank that dies while joining is named, and not one that waits for it") {
  auto outcomes = rig::run_processes(apart(3), [](int rank, rig::common& shared) {
    bootstrap<unique_id>::run(
        rig::id_of(rank, shared), rank, 3, on_host(0), [&](rendezvous& world) {
          world.barrier();
          if (rank == 2) raise(SIGKILL);
          if (rank == 1) return rig::await(shared.counters[0], 1);
          const auto end = rig::outcome::of([&] { world.barrier(); });
          shared.counters[0] = 1;
          expect(end == failure{errc::peer_lost, "rank 2 left while joining"}, end.message);
        });
  });
  outcomes.pop_back();
  CHECK(rig::all_succeeded(outcomes));
}

TEST_CASE("a rank that dies while others have yet to come is named without waiting for them") {
  const int victim = GENERATE(0, 1);
  const auto outcomes = rig::run_processes(apart(2), [&](int rank, rig::common& shared) {
    const unique_id id = rig::id_of(rank, shared);
    const std::jthread killer([&] {
      std::this_thread::sleep_for(500ms);
      if (rank == victim) raise(SIGKILL);
    });
    communicator(id, rank, 3, on_host(0, 1h));
  });
  const rig::outcome& end = outcomes[static_cast<std::size_t>(1 - victim)];
  CHECK(end.code == errc::peer_lost);
  CHECK(end.ranks == std::vector{victim});
}

TEST_CASE("ranks that disagree on who they are hear of it") {
  const bool same_rank = GENERATE(true, false);
  for (const rig::outcome& end : rig::run_processes(apart(2), [&](int rank, rig::common& shared) {
         communicator(rig::id_of(rank, shared), same_rank ? 1 : rank, same_rank ? 3 : 3 + rank,
                      on_host(0));
       })) {
    CHECK(end == failure{errc::mismatch,
                         same_rank ? "two processes joined as rank 1" : "joined as one of"});
  }
}

TEST_CASE("the server's own process hears of an error last, as it may then exit") {
  CHECK(rig::all_succeeded(rig::run_processes({0}, [](int /*rank*/, rig::common& /*shared*/) {
    const secret key = random_secret();
    const socket_address where = root_server::start(abstract_address(random_secret()[0]), key);
    socket_context context;
    const auto dial_as_rank_1 = [&] {
      connection conn = connection::dial(context, where);
      const auth_hello hello = auth_hello::of(key, 1, 3);
      conn.send_all(&hello, sizeof(hello), after(20s));
      expect(answer_challenge(conn, hello, key, after(20s)), "a challenge");
      return conn;
    };
    connection own = dial_as_rank_1();
    connection other = dial_as_rank_1();

    // Unlike poll, epoll lists sockets in the order in which they became ready.
    const int events = epoll_create1(0);
    for (connection* const conn : {&own, &other}) {
      epoll_event interest{EPOLLIN, {.ptr = conn}};
      epoll_ctl(events, EPOLL_CTL_ADD, conn->descriptor(), &interest);
    }
    // The server's own rank is the one that is refused, although it connected first.
    const join_request foreign{.process = process_identity() + 1, .timeout_seconds = 20};
    const join_request local{.process = process_identity(), .timeout_seconds = 20};
    other.send_all(&foreign, sizeof(foreign), after(20s));
    std::this_thread::sleep_for(50ms);
    own.send_all(&local, sizeof(local), after(20s));

    epoll_event first{};
    expect(epoll_wait(events, &first, 1, 20'000) == 1 && first.data.ptr == &other,
           "the other process is told first");
  })));
}

TEST_CASE("unauthenticated connections to the rendezvous are dropped, and the job starts") {
  const std::string address = "127.0.0.1:" + listener().port;
  const rig::variable secret("PLENUM_SECRET", "ours");
  CHECK(rig::all_succeeded(rig::run_processes(apart(2), [&](int rank, rig::common& /*shared*/) {
    plenum::detail::socket_context context;
    std::vector<connection> outsiders;
    const std::string junk[] = {"", "GET / HTTP/1.1\r\n", std::string(4096, '\xff'),
                                std::string(64, '\0')};
    while (rank == 1 && outsiders.size() < 200) {
      rig::outcome::of([&] {
        connection conn =
            connection::dial(context, host_and_port::parse(address, "").resolve().front());
        const std::string& text = junk[outsiders.size() % std::size(junk)];
        conn.send_all(text.data(), text.size(), after(5s));
        outsiders.push_back(std::move(conn));
      });
    }
    communicator comm(address, rank, 2, on_host(rank));
    check_sum(comm);
  })));
}

TEST_CASE("signals disturb nothing, and a child process would inherit no descriptor") {
  CHECK(rig::all_succeeded(rig::run_processes(apart(3), [](int rank, rig::common& shared) {
    const std::vector<int> before = descriptors();
    struct sigaction interrupt = {};
    interrupt.sa_handler = [](int /*signal*/) {};
    sigaction(SIGUSR1, &interrupt, nullptr);
    const std::jthread signaller([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
          tgkill(getpid(), std::stoi(thread.path().filename()), SIGUSR1);
        }
        std::this_thread::sleep_for(200us);
      }
    });

    communicator comm(rig::id_of(rank, shared), rank, 3, on_host(rank / 2));
    for (int i = 0; i < 10; ++i) check_sum(comm, rig::effort(600'000U));
    for (const int descriptor : descriptors()) {
      expect(std::ranges::count(before, descriptor) != 0 || fcntl(descriptor, F_GETFD) != 0,
             "close-on-exec");
    }
  })));
}

TEST_CASE("too few descriptors are a clear error, or enough") {
  const int hosts = GENERATE(1, 2);
  bool started = false;
  for (rlim_t extra = 0; extra < 40 && !started; ++extra) {
    const auto outcomes = rig::run_processes(apart(2), [&](int rank, rig::common& shared) {
      const unique_id id = rig::id_of(rank, shared);
      int highest = descriptors().back();
      for (int gap = 0; gap < highest;) highest = std::max(highest, gap = dup(STDERR_FILENO));
      const rlim_t most = static_cast<rlim_t>(highest) + 1 + extra;
      const rlimit limit{most, most};
      if (rank == 1) setrlimit(RLIMIT_NOFILE, &limit);
      communicator comm(id, rank, 2, on_host(rank % hosts, 1s));
      check_sum(comm);
    });
    CAPTURE(hosts, extra, outcomes[0], outcomes[0].ranks, outcomes[1]);
    started = !outcomes[1].code;
    CHECK((started || outcomes[1].message.find("ulimit -n") != std::string::npos));
    CHECK((!outcomes[0].code || outcomes[0].ranks == std::vector{1}));
  }
  CHECK(started);
}

TEST_CASE("64 processes run within the default descriptor limit", "[.huge]") {
  const int hosts = GENERATE(1, 8, 64);
  CHECK(rig::all_succeeded(rig::run_processes(apart(64), [&](int rank, rig::common& shared) {
    const rlimit limit{1024, 1024};
    setrlimit(RLIMIT_NOFILE, &limit);
    communicator comm(rig::id_of(rank, shared), rank, 64, on_host(rank % hosts));
    expect(comm.local_rank() == rank / hosts, "the rank among those of its host");
    check_sum(comm, 3);
    // Once the rendezvous has closed, rank 0 has a connection to each rank, and the rest a few.
    const auto are_few = [&] { return descriptors().size() < (rank == 0 ? 100U : 32U); };
    expect(plenum::detail::poll_until(plenum::detail::after(std::chrono::seconds(10)), are_few),
           "connections only where the schedule goes");
    check_sum(comm, 100'000);
  })));
}

TEST_CASE("a thousand communicators leave nothing behind", "[.huge]") {
  const std::string address = "127.0.0.1:" + listener().port;
  const rig::variable secret("PLENUM_SECRET", "ours");
  const std::size_t files = entries_of("/dev/shm");
  CHECK(rig::all_succeeded(rig::run_processes(apart(2), [&](int rank, rig::common& /*shared*/) {
    for (int cycle = 0; cycle < 1000; ++cycle) {
      communicator comm(address, rank, 2, on_host(rank * (cycle % 2)));
      const plenum::buffer<int, plenum::host_space> unused(comm, 100);
      check_sum(comm);
      expect(entries_of("/dev/shm") == files, "no files, which a killed job would leave");
    }
    rig::expect_nothing_left();
  })));
}

TEST_CASE("processes that no transport connects are an error") {
  using local =
      plenum::communicator<plenum::host_space, plenum::transport::p2p, plenum::transport::ipc>;
  for (const rig::outcome& end : rig::run_job<local>(
           "a0 b1", rig::job_options(), [](local& /*comm*/, rig::common& /*shared*/) {})) {
    CHECK(end == failure{errc::unreachable, "such as transport::tcp"});
  }
}

}  // namespace socket_rendezvous_tests
