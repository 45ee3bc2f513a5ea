#include "support/catch.hpp"
#include "support/faults.hpp"
#include "support/variable.hpp"

#include <bit>
#include <chrono>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

namespace grow_tests {

using namespace std::chrono_literals;
using faults::communicator;
using plenum::errc;
using rig::expect;
using rig::failure;

TEST_CASE("a communicator grows by new processes, and goes on itself") {
  const auto [processes, hosts] = GENERATE(table<std::vector<int>, std::string>(
      {{{0, 0, 1, 2}, "aaaa"}, {{0, 1, 2, 3}, "abac"}, {{0, 0, 0, 0}, "aaaa"}}));
  CAPTURE(processes, hosts);
  const std::string address = "127.0.0.1:" + rig::listener().port;
  const rig::variable secret("PLENUM_SECRET", "ours");
  const auto body = [&, hosts = hosts](int rank, rig::common& shared) {
    plenum::options options = rig::job_options();
    options.host_id = hosts.substr(static_cast<std::size_t>(rank), 1);
    communicator old;
    if (rank < 2) {
      old = communicator(rig::id_of(rank, shared), rank, 2, options);
      const auto end = rig::outcome::of([&] { old = old.grow(address, 1); });
      expect(end == rig::refusal("cannot grow to 1"), end.message);
    }
    communicator all = old ? old.grow(address, 4) : communicator(address, rank, 4, options);
    expect(all.rank() == rank && all.size() == 4, "the old ranks keep their numbers");
    faults::worker(all, 100).run(faults::call::all_reduce, 100, 1);
    if (old) return faults::worker(old, 100).run(faults::call::all_reduce, 100, 2);
    expect(all.shrink().size() == 2, "the new ranks go on when the old have left");
  };
  CHECK(rig::all_succeeded(rig::run_processes(processes, body)));
}

TEST_CASE("a grow to which a new rank does not come names it, and leaves the old communicator") {
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      "a0 b1", rig::job_options(), [](communicator& comm, rig::common& /*shared*/) {
        plenum::unique_id id;
        if (comm.rank() == 0) id = plenum::unique_id::create(rig::job_options());
        plenum::broadcast(comm, plenum::host_span(&id, 1), 0);
        comm.set_timeout(700ms);
        const auto end = rig::outcome::of([&] { comm = comm.grow(id, 3); });
        expect(end == failure{errc::timeout, "rank 2 did not join"}, end.message);
        comm.set_timeout(30s);
        expect(plenum::all_reduce_value(comm, 1) == 2, "the old ranks go on");
      })));
}

TEST_CASE("an abort ends a grow that waits for a new rank") {
  for (const rig::outcome& end : rig::run_job<communicator>(
           "a0 b1", rig::job_options(), [](communicator& comm, rig::common& /*shared*/) {
             plenum::unique_id id;
             if (comm.rank() == 0) id = plenum::unique_id::create(rig::job_options());
             plenum::broadcast(comm, plenum::host_span(&id, 1), 0);
             const std::jthread watchdog([&] {
               std::this_thread::sleep_for(100ms);
               if (comm.rank() == 1) comm.abort();
             });
             const communicator never = comm.grow(id, 3);
           })) {
    CHECK(end == failure{errc::aborted, "rank 1 aborted"});
  }
}

}  // namespace grow_tests
