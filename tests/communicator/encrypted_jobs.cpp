#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/joining.hpp"
#include "support/network.hpp"
#include "support/variable.hpp"

#include <plenum/detail/util/deadline.hpp>

#include <chrono>
#include <csignal>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace encrypted_jobs_tests {

using namespace std::chrono_literals;
using plenum::errc;
using plenum::unique_id;
using plenum::detail::after;
using plenum::detail::poll_until;
using rig::apart;
using rig::check_sum;
using rig::expect;
using rig::failure;
using rig::on_host;
using communicator = plenum::host_communicator;

TEST_CASE("ranks that disagree on encryption all hear of it, also one that comes late") {
  const auto [typed, encrypts, message] =
      GENERATE(Catch::Generators::table<std::string, bool, std::string>(
          {{"0", true, "encryption is on for rank 0, but off for rank 1; give all"},
           {"", false, "but off for rank 1; give all ranks the same PLENUM_ENCRYPT"},
           {"always", true, "but always on for rank 1"}}));
  const auto join = [&, typed = typed, encrypts = encrypts](int rank, rig::common& shared) {
    const rig::variable mine("PLENUM_ENCRYPT", rank == 1 ? typed : "");
    plenum::options options = on_host(rank, 1h);
    options.encrypt = rank != 1 || encrypts;
    if (rank == 2) std::this_thread::sleep_for(100ms);
    communicator(rig::id_of(rank, shared), rank, 3, options);
  };
  for (const rig::outcome& end : rig::run_processes(apart(3), join)) {
    CHECK(end == failure{errc::mismatch, message});
    CHECK(end.ranks == std::vector{1});
  }
}

TEST_CASE("an id serves ranks that all turn encryption off, whatever it was made with") {
  const rig::variable forced("PLENUM_ENCRYPT", "always");
  CHECK(rig::all_succeeded(rig::run_processes(apart(2), [](int rank, rig::common& shared) {
    plenum::options options = on_host(rank);
    options.encrypt = false;
    communicator comm(rig::id_of(rank, shared), rank, 2, options);
    check_sum(comm);
  })));
}

TEST_CASE("an encrypted job splits, grows, outlasts resets and shrinks, and leaves nothing") {
  const rig::variable forced("PLENUM_ENCRYPT", "always");
  auto outcomes = rig::run_processes(apart(3), [](int rank, rig::common& shared) {
    {
      communicator comm(rig::id_of(rank, shared), rank, 3, on_host(rank));
      communicator part = comm.split(rank % 2);
      check_sum(part);
      unique_id next;
      if (rank == 0) next = unique_id::create(rig::job_options());
      plenum::broadcast(comm, std::span(&next, 1), 0);
      comm = comm.grow(next, 3);
      part = communicator();
      check_sum(comm);

      ++shared.counters[0];
      rig::await(shared.counters[0], 3);
      if (rank == 1) rig::reset_connections();
      ++shared.counters[1];
      rig::await(shared.counters[1], 3);
      check_sum(comm, 300'000);

      ++shared.counters[2];
      rig::await(shared.counters[2], 3);
      if (rank == 0) raise(SIGKILL);
      expect(poll_until(after(20s), [&] { return comm.status() == errc::peer_lost; }), "a death");
      comm = comm.shrink();
      check_sum(comm);
    }
    rig::expect_nothing_left();
  });
  outcomes.erase(outcomes.begin());
  CHECK(rig::all_succeeded(outcomes));
}

}  // namespace encrypted_jobs_tests
