#include "support/rank_tools.hpp"

#if defined(__CUDACC__)
#include <plenum/channel/channel.cuh>
#include <plenum/detail/device/kernel_loader.cuh>
#else
#include <plenum/channel/channel.hpp>
#endif

#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <thread>
#include <vector>

#if defined(__CUDACC__)
#define ON_GROUP __device__
#else
#define ON_GROUP
#endif

namespace channel_tests {

using namespace std::chrono_literals;
using plenum::errc;
using rig::expect;
using rig::failure;
using rig::outcome;

/// Six bytes long, so that no wider word can copy it in one piece.
struct item {
  std::uint16_t components[3];

  friend bool operator==(const item&, const item&) = default;
};

using channel = plenum::channel<item, rig::space>;
using view = plenum::channel_view<item, rig::space>;

enum class scope { thread, warp, block };

template <class Body>
ON_GROUP void with_links(const view& mine, scope width, int group, const Body& body) {
  if (width == scope::thread) {
    body(mine, group, [&](int peer, int line) { return mine.thread_link(peer, line); });
  }
  if (width == scope::warp) {
    body(mine, group, [&](int peer, int line) { return mine.warp_link(peer, line); });
  }
  if (width == scope::block) {
    body(mine, group, [&](int peer, int line) { return mine.block_link(peer, line); });
  }
}

#if defined(__CUDACC__)
template <class Body>
__global__ void kernel(const view mine, scope width, const Body body) {
  with_links(mine, width, static_cast<int>(blockIdx.x), body);
}
#endif

/// Runs `body(view, group, link_to)` on `groups` thread groups: thread blocks, or host threads.
template <class Body>
void run(rig::rank_tools& mine, const view& links, scope width, int groups, const Body& body) {
#if defined(__CUDACC__)
  plenum::detail::kernel_loader::load_one(reinterpret_cast<const void*>(&kernel<Body>));
  plenum::barrier(mine.comm.host());
  const dim3 shapes[] = {1, {8, 4}, {10, 5, 3}};
  kernel<<<groups, shapes[static_cast<int>(width)], 0, mine.stream.get()>>>(links, width, body);
#else
  plenum::detail::run_on_threads(
      groups, [&](int group) { with_links(links, width, group, body); }, [](int /*group*/) {});
#endif
  mine.finish();
}

std::vector<item> items_of(int rank, std::size_t count) {
  std::minstd_rand random(static_cast<unsigned>(rank) + 1);
  std::vector<item> all(count);
  for (item& next : all) {
    for (std::uint16_t& component : next.components) {
      component = static_cast<std::uint16_t>(random());
    }
  }
  return all;
}

void write(const channel& memory, std::size_t at, const std::vector<item>& values) {
  rig::transfer(memory.data() + at, values.data(), values.size() * sizeof(item));
}

std::vector<item> read(const channel& memory, std::size_t at, std::size_t count) {
  std::vector<item> values(count);
  rig::transfer(values.data(), memory.data() + at, count * sizeof(item));
  return values;
}

/// A ring all-gather. Each thread group forwards its share of every block, and signals on its own
/// line (an independent pair of signal counters).
struct ring {
  std::size_t share;
  std::size_t block;

