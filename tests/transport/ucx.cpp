#include "support/catch.hpp"
#include "support/job.hpp"

#include <plenum/transport/ucx.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace ucx_tests {
namespace {

using plenum::transport::ucx;
using rig::expect;

using communicator = plenum::communicator<plenum::host_space, ucx, plenum::transport::tcp>;

void set(const char* name, const char* value) {
  setenv(name, value, 1);  // NOLINT(concurrency-mt-unsafe)
}

/// Runs `body` on three processes, each of which first runs `prepare(rank)`.
bool run(const std::function<void(int)>& prepare,
         const std::function<void(communicator&, rig::common&)>& body) {
  return rig::all_succeeded(rig::run_processes({0, 1, 2}, [&](int rank, rig::common& shared) {
    set("UCX_NET_DEVICES", "lo");
    prepare(rank);
    communicator comm(rig::id_of(rank, shared), rank, 3, rig::job_options());
    body(comm, shared);
  }));
}

void expect_sum(communicator& comm, std::string_view transport, std::string_view reason = "") {
  std::array x{comm.rank() + 1};
  expect(plenum::all_reduce(comm, x).transport == transport && x[0] == 6, comm.describe());
  expect(comm.describe().find(reason) != std::string::npos, comm.describe());
}

/// The handler of each signal, and the stack on which this thread would run them.
std::vector<void*> signal_state() {
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  std::vector state{stack.ss_sp};
  for (int number = 1; number < SIGSYS; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    state.push_back(reinterpret_cast<void*>(action.sa_handler));
  }
  return state;
}

}  // namespace

static_assert(plenum::network_transport<ucx> && !plenum::message_transport<ucx>);

TEST_CASE("without UCX the next transport serves, and the description has the way out") {
  const auto [library, reason] = GENERATE(table<const char*, const char*>(
      {{"libnonesuch.so.0", "over tcp (not ucx: on rank 0, UCX does not load; install it, or"},
       {"libm.so.6", "(not ucx: on rank 0, the library for UCX lacks ucp_get_version; name"}}));
  CHECK(run([library = library](int /*rank*/) { set("PLENUM_UCX_LIBRARY", library); },
            [reason = reason](communicator& comm, rig::common& /*shared*/) {
              expect_sum(comm, "tcp", reason);
            }));
}

TEST_CASE("all ranks pass over a UCX that one of them lacks", "[.ucx]") {
  const auto prepare = [](int rank) {
    if (rank == 1) set("PLENUM_UCX_LIBRARY", "libnonesuch.so.0");
  };
  CHECK(run(prepare, [](communicator& comm, rig::common& /*shared*/) {
    expect_sum(comm, "tcp", "not ucx: on rank 1, UCX does not load");
    communicator others = comm.split(comm.rank() == 1 ? plenum::no_color : 0);
    expect(!others || plenum::barrier(others).transport == "ucx", "UCX among those that have it");
  }));
}

TEST_CASE("all ranks pass over a UCX that starts, but does not reach one of them", "[.ucx]") {
  const auto prepare = [](int rank) {
    set("UCX_LOG_LEVEL", "fatal");
    if (rank == 2) set("UCX_TLS", "self");
  };
  CHECK(run(prepare, [](communicator& comm, rig::common& /*shared*/) {
    expect_sum(comm, "tcp", "UCX does not reach rank 2");
  }));
}

TEST_CASE("UCX leaves the program's signal handlers as they are", "[.ucx]") {
  static thread_local std::vector<void*> before;
  const auto prepare = [](int /*rank*/) {
    std::signal(SIGHUP, [](int /*number*/) {});
    before = signal_state();
  };
  CHECK(run(prepare, [](communicator& comm, rig::common& /*shared*/) {
    expect_sum(comm, "ucx");
    expect(signal_state() == before, "the same handlers");
  }));
}

TEST_CASE("small messages go to a rank that is not in a call, and outlast their sender", "[.ucx]") {
  const bool exits = GENERATE(false, true);
  std::mt19937 random(rig::seed());
  std::vector<std::array<unsigned, 256>> sent(50);
  for (auto& message : sent) std::ranges::generate(message, std::ref(random));
  const auto body = [&](communicator& comm, rig::common& shared) {
    const int rank = comm.rank();
    if (rank == 1) {
      for (const auto& message : sent) {
        expect(plenum::send(comm, message, 0).transport == "ucx", "UCX");
      }
      shared.counters[0] = 1;
      if (exits) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    }
    if (rank != 0) return;
    rig::await(shared.counters[0], 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    for (const auto& message : sent) {
      std::array<unsigned, 256> got{};
      plenum::recv(comm, got, 1);
      expect(got == message, "the message");
    }
  };
  CHECK(run([](int /*rank*/) {}, body));
}

TEST_CASE("a process may exit with UCX open", "[.ucx]") {
  CHECK(run([](int /*rank*/) {},
            [](communicator& comm, rig::common& shared) {
              expect_sum(comm, "ucx");
              ++shared.counters[0];
              rig::await(shared.counters[0], 3);
              if (comm.rank() == 0) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
            }));
}

}  // namespace ucx_tests
