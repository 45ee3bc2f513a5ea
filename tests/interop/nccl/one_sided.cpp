#include "interop/nccl/rig.hpp"
#include "support/catch.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <random>
#include <thread>

namespace nccl_one_sided_tests {
namespace {

using nccl_rig::block;
using nccl_rig::bytes;
using nccl_rig::stripe;
using rig::expect;

bytes noise(int seed, std::size_t size) {
  std::mt19937 source(static_cast<unsigned>(seed));
  bytes values(size);
  for (std::byte& value : values) value = static_cast<std::byte>(source());
  return values;
}

struct window {
  window(ncclComm_t owner, std::size_t size) : comm(owner), memory(numbers::poison(size)) {
    SUCCEEDS(ncclCommWindowRegister(comm, memory.data(), size, &handle, NCCL_WIN_COLL_SYMMETRIC));
  }

  ncclComm_t comm;
  block memory;
  ncclWindow_t handle = nullptr;
};

/// Every rank puts to every rank, itself too, before it waits for any. The pieces begin at odd
/// bytes, and the long ones exceed what is staged at once.
void check_all_to_all(ncclComm_t comm, int me, std::atomic<int>& arrivals, std::size_t piece,
                      int pieces, bool in_group) {
  const std::size_t size = piece * static_cast<std::size_t>(pieces);
  const stripe stream;
  const block source(noise(me, size));
  const window target(comm, 4 * size + 1);
  ncclWaitSignalDesc_t all[4];
  for (int peer = 0; peer < 4; ++peer) all[peer] = {pieces, peer, 0, 0};

  if (in_group) SUCCEEDS(ncclGroupStart());
  if (in_group) SUCCEEDS(ncclWaitSignal(4, all, comm, stream));
  for (std::size_t first = 0; first < size; first += piece) {
    for (int peer = 0; peer < 4; ++peer) {
      SUCCEEDS(ncclPutSignal(source.data() + first, piece, ncclChar, peer, target.handle,
                             1 + static_cast<std::size_t>(me) * size + first, 0, 0, 0, comm,
                             stream));
    }
  }
  SUCCEEDS(in_group ? ncclGroupEnd() : ncclWaitSignal(4, all, comm, stream));
  // A thread that allocated or freed memory would wait for a kernel that needs another's put.
  ++arrivals;
  rig::await(arrivals, 4);
  stream.finish();

  bytes expected = numbers::poison(1);
  for (int peer = 0; peer < 4; ++peer) {
    std::ranges::copy(noise(peer, size), std::back_inserter(expected));
  }
  expect(target.memory.read() == expected, "the puts of all ranks");
  nccl_rig::expect_members(comm, me, {0, 1, 2, 3});
  SUCCEEDS(ncclCommWindowDeregister(comm, target.handle));
}

/// The receiver is in a collective that the sender reaches only after its puts.
void check_put_needs_no_wait(ncclComm_t comm, int me) {
  constexpr std::size_t size = 1 << 20;
  const stripe stream;
  const block source(noise(me, size));
  const window target(comm, size);
  SUCCEEDS(ncclPutSignal(source.data(), size / 4, ncclFloat, (me + 2) % 4, target.handle, 0, 0, 0,
                         0, comm, stream));
  nccl_rig::expect_members(comm, me, {0, 1, 2, 3});
  ncclWaitSignalDesc_t sender{1, (me + 2) % 4, 0, 0};
  SUCCEEDS(ncclWaitSignal(1, &sender, comm, stream));
  stream.finish();
  expect(target.memory.read() == noise(sender.peer, size), "a put that came long before its wait");

  // A put that nobody has waited for must not land once its window has ended.
  SUCCEEDS(ncclPutSignal(source.data(), 8, ncclChar, sender.peer, target.handle, 0, 0, 0, 0, comm,
                         stream));
  stream.finish();
  nccl_rig::expect_members(comm, me, {0, 1, 2, 3});
  SUCCEEDS(ncclCommWindowDeregister(comm, target.handle));
  target.memory.write(numbers::poison(size));
  SUCCEEDS(ncclCommWindowDeregister(comm, window(comm, 64).handle));
  const window later(comm, 64);  // Its token has the same word.
  SUCCEEDS(ncclWaitSignal(1, &sender, comm, stream));
  stream.finish();
  expect(target.memory.read() == numbers::poison(size), "memory that is no window any more");
  SUCCEEDS(ncclCommWindowDeregister(comm, later.handle));
}

/// Ranks 0 and 1 deregister while their streams still wait for a late put.
void check_deregistering_waits(ncclComm_t comm, int me, std::atomic<int>& finished) {
  constexpr std::size_t size = 1000;
  const stripe stream;
  const block source(noise(me, size));
  const window target(comm, size);
  ncclWaitSignalDesc_t sender{1, (me + 2) % 4, 0, 0};
  if (me < 2) {
    SUCCEEDS(ncclWaitSignal(1, &sender, comm, stream));
  } else {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    SUCCEEDS(ncclPutSignal(source.data(), size, ncclChar, sender.peer, target.handle, 0, 0, 0, 0,
                           comm, stream));
  }
  SUCCEEDS(ncclCommWindowDeregister(comm, target.handle));
  stream.finish();
  expect(me >= 2 || target.memory.read() == noise(sender.peer, size), "the put that was awaited");
  ++finished;
  rig::await(finished, 4);  // Freeing memory would hold up the put of another thread.
}

/// Only one rank makes mistakes, because the threads of a process share its last error.
void check_refusals(ncclComm_t comm, int me) {
  const stripe stream;
  if (me == 0) GIVES(ncclInvalidUsage, "register a window", ncclSignal(0, 0, 0, 0, comm, stream));
  const window target(comm, 64);
  const auto put = [&](int peer, ncclWindow_t handle, std::size_t offset, int index,
                       unsigned flags) {
    return ncclPutSignal(target.memory.data(), 2, ncclInt, peer, handle, offset, index, 0, flags,
                         comm, stream);
  };
  if (me == 0) {
    GIVES(ncclInvalidArgument, "8 bytes from 57 on, but the window of rank 1 has only 64",
          put(1, target.handle, 57, 0, 0));
    GIVES(ncclInvalidArgument, "the peer is 4", put(4, target.handle, 0, 0, 0));
    GIVES(ncclInvalidArgument, "numRmaSig is 1", put(1, target.handle, 0, 1, 0));
    GIVES(ncclInvalidArgument, "flags are 2", put(1, target.handle, 0, 0, 2));
    GIVES(ncclInvalidArgument, "the window has ended", put(1, nullptr, 0, 0, 0));
    ncclWaitSignalDesc_t none{0, 1, 0, 0};
    GIVES(ncclInvalidArgument, "opCnt of 0", ncclWaitSignal(1, &none, comm, stream));
  }
  SUCCEEDS(ncclCommWindowDeregister(comm, target.handle));
}

}  // namespace

TEST_CASE("puts arrive before their signals") {
  EACH_LAYOUT();
  const auto body = [](ncclComm_t& comm, int me, rig::common& shared) {
    check_refusals(comm, me);
    check_all_to_all(comm, me, shared.counters[0], 13, 20, false);
    check_all_to_all(comm, me, shared.counters[1], 1'200'001, 2, true);
    check_put_needs_no_wait(comm, me);
    check_deregistering_waits(comm, me, shared.counters[2]);
  };
  CHECK(rig::all_succeeded(nccl_rig::run_job(where, body)));
}

TEST_CASE("a sender may leave before its receiver on another host makes any one-sided call") {
  const auto outcomes = nccl_rig::run({0, 1}, [](int me, rig::common& shared) {
    constexpr int puts = 1000;
    constexpr std::size_t size = 2000;
    nccl_rig::set("PLENUM_HOST_ID", me == 0 ? "a" : "b");
    ncclComm_t comm = nullptr;
    SUCCEEDS(ncclCommInitRank(&comm, 2, nccl_rig::shared_id(me, shared), me));
    const stripe stream;
    const block source(noise(0, puts * size));
    const window target(comm, puts * size);
    for (std::size_t at = 0; me == 0 && at < puts * size; at += size) {
      SUCCEEDS(ncclPutSignal(source.data() + at, size, ncclChar, 1, target.handle, at, 0, 0, 0,
                             comm, stream));
    }
    if (me == 1) {
      rig::await(shared.counters[0], 1);
      ncclWaitSignalDesc_t all{puts, 0, 0, 0};
      SUCCEEDS(ncclWaitSignal(1, &all, comm, stream));
      stream.finish();
      expect(target.memory.read() == source.read(), "all that was put");
    }
    SUCCEEDS(ncclCommWindowDeregister(comm, target.handle));
    SUCCEEDS(ncclCommDestroy(comm));
    ++shared.counters[0];
  });
  CHECK(rig::all_succeeded(outcomes));
}

TEST_CASE("signals need no window if the config says so, and each index counts alone") {
  const auto outcomes = nccl_rig::run({0, 1}, [](int me, rig::common& shared) {
    nccl_rig::set("PLENUM_NCCL_TIMEOUT", "3");
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.numRmaSig = config.numRmaCtx = 2;
    config.rmaEagerInit = 1;
    const stripe stream;
    ++shared.counters[0];
    rig::await(shared.counters[0], 2);
    ncclComm_t comm = nullptr;
    SUCCEEDS(ncclCommInitRankConfig(&comm, 2, nccl_rig::shared_id(me, shared), me, &config));
    for (int i = 0; i < 3; ++i) SUCCEEDS(ncclSignal(1 - me, 1, i / 2, 0, comm, stream));
    ncclWaitSignalDesc_t sent[] = {{1, 1 - me, 1, 1}, {2, 1 - me, 1, 0}};
    SUCCEEDS(ncclWaitSignal(2, sent, comm, stream));
    stream.finish();
    SUCCEEDS(nccl_rig::settled(comm));

    ++shared.counters[0];
    rig::await(shared.counters[0], 4);
    if (me == 0) {
      rig::await(shared.counters[0], 5);
    } else {
      ncclWaitSignalDesc_t never{1, 0, 0, 1};
      ncclWaitSignal(1, &never, comm, stream);
      stream.finish();
      ++shared.counters[0];
      expect(nccl_rig::settled(comm) != ncclSuccess, "an error in place of a hang");
    }
    SUCCEEDS(ncclCommAbort(comm));
  });
  CHECK(rig::all_succeeded(outcomes));
}

}  // namespace nccl_one_sided_tests
