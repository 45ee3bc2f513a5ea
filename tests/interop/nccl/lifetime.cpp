#include "interop/nccl/rig.hpp"

#include <unistd.h>

#include <bit>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <thread>
#include <vector>

namespace nccl_lifetime_tests {

using namespace std::chrono_literals;
using nccl_rig::block;
using nccl_rig::expect_members;
using nccl_rig::ints;
using nccl_rig::layout;
using nccl_rig::settled;
using nccl_rig::stripe;
using rig::expect;

namespace {

/// One thread sums the ranks' numbers.
void expect_sum(const std::vector<ncclComm_t>& comms, int total) {
  const std::vector<stripe> streams(comms.size());
  std::vector<block> values;
  values.reserve(comms.size());
  for (auto* const comm : comms) values.emplace_back(ints({nccl_rig::rank_of(comm)}));
  SUCCEEDS(ncclGroupStart());
  for (std::size_t i = 0; i < comms.size(); ++i) {
    SUCCEEDS(ncclAllReduce(values[i].data(), values[i].data(), 1, ncclInt, ncclSum, comms[i],
                           streams[i]));
  }
  SUCCEEDS(ncclGroupEnd());
  for (std::size_t i = 0; i < comms.size(); ++i) {
    streams[i].finish();
    expect(values[i].read() == ints({total}), "the sum");
  }
}

ncclConfig_t not_blocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

}  // namespace

TEST_CASE("one thread makes, splits and ends all ranks, whichever way it makes them") {
  enum class way { all, grouped, not_blocking, scalable };
  const way how = GENERATE(way::all, way::grouped, way::not_blocking, way::scalable);
  CAPTURE(how);
  CHECK(nccl_rig::alone([&] {
    std::vector<ncclComm_t> comms(4);
    std::vector<ncclComm_t> parts(4);
    ncclConfig_t config = not_blocking();
    const ncclResult_t begun = how == way::not_blocking ? ncclInProgress : ncclSuccess;
    const int devices[] = {0, 0, 0, 0};
    ncclUniqueId ids[3];
    if (how != way::all) SUCCEEDS(ncclGetUniqueId(ids));
    for (int i = 1; how == way::scalable && i < 3; ++i) SUCCEEDS(ncclGetUniqueId(ids + i));

    if (how != way::not_blocking) SUCCEEDS(ncclGroupStart());
    if (how == way::all) SUCCEEDS(ncclCommInitAll(comms.data(), 4, devices));
    for (int rank = 0; ncclComm_t& comm : comms) {
      if (how == way::grouped) {
        SUCCEEDS(ncclCommInitRank(&comm, 4, ids[0], rank));
        int size = 0;
        GIVES(ncclInvalidArgument, "when its group ends", ncclCommCount(comm, &size));
      } else if (how == way::not_blocking) {
        GIVES(ncclInProgress, "", ncclCommInitRankConfig(&comm, 4, ids[0], rank, &config));
      } else if (how == way::scalable) {
        SUCCEEDS(ncclCommInitRankScalable(&comm, 4, rank, 3, ids, nullptr));
      }
      ++rank;
    }
    if (how != way::not_blocking) SUCCEEDS(ncclGroupEnd());
    for (auto* const comm : comms) SUCCEEDS(settled(comm));
    expect_sum(comms, 6);

    SUCCEEDS(ncclGroupStart());
    for (std::size_t i = 0; i < 4; ++i) {
      SUCCEEDS(ncclCommSplit(comms[i], i == 1 ? NCCL_SPLIT_NOCOLOR : 5, -static_cast<int>(i),
                             &parts[i], nullptr));
    }
    GIVES(begun, "", ncclGroupEnd());
    expect(parts[1] == nullptr && nccl_rig::rank_of(parts[0]) == 2, "the order of the keys");
    expect_sum({parts[0], parts[2], parts[3]}, 3);

    for (auto* const comm : comms) {
      GIVES(begun, "", ncclCommFinalize(comm));
      SUCCEEDS(settled(comm));
    }
    for (auto* const comm : comms) SUCCEEDS(ncclCommDestroy(comm));
    for (auto* const part : parts) SUCCEEDS(ncclCommDestroy(part));
    GIVES(ncclInvalidArgument, "destroyed", ncclCommDestroy(comms[0]));
    if (!rig::on_device) rig::expect_nothing_left();
  }));
}

TEST_CASE("bad arguments make no communicator") {
  CHECK(nccl_rig::alone([] {
    ncclUniqueId id{};
    ncclComm_t comm = nullptr;
    const auto refuses = [&](const char* text, int ranks, int rank, ncclConfig_t config) {
      GIVES(ncclInvalidArgument, text, ncclCommInitRankConfig(&comm, ranks, id, rank, &config));
      expect(comm == nullptr, "no handle");
    };
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    refuses("empty or damaged", 1, 0, config);
    SUCCEEDS(ncclGetUniqueId(&id));
    refuses("at least one rank", 0, 0, config);
    refuses("the rank is 2", 2, 2, config);
    refuses("NCCL_CONFIG_INITIALIZER", 1, 0, {});
    config.maxCTAs = 0;
    refuses("maxCTAs is 0", 1, 0, config);
    config.blocking = 2;
    refuses("blocking is 2", 1, 0, config);
    GIVES(ncclInvalidArgument, "is null", ncclCommInitRank(nullptr, 1, id, 0));
    GIVES(ncclInvalidArgument, "2 ids for 1",
          ncclCommInitRankScalable(&comm, 1, 0, 2, &id, nullptr));

    // An older program's config ends before the fields that it does not know.
    config.size = offsetof(ncclConfig_t, blocking);
    SUCCEEDS(ncclCommInitRankConfig(&comm, 1, id, 0, &config));
    expect_members(comm, 7, {7});
    SUCCEEDS(ncclCommDestroy(comm));
  }));
}

TEST_CASE("a communicator whose peer never comes can be aborted, or times out") {
  CHECK(nccl_rig::alone([] {
    ncclConfig_t config = not_blocking();
    nccl_rig::set("PLENUM_NCCL_TIMEOUT", "0.5");
    ncclComm_t comms[2];
    for (ncclComm_t& comm : comms) {
      ncclUniqueId id;
      SUCCEEDS(ncclGetUniqueId(&id));
      GIVES(ncclInProgress, "", ncclCommInitRankConfig(&comm, 2, id, 0, &config));
    }
    SUCCEEDS(ncclCommAbort(comms[0]));
    GIVES(ncclRemoteError, "rank 1 did not join within 0.5 s (PLENUM_NCCL_TIMEOUT",
          settled(comms[1]));
    SUCCEEDS(ncclCommDestroy(comms[1]));
    if (!rig::on_device) rig::expect_nothing_left();
  }));
}

TEST_CASE("an abort ends a call that another thread is in") {
  EACH_LAYOUT();
  // Such a call returns at once, and the abort then ends its wait on the stream.
  const bool only_enqueues = rig::on_device && where != nccl_rig::layout::threads;
  CHECK(rig::all_succeeded(nccl_rig::run_job(where, [only_enqueues](ncclComm_t& comm, int me,
                                                                    rig::common& shared) {
    if (me != 0) {
      rig::await(shared.counters[0], 1);
      while (settled(comm) == ncclSuccess) std::this_thread::sleep_for(1ms);
      return GIVES(ncclRemoteError, "rank 0 aborted", settled(comm));
    }
    const stripe stream;
    const block x(ints({1}));
    ncclResult_t aborted = ncclInternalError;
    std::jthread watchdog([&aborted, handle = comm] {
      std::this_thread::sleep_for(500ms);
      aborted = ncclCommAbort(handle);
    });
    const ncclResult_t end = ncclAllReduce(x.data(), x.data(), 1, ncclInt, ncclSum, comm, stream);
    stream.finish();
    watchdog.join();
    shared.counters[0] = 1;
    comm = nullptr;
    SUCCEEDS(aborted);
    only_enqueues ? SUCCEEDS(end) : GIVES(ncclRemoteError, "aborted", end);
  })));
}

TEST_CASE("a rank that ends with an abort does not spoil the others' last call") {
  EACH_LAYOUT();
  CHECK(rig::all_succeeded(
      nccl_rig::run_job(where, [](ncclComm_t& comm, int me, rig::common& shared) {
        expect_members(comm, me, {0, 1, 2, 3});
        if (me == 1) {
          SUCCEEDS(ncclCommAbort(std::exchange(comm, nullptr)));
          shared.counters[0] = 1;
        }
        rig::await(shared.counters[0], 1);
        std::this_thread::sleep_for(50ms);
        if (me != 1) SUCCEEDS(settled(comm));
      })));
}

TEST_CASE("a shrink leaves out a rank that lives, and one that has died") {
  const layout where = GENERATE(layout::processes, layout::hosts);
  CAPTURE(where);
  auto outcomes = nccl_rig::run_job(where, [](ncclComm_t comm, int me, rig::common& shared) {
    ncclComm_t rest = nullptr;
    int excluded[] = {0, 3};
    if (me != 0) {
      GIVES(ncclInvalidArgument, "cannot shrink without rank",
            ncclCommShrink(comm, &me, 1, &rest, nullptr, 0));
      SUCCEEDS(ncclCommShrink(comm, excluded, 1, &rest, nullptr, NCCL_SHRINK_DEFAULT));
      expect_members(rest, me, {1, 2, 3});
      SUCCEEDS(ncclCommDestroy(rest));
    }
    expect_members(comm, me, {0, 1, 2, 3});
    ++shared.counters[0];
    rig::await(shared.counters[0], 4);

    if (me == 3) raise(SIGKILL);
    while (settled(comm) == ncclSuccess) std::this_thread::sleep_for(1ms);
    GIVES(ncclRemoteError, "rank 3 ended", settled(comm));
    if (me == 0) return rig::await(shared.counters[1], 2);
    SUCCEEDS(ncclCommShrink(comm, excluded, 2, &rest, nullptr, NCCL_SHRINK_ABORT));
    expect_members(rest, me, {1, 2});
    SUCCEEDS(ncclCommDestroy(rest));
    ++shared.counters[1];
  });
  CHECK(outcomes.back().message == "killed 9");
  outcomes.pop_back();
  CHECK(rig::all_succeeded(outcomes));
}

TEST_CASE("a communicator grows by a new rank, with the id on one old rank") {
  CHECK(rig::all_succeeded(nccl_rig::run({0, 1, 2}, [](int me, rig::common& shared) {
    ncclComm_t old = nullptr;
    ncclComm_t grown = nullptr;
    ncclUniqueId id;
    if (me == 2) {
      rig::await(shared.counters[0], 1);
      id = std::bit_cast<ncclUniqueId>(shared.id);
    } else {
      SUCCEEDS(ncclCommInitRank(&old, 2, nccl_rig::shared_id(me, shared), me));
      GIVES(ncclInvalidArgument, "cannot grow to 2",
            ncclCommGrow(old, 2, nullptr, -1, &grown, nullptr));
      GIVES(ncclInvalidArgument, "passes -1", ncclCommGrow(old, 3, nullptr, me, &grown, nullptr));
      GIVES(ncclInvalidArgument, "no rank has passed an id",
            ncclCommGrow(old, 3, nullptr, -1, &grown, nullptr));
    }
    if (me == 1) {
      SUCCEEDS(ncclCommGetUniqueId(old, &id));
      shared.id = std::bit_cast<decltype(shared.id)>(id);
      shared.counters[0] = 1;
    }
    SUCCEEDS(ncclCommGrow(old, 3, me == 0 ? nullptr : &id, me == 2 ? 2 : -1, &grown, nullptr));
    SUCCEEDS(ncclCommDestroy(old));
    expect_members(grown, me, {0, 1, 2});
    SUCCEEDS(ncclCommDestroy(grown));
  })));
}

TEST_CASE("a revoke ends a call, refuses the next, and leaves a communicator that can be split") {
  EACH_LAYOUT();
  CHECK(
      rig::all_succeeded(nccl_rig::run_job(where, [](ncclComm_t comm, int me, rig::common& shared) {
        const stripe stream;
        const block x(ints({1}));
        const auto sum = [&] {
          return ncclAllReduce(x.data(), x.data(), 1, ncclInt, ncclSum, comm, stream);
        };
        GIVES(ncclInvalidArgument, "NCCL_REVOKE_DEFAULT", ncclCommRevoke(comm, 1));
        ncclResult_t revoked = ncclInternalError;
        if (me == 0) {
          const std::jthread watchdog([&] {
            std::this_thread::sleep_for(300ms);
            revoked = ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT);
          });
          sum();  // No other rank makes this call.
          stream.finish();
          shared.counters[0] = 1;
        } else {
          rig::await(shared.counters[0], 1);
          revoked = ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT);
        }
        SUCCEEDS(revoked);
        SUCCEEDS(settled(comm));
        GIVES(ncclInvalidUsage, "is revoked", sum());
        GIVES(ncclInvalidArgument, "is revoked", ncclCommFinalize(comm));
        GIVES(ncclInvalidArgument, "revoked already", ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
        ncclComm_t part = nullptr;
        SUCCEEDS(ncclCommSplit(comm, me % 2, 0, &part, nullptr));
        expect_members(part, me, {me % 2, me % 2 + 2});
        SUCCEEDS(ncclCommDestroy(part));
      })));
}

}  // namespace nccl_lifetime_tests
