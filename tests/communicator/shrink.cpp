#include "support/catch.hpp"
#include "support/faults.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

namespace shrink_tests {

using namespace std::chrono_literals;
using faults::call;
using faults::communicator;
using faults::worker;
using plenum::errc;
using rig::expect;
using rig::failure;

namespace {

plenum::options without_timeout() {
  plenum::options options = rig::job_options();
  options.timeout = 1h;
  options.scratch_bytes = 256 << 10;
  return options;
}

/// The ranks that the members of `comm` had before the shrink.
std::vector<int> members_of(communicator& comm, int old_rank) {
  worker(comm, 100).run(call::all_reduce, 100, 1);
  std::vector<int> all(static_cast<std::size_t>(comm.size()));
  plenum::all_gather(plenum::detail::access::host_side(comm), plenum::host_span(&old_rank, 1), all);
  return all;
}

bool all_succeeded_but(std::vector<rig::outcome> outcomes, const std::vector<int>& killed) {
  for (const int rank : killed) {
    rig::outcome& end = outcomes[static_cast<std::size_t>(rank)];
    if (end.message == "killed 9") end = {};
  }
  return rig::all_succeeded(outcomes);
}

}  // namespace

TEST_CASE("survivors agree, though others die with the rendezvous or while they shrink") {
  const std::string places = GENERATE("a0 a1 a2 a3 a4", "a0 b1 c2 b3 d4");
  const int second = GENERATE(1, 3);
  const auto delay = GENERATE(take(rig::on_device ? 1 : 4, random(0, 12'000)));
  CAPTURE(places, second, delay);
  const auto outcomes = rig::run_job<communicator>(
      places, without_timeout(), [&](communicator& comm, rig::common& /*shared*/) {
        const int me = comm.rank();
        if (me == 0) raise(SIGKILL);
        while (!comm.status()) std::this_thread::sleep_for(100us);
        const std::jthread killer([&] {
          std::this_thread::sleep_for(std::chrono::microseconds(delay));
          if (me == second) raise(SIGKILL);
        });
        std::vector<int> members;
        while (members.size() != 3) {
          comm = comm.shrink();
          rig::outcome::of([&] { members = members_of(comm, me); });
          if (me == second) pause();
        }
        expect(members == std::vector{second == 1 ? 2 : 1, second == 1 ? 3 : 2, 4},
               "the survivors");
      });
  CHECK(all_succeeded_but(outcomes, {0, second}));
}

TEST_CASE("ranks that die at once are not waited for") {
  const auto outcomes = rig::run_job<communicator>(
      "a0 b1 a2 b3 e4", without_timeout(), [](communicator& comm, rig::common& shared) {
        const int me = comm.rank();
        ++shared.counters[0];
        rig::await(shared.counters[0], comm.size());
        if (me != 2 && me != 3) raise(SIGKILL);
        communicator rest = comm.shrink();
        expect(members_of(rest, me) == std::vector{2, 3}, "the survivors");
      });
  CHECK(all_succeeded_but(outcomes, {0, 1, 4}));
}

TEST_CASE("a minority goes on only if it names the ranks that no host has seen end") {
  const auto outcomes = rig::run_job<communicator>(
      "a0 b1 c2 d3", without_timeout(), [](communicator& comm, rig::common& shared) {
        const int me = comm.rank();
        ++shared.counters[0];
        rig::await(shared.counters[0], comm.size());
        if (me == 0 || me == 3) raise(SIGKILL);
        const auto end = rig::outcome::of([&] { comm = comm.shrink(); });
        expect(end == failure{errc::unreachable, "only 2 of the 4 ranks"} &&
                   end.ranks == std::vector{0, 3},
               end.message);
        communicator rest = comm.shrink(end.ranks);
        expect(members_of(rest, me) == std::vector{1, 2}, "the survivors");
      });
  CHECK(all_succeeded_but(outcomes, {0, 3}));
}

TEST_CASE("a minority does not go on without ranks that are busy, which can still join it") {
  const std::string places = GENERATE("a0 a0 a0", "a0 a1 b2");
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      places, without_timeout(), [](communicator& comm, rig::common& shared) {
        if (comm.rank() == 2) {
          comm.set_timeout(100ms);
          const auto end = rig::outcome::of([&] { comm = comm.shrink(); });
          comm.set_timeout(1h);
          shared.counters[0] = 1;
          expect(end == failure{errc::unreachable, "ranks 0, 1 may be going on"}, end.message);
        }
        rig::await(shared.counters[0], 1);
        expect(comm.shrink().size() == 3, "all ranks");
      })));
}

TEST_CASE("ranks that have gone on do not count as gone when they leave") {
  const std::string places = GENERATE("a0 a1 a2", "a0 b1 c2");
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      places, without_timeout(), [](communicator& comm, rig::common& shared) {
        if (comm.rank() != 2) {
          comm = comm.shrink({2});
          comm = {};
          ++shared.counters[0];
          return;
        }
        rig::await(shared.counters[0], 2);
        const auto end = rig::outcome::of([&] { comm = comm.shrink(); });
        expect(end == failure{errc::unreachable, "only 1 of the 3 ranks"}, end.message);
      })));
}

