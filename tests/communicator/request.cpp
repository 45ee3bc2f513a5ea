#include "support/rig.hpp"

#include <atomic>
#include <stdexcept>
#include <vector>

TEST_CASE("an async call returns before its peers call, and keeps its place in the order") {
  rig::team ranks(2, rig::ways().front().options);
  const auto x = rig::numbered(ranks, 100'000);
  std::atomic<bool> issued = false;
  bool ended_early = true;
  plenum::stats done;
  ranks.each([&](rig::member& mine) {
    const rig::array<int>& data = x[mine.index()];
    if (mine.index() == 1) {
      issued.wait(false);
      plenum::all_reduce(mine.comm, data);
      plenum::all_reduce(mine.comm, data, plenum::product);
    } else {
      const plenum::request first = plenum::all_reduce(mine.comm, data, plenum::async);
      const plenum::request second =
          plenum::all_reduce(mine.comm, data, plenum::async, plenum::product);
      ended_early = first.test();
      issued = true;
      issued.notify_one();
      plenum::all_reduce(mine.comm, data);
      done = second.test() ? first.wait() : done;
      return;
    }
    plenum::all_reduce(mine.comm, data);
  });
  CHECK(!ended_early);
  CHECK(done.algorithm == plenum::algorithm::direct);
  CHECK(rig::all_are(x, 18));
}

TEST_CASE("the async messages of a group travel together while their thread goes on") {
  rig::team ranks(2, rig::ways().front().options);
  const auto x = rig::numbered(ranks, 100'000);
  const auto y = rig::numbered(ranks, 100'000);
  std::vector<plenum::request> requests;
  for (rig::member& mine : ranks) {
    const plenum::group_scope scope;
    requests.push_back(
        plenum::send(mine.comm, x[mine.index()], 1 - mine.comm.rank(), plenum::async));
    requests.push_back(
        plenum::recv(mine.comm, y[mine.index()], 1 - mine.comm.rank(), plenum::async));
    CHECK(rig::outcome::of([&] { requests.back().wait(); }) == rig::refusal("still open"));
  }
  for (const plenum::request& next : requests) next.wait();
  CHECK(rig::all_are({y[0]}, 2));
  CHECK(rig::all_are({y[1]}, 1));
}

TEST_CASE("an exception is not held up by a request that it unwinds") {
  const auto body = [](rig::communicator& comm) {
    int value = 0;
    const plenum::request waiting =
        plenum::recv(comm, plenum::host_span(&value, 1), 1 - comm.rank(), plenum::async);
    if (comm.rank() == 0) throw std::length_error("its own");
    waiting.wait();
  };
  CHECK_THROWS_AS(plenum::spawn<rig::communicator>(2, body), std::length_error);
}

TEST_CASE("a request throws its call's failure, and may outlive its communicator") {
  rig::team ranks(2, rig::ways().front().options);
  const plenum::request waiting = plenum::barrier(ranks[0].comm, plenum::async);
  ranks[0].comm = {};
  ranks[1].comm.abort();
  CHECK(rig::outcome::of([&] { waiting.wait(); }) == rig::failure{plenum::errc::aborted, "rank 1"});
  CHECK(rig::outcome::of([&] { waiting.test(); }) == rig::failure{plenum::errc::aborted, "rank 1"});
}
