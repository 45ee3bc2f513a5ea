#include "support/catch.hpp"
#include "support/job.hpp"

#include <plenum/channel/channel.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

namespace fork_tests {

using communicator = plenum::host_communicator;
using rig::expect;

/// Runs `body` in a child of this process, and throws unless that ends well.
void in_child(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    try {
      body();
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  expect(status == 0, "a child that ends well, not with status " + std::to_string(status));
}

TEST_CASE("a child of fork gets errors from what its parent has made, and does it no harm") {
  const std::string places = GENERATE("a0 a1", "a0 b1");
  CAPTURE(places);
  const auto body = [&](communicator& comm, rig::common& shared) {
    plenum::buffer<int, plenum::host_space> owned(comm, 4);
    plenum::channel<int, plenum::host_space> memory(comm, 4);
    std::vector<int> x{comm.rank() + 1};
    if (comm.rank() == 1) rig::await(shared.counters[0], 1);
    plenum::request pending = plenum::all_reduce(comm, x, plenum::async);
    const auto misuse = [&] {
      const auto refused = [](const std::function<void()>& call) {
        expect(rig::outcome::of(call) == rig::failure{plenum::errc::invalid_usage, "child of fork"},
               "an error");
      };
      expect(comm.rank() == 0 && comm.size() == 2 && !comm.describe().empty(), "who it was");
      expect(comm.status() == plenum::errc::invalid_usage, "the status");
      refused([&] { plenum::barrier(comm); });
      refused([&] { plenum::send(comm, x, 1); });
      refused([&] { comm.split(0); });
      refused([&] { static_cast<void>(comm.shrink()); });
      refused([&] { comm.flight_record(); });
      refused([&] { comm.set_timeout(comm.timeout()); });
      refused([&] { pending.wait(); });
      refused([&] { memory.view(); });
      if (places == "a0 a1") refused([&] { owned[0] = 1; });
      comm.abort();
      pending = {};
      memory = {};
      owned = {};
      comm = {};
    };
    if (comm.rank() == 0) in_child(misuse);
    shared.counters[0] = 1;
    pending.wait();
    expect(x[0] == 3 && plenum::all_reduce_value(comm, 1) == 2, "a job that goes on");
  };
  CHECK(rig::all_succeeded(rig::run_job<communicator>(places, rig::job_options(), body)));
}

TEST_CASE("exit ends an async call before any static, which may be its buffer, is destroyed") {
  const std::string places = GENERATE("a0 a1", "a0 b1");
  CAPTURE(places);
  struct weights {
    const plenum::request* user = nullptr;
    std::vector<int> values = std::vector<int>(1000);

    ~weights() {
      if (!rig::outcome::of([this] { user->test(); }).code) _exit(3);
      _exit(0);  // the rest of the test program's statics are of no interest
    }
  };
  const auto body = [](communicator& comm, rig::common& /*shared*/) {
    if (comm.rank() == 1) {
      while (!comm.status()) usleep(1000);
      plenum::barrier(comm);
    }
    static weights younger_than_the_communicator;
    const plenum::request call =
        plenum::all_reduce(comm, younger_than_the_communicator.values, plenum::async);
    younger_than_the_communicator.user = &call;
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  };
  const auto ends = rig::run_job<communicator>(places, rig::job_options(), body);
  CHECK(rig::all_succeeded({ends[0]}));
  CHECK(ends[1] == rig::failure{plenum::errc::aborted, "rank 0 called exit during an async call"});
}

}  // namespace fork_tests