TEST_CASE("ranks that have gone on do not count as gone when they die, in whichever island") {
  const auto body = [](auto& comm, rig::common& shared) {
    if (comm.rank() != 0) {
      const auto rest = comm.shrink({0});
      ++shared.counters[0];
      rig::await(shared.counters[0], 2);
      raise(SIGKILL);
    }
    while (!comm.status()) std::this_thread::sleep_for(1ms);
    const auto end = rig::outcome::of([&] { comm = comm.shrink(); });
    expect(end == failure{errc::unreachable, "only 1 of the 3 ranks"}, end.message);
  };
  using an_island_each = plenum::communicator<plenum::host_space, plenum::transport::tcp>;
  const std::string places = "a0 a1 a2";
  CHECK(all_succeeded_but(rig::run_job<communicator>(places, without_timeout(), body), {1, 2}));
  CHECK(all_succeeded_but(rig::run_job<an_island_each>(places, without_timeout(), body), {1, 2}));
}

TEST_CASE("a rank that is stopped or busy is left out, and learns so when it comes back") {
  const auto [places, late, is_stopped] =
      GENERATE(table<std::string, int, bool>({{"a0 a0 a0", 1, false},
                                              {"a0 b1 c2", 0, false},
                                              {"a0 a1 a2", 0, true},
                                              {"a0 b1 c2", 2, true}}));
  CAPTURE(places, late, is_stopped);
  const auto body = [late = late, is_stopped = is_stopped](communicator& comm,
                                                           rig::common& shared) {
    if (comm.rank() == late) {
      shared.counters[2] = getpid();
      if (is_stopped) raise(SIGSTOP);
      rig::await(shared.counters[1], 2);
      const auto end = rig::outcome::of([&] { comm = comm.shrink(); });
      return expect(end == failure{errc::timeout, "gone on without it"}, end.message);
    }
    const int me = comm.rank();
    rig::await(shared.counters[2], 1);
    comm.set_timeout(rig::on_device ? 3s : 1500ms);
    comm = comm.shrink();
    expect(comm.timeout() < 4s, "the timeout is handed down");
    const std::vector<int> members = members_of(comm, me);
    expect(members.size() == 2 && std::ranges::count(members, late) == 0, "the other two");
    if (++shared.counters[1] == 2) kill(shared.counters[2], SIGCONT);
  };
  CHECK(rig::all_succeeded(rig::run_job<communicator>(places, without_timeout(), body)));
}

TEST_CASE(
    "a stopped rank learns that it is left out from a coordinator that it never connected to") {
  const bool keep_old = GENERATE(true, false);
  const auto outcomes = rig::run_job<communicator>(
      "a0 a1 c2 d3", without_timeout(), [&](communicator& comm, rig::common& shared) {
        if (comm.rank() == 3) {
          shared.counters[2] = getpid();
          raise(SIGSTOP);
          const auto end = rig::outcome::of([&] { comm = comm.shrink(); });
          shared.counters[0] = 1;
          return expect(end == failure{errc::timeout, "gone on without it"}, end.message);
        }
        rig::await(shared.counters[2], 1);
        std::this_thread::sleep_for(100ms);
        if (comm.rank() == 0) raise(SIGKILL);
        comm.set_timeout(rig::on_device ? 3s : 1500ms);
        const communicator rest = comm.shrink();
        if (!keep_old) comm = {};
        if (++shared.counters[1] == 2) kill(shared.counters[2], SIGCONT);
        expect(rest.size() == 2, "the other two");
        rig::await(shared.counters[0], 1);
      });
  CHECK(all_succeeded_but(outcomes, {0}));
}