  template <class Links>
  ON_GROUP void operator()(const view& mine, int group, const Links& link_to) const {
    const auto next = link_to((mine.rank() + 1) % mine.ranks(), group);
    const auto previous = link_to((mine.rank() + mine.ranks() - 1) % mine.ranks(), group);
    for (int step = 0; step + 1 < mine.ranks(); ++step) {
      const auto owner =
          static_cast<std::size_t>((mine.rank() + mine.ranks() - step) % mine.ranks());
      const std::size_t at = owner * block + static_cast<std::size_t>(group) * share;
      if (!next.put_with_signal(at, at, share) || !previous.wait()) return;
    }
    next.flush();
  }
};

TEST_CASE("puts and signals reach any peer, from threads, warps and blocks") {
  const rig::layout where =
      GENERATE(from_range(rig::layouts({"a0 a0 a0", "a0 a1"}, {"a0", "a0 b1", "a0 b1 a2 c3 a0"})));
  CAPTURE(where);
  CHECK(rig::all_succeeded(where.run([](rig::rank_tools& mine) {
    constexpr int groups = 3;
    for (const auto& [width, share] :
         {std::pair(scope::thread, 11U), {scope::warp, 4096U}, {scope::block, 200'001U}}) {
      const std::size_t block = std::size_t{groups} * share;
      const channel memory(mine.comm, block * static_cast<std::size_t>(mine.comm.size()),
                           {.lines = groups});
      write(memory, static_cast<std::size_t>(mine.comm.rank()) * block,
            items_of(mine.comm.rank(), block));
      run(mine, memory.view(), width, groups, ring{share, block});
      for (int rank = 0; rank < mine.comm.size(); ++rank) {
        expect(read(memory, static_cast<std::size_t>(rank) * block, block) == items_of(rank, block),
               "a block has gone round");
      }
    }
  })));
}

/// All thread groups share one line, and post more work requests than the proxy's FIFO holds.
struct shared_line {
  static constexpr std::size_t each = 400;

  template <class Links>
  ON_GROUP void operator()(const view& mine, int group, const Links& link_to) const {
    const auto peer = link_to(1 - mine.rank(), 0);
    const std::size_t first = static_cast<std::size_t>(group) * each;
    for (std::size_t i = first; i < first + each; ++i) {
      peer.put_with_signal(mine.size() / 2 + i, i, 1);
    }
    for (std::size_t i = 0; i < each && peer.wait(); ++i) {
    }
  }
};

TEST_CASE("thread groups that share a line lose no signal, and a rank may leave without a flush",
          "[ucx]") {
  const rig::layout where{GENERATE("a0 a0", "a0 b1")};
  CAPTURE(where);
  CHECK(rig::all_succeeded(where.run([](rig::rank_tools& mine) {
    constexpr std::size_t half = 4 * shared_line::each;
    const channel memory(mine.comm, 2 * half);
    write(memory, 0, items_of(mine.comm.rank(), half));
    run(mine, memory.view(), scope::thread, 4, shared_line{});
    expect(read(memory, half, half) == items_of(1 - mine.comm.rank(), half), "all have arrived");
  })));
}

/// Copies the peer's first block three times: by a get, by packets and by element access.
struct mapped {
  std::size_t count;

  template <class Links>
  ON_GROUP void operator()(const view& mine, int /*group*/, const Links& link_to) const {
    const auto peer = link_to(1 - mine.rank(), 0);
    if (!peer.is_mapped() || !peer.signal() || !peer.wait()) return;
    peer.get(count, 0, count);
    peer.put_packets(5, mine.data(), count, 7);
    if (!peer.take_packets(mine.data() + 2 * count, 5, count, 7)) return;
    for (std::size_t i = 0; i < count; ++i) peer[3 * count + i] = mine[i];
    if (peer.signal()) static_cast<void>(peer.wait());
  }
};

TEST_CASE("a mapped peer has gets, packets and elements") {
  const rig::layout where{GENERATE("a0 a0", "a0 a1")};
  CAPTURE(where);
  CHECK(rig::all_succeeded(where.run([](rig::rank_tools& mine) {
    constexpr std::size_t count = 1001;
    for (const scope width : {scope::thread, scope::warp, scope::block}) {
      const channel memory(mine.comm, 4 * count, {.packets = count + 5});
      write(memory, 0, items_of(mine.comm.rank(), count));
      run(mine, memory.view(), width, 1, mapped{count});
      for (std::size_t block = 1; block < 4; ++block) {
        expect(read(memory, block * count, count) == items_of(1 - mine.comm.rank(), count),
               std::to_string(block));
      }
    }
  })));
}

enum class mistake { none, peer, line, range, get, flag };

/// Rank 0 makes a mistake, and both wait for a signal that never comes.
struct misuse {
  mistake made;

  template <class Links>
  ON_GROUP void operator()(const view& mine, int /*group*/, const Links& link_to) const {
    if (mine.rank() == 0 && made == mistake::peer) link_to(2, 0).signal();
    if (mine.rank() == 0 && made == mistake::line) link_to(1, 1).signal();
    if (mine.rank() == 0 && made == mistake::range) link_to(1, 0).put(SIZE_MAX, 0, 2);
    if (mine.rank() == 0 && made == mistake::get) link_to(1, 0).get(0, 0, 1);
    if (mine.rank() == 0 && made == mistake::flag) {
      static_cast<void>(link_to(1, 0).take_packets(mine.data(), 0, 1, 0));
    }
    static_cast<void>(link_to(1 - mine.rank(), 0).wait());
  }
};

TEST_CASE("a bad argument fails the communicator, and says what it was") {
  const auto [made, text] =
      GENERATE(table<mistake, std::string>({{mistake::peer, "names a peer or a line"},
                                            {mistake::line, "names a peer or a line"},
                                            {mistake::range, "past the end"},
                                            {mistake::get, "ask is_mapped()"},
                                            {mistake::flag, "count flags from 1"}}));
  for (const outcome& end : rig::layout{made == mistake::get ? "a0 b1" : "a0 a0"}.run(
           [made = made](rig::rank_tools& mine) {
             const channel memory(mine.comm, 8, {.packets = 1});
             run(mine, memory.view(), scope::block, 1, misuse{made});
           })) {
    CHECK(end == failure{errc::invalid_usage, text});
  }
}

struct first_waits {
  template <class Links>
  ON_GROUP void operator()(const view& mine, int /*group*/, const Links& link_to) const {
    if (mine.rank() == 0) static_cast<void>(link_to(1, 0).wait());
  }
};

/// On the device, a rank cannot leave while a kernel of another rank waits on the same GPU: freeing
/// its memory would wait for that kernel.
bool can_leave_during_wait(const rig::layout& where) {
  return !rig::on_device || !where.is_one_host();
}

void check_wait_ends(const rig::layout& where, errc cause) {
  CAPTURE(where, cause);
  const auto ends = where.run([&](rig::rank_tools& mine) {
    const channel memory(mine.comm, 8);
    if (cause == errc::timeout && mine.comm.rank() == 0) mine.comm.set_timeout(500ms);
    run(mine, memory.view(), scope::warp, 1, first_waits{});
    if (cause == errc::aborted) mine.comm.abort();
    while (cause != errc::peer_lost && !mine.comm.status()) std::this_thread::sleep_for(10ms);
  });
  CHECK(ends[0].code == cause);
  CHECK(ends[0].ranks == std::vector{1});
}

TEST_CASE("a wait ends at the timeout, on an abort, or when the peer leaves") {
  const rig::layout where{GENERATE("a0 a0", "a0 b1")};
  check_wait_ends(where, errc::timeout);
  check_wait_ends(where, errc::aborted);
  if (can_leave_during_wait(where)) check_wait_ends(where, errc::peer_lost);
}

// Reports a skip for the combination that the case above leaves out on the device. It runs in a
// process of its own, because the exit would hide the results of other cases.
TEST_CASE("a wait ends when a peer in the same process leaves", "[.apart]") {
  const rig::layout where{"a0 a0"};
  if (!can_leave_during_wait(where)) {
    std::fputs("skipped: freeing device memory would wait for the peer's kernel\n", stderr);
    _exit(77);
  }
  check_wait_ends(where, errc::peer_lost);
}

TEST_CASE("a channel needs the same arguments on all ranks, has limits, and works as a buffer") {
  const rig::layout where{GENERATE("a0 a0", "a0 b1")};
  for (const outcome& end : where.run([](rig::rank_tools& mine) {
         expect(outcome::of([&] { channel(mine.comm, SIZE_MAX / 4); }) ==
                    rig::refusal("exceeds the address space"),
                "size");
         expect(outcome::of([&] { channel(mine.comm, 1, {.lines = 0}); }) ==
                    rig::refusal("from 1 to 65536 lines"),
                "lines");
         expect(outcome::of([&] { channel().view(); }) == rig::refusal("empty"), "empty");
         channel first(mine.comm, 10);
         const channel moved = std::move(first);
         write(moved, 0, items_of(mine.comm.rank(), 10));
         CALL(mine, broadcast, moved, 1);
         mine.finish();
         expect(read(moved, 0, 10) == items_of(1, 10), "a broadcast");
         plenum::barrier(plenum::detail::access::host_side(mine.comm));
         const channel unlike(mine.comm, 10, {.lines = 1 + mine.comm.rank()});
       })) {
    CHECK(end == failure{errc::mismatch, "channel(10 x channel_tests::item, options with digest"});
  }
}

}  // namespace channel_tests

#undef ON_GROUP