TEST_CASE("a rank of spawn that throws after a shrink aborts the others") {
  const auto body = [](communicator& comm) {
    comm = comm.shrink();
    if (comm.rank() == 1) throw plenum::error(errc::system, "thrown");
    const auto end = rig::outcome::of([&] { plenum::barrier(comm); });
    expect(end == failure{errc::aborted, "rank 1 threw"}, end.message);
  };
  const auto outcomes = rig::run_processes({0}, [&](int /*rank*/, rig::common& /*shared*/) {
    plenum::spawn<communicator>(3, body, without_timeout());
  });
  CHECK(outcomes[0] == failure{errc::system, "thrown"});
}

TEST_CASE("a communicator that has not failed shrinks to all that are left, and goes on itself") {
  const std::string places = GENERATE("a0 a0 a0 a0", "a0 a1 b2 b2");
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      places, without_timeout(), [](communicator& comm, rig::common& /*shared*/) {
        communicator same = comm.shrink();
        expect(members_of(same, comm.rank()) == members_of(comm, comm.rank()), "all ranks");
        if (comm.rank() == 0) return;
        communicator rest = comm.shrink();
        expect(members_of(rest, comm.rank()) == std::vector{1, 2, 3}, "all but the one that left");
      })));
}

TEST_CASE("ranks that are excluded are not waited for, and may be in the next shrink") {
  const std::string places = GENERATE("a0 a0 a0 a0", "a0 a1 b2 b2");
  const bool has_failed = GENERATE(false, true);
  CAPTURE(places, has_failed);
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      places, without_timeout(), [&](communicator& comm, rig::common& shared) {
        const int me = comm.rank();
        for (const int bad : {me, -1, 4}) {
          const auto end = rig::outcome::of([&] { comm = comm.shrink({bad}); });
          expect(end == rig::refusal("cannot shrink without rank"), end.message);
        }
        ++shared.counters[0];
        rig::await(shared.counters[0], 4);
        if (has_failed) comm.abort();
        for (const std::vector<int>& without : {std::vector{0}, {3, 3}, {0, 1}, {2, 3}}) {
          std::vector<int> wanted{0, 1, 2, 3};
          for (const int rank : without) std::erase(wanted, rank);
          if (std::ranges::count(wanted, me) == 0) continue;
          communicator rest = comm.shrink(without);
          expect(members_of(rest, me) == wanted, "all but those");
        }
        ++shared.counters[1];
        rig::await(shared.counters[1], 4);
      })));
}

TEST_CASE("an excluded rank is not waited for in the place of one that is gone") {
  const std::string places = GENERATE("a0 a0 a0 a0", "a0 a1 b2 c3");
  const int excluded = GENERATE(0, 2);
  CAPTURE(places, excluded);
  const auto outcomes = rig::run_job<communicator>(
      places, without_timeout(), [&](communicator& comm, rig::common& shared) {
        if (comm.rank() == 3 && places.back() == '3') raise(SIGKILL);
        if (comm.rank() == 3) return;
        if (comm.rank() == excluded) return rig::await(shared.counters[0], 2);
        communicator rest = comm.shrink({excluded});
        expect(members_of(rest, comm.rank()) ==
                   (excluded == 0 ? std::vector{1, 2} : std::vector{0, 1}),
               "the other two");
        ++shared.counters[0];
      });
  CHECK(all_succeeded_but(outcomes, {3}));
}

TEST_CASE("an excluded rank may leave while the others shrink") {
  const auto delay = GENERATE(take(rig::on_device ? 1 : 6, random(0, 8'000)));
  CAPTURE(delay);
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      "a0 a1 b2 c3", without_timeout(), [&](communicator& comm, rig::common& shared) {
        if (comm.rank() == 0) return std::this_thread::sleep_for(std::chrono::microseconds(delay));
        if (comm.rank() == 2) return rig::await(shared.counters[0], 2);
        communicator rest = comm.shrink({0, 2});
        expect(members_of(rest, comm.rank()) == std::vector{1, 3}, "the other two");
        ++shared.counters[0];
      })));
}

}  // namespace shrink_tests
