#include "detail/host/messages.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace message_tests {

TEST_CASE("both ranks may receive and send without blocking, in either order", "[ucx]") {
  EACH_PAIR();
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& /*shared*/) {
    for (const std::size_t count : {1U, 1024U, 500'000U}) {
      const ints mine = counting_from(comm.rank(), count);
      ints first(count, -1);
      const request receiving = recv(comm, first, other(comm), async);
      send(comm, mine, other(comm));
      receiving.wait();

      ints second(count, -1);
      const request sending = send(comm, mine, other(comm), async);
      recv(comm, second, other(comm));
      sending.wait();
      expect(first == counting_from(other(comm), count) && second == first, "the data arrives");
    }
  })));
}

TEST_CASE("a receive selects by tag, so a periodic halo works on two ranks") {
  EACH_PAIR();
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& /*shared*/) {
    for (const std::size_t count : {3U, 100'000U}) {
      ints left(count, -1);
      ints right(count, -1);
      const request all[] = {
          recv(comm, right, other(comm), tag{2}, async),
          recv(comm, left, other(comm), tag{1}, async),
          send(comm, counting_from(10 + comm.rank(), count), other(comm), tag{1}, async),
          send(comm, counting_from(20 + comm.rank(), count), other(comm), tag{2}, async)};
      wait_all(all);
      expect(left == counting_from(10 + other(comm), count), "tag 1 goes left");
      expect(right == counting_from(20 + other(comm), count), "tag 2 goes right");
    }
  })));
}

TEST_CASE("a message does not wait behind a collective") {
  EACH_PAIR();
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& /*shared*/) {
    ints values = counting_from(comm.rank(), 100'000);
    if (comm.rank() == 0) {
      const request pending = barrier(comm, async);
      std::this_thread::sleep_for(20ms);
      recv(comm, values, 1);
      pending.wait();
    } else {
      send(comm, values, 0);
      barrier(comm);
    }
    expect(values == counting_from(1, 100'000), "the data arrives");
  })));
}

TEST_CASE("a large message advances while its rank makes no call", "[ucx]") {
  EACH_PAIR();
  plenum::options options = rig::job_options();
  options.peer_access = false;  // so that the sender has work to do too
  const auto body = [](host_rank& comm, common& shared) {
    for (const int idle : {0, 1}) {
      ints values = counting_from(comm.rank(), 2'000'000);
      const request started =
          comm.rank() == 0 ? send(comm, values, 1, async) : recv(comm, values, 0, async);
      if (comm.rank() == idle) rig::await(shared.counters[0], idle + 1);
      started.wait();
      if (comm.rank() != idle) ++shared.counters[0];
      expect(values == counting_from(0, 2'000'000), "the data arrives");
    }
  };
  CHECK(rig::all_succeeded(rig::run_on_host(places, body, options)));
}

TEST_CASE("64 KiB in 256 sends need no receive, whatever came before, and then senders wait",
          "[ucx]") {
  EACH_PAIR();
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& shared) {
    constexpr int rounds = 5;
    ints values(64);
    for (int round = 1; round <= rounds; ++round) {
      if (comm.rank() == 1) rig::await(shared.counters[0], round);
      for (int i = 0; i < 256; ++i) {
        comm.rank() == 0 ? send(comm, counting_from(i, 64), 1) : recv(comm, values, 0);
        expect(comm.rank() == 0 || values == counting_from(i, 64), "they keep their order");
      }
      if (comm.rank() == 0) ++shared.counters[0];
      barrier(comm);
    }

    // The receiver looks for another tag, and so takes in all that the sender lets it have.
    constexpr int flood = 200;
    values.resize(1024);
    if (comm.rank() == 1) {
      recv(comm, values, 0, tag{1});
      barrier(comm);
      for (int i = 0; i < flood; ++i) recv(comm, values, 0);
      return;
    }
    std::vector<request> sends(flood);
    for (request& next : sends) next = send(comm, values, 1, async);
    const request last = send(comm, values, 1, tag{1}, async);
    last.wait();
    const auto ended = std::ranges::count_if(sends, &request::test);
    barrier(comm);
    expect(ended >= 16 && ended <= 64, "at most 256 KiB wait for their receives");
  })));
}

TEST_CASE("a small send that had to wait ends once there is room, even without its receive") {
  EACH_PAIR();
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& /*shared*/) {
    ints values(16'000);
    if (comm.rank() == 0) {
      for (int i = 0; i < 4; ++i) send(comm, values, 1);
      send(comm, counting_from(7, 16'000), 1, tag{1});
    } else {
      probe(comm, 0, tag{1});
      for (int i = 0; i < 4; ++i) recv(comm, values, 0);
    }
    barrier(comm);
    if (comm.rank() == 0) return;
    recv(comm, values, 0, tag{1});
    expect(values == counting_from(7, 16'000), "the data arrives");
  })));
}

TEST_CASE("a sender may reuse its buffer at once, however its offer races with the receive") {
  const std::string places = GENERATE("a0 a0", "a0 a1");
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& /*shared*/) {
    constexpr std::size_t count = 4000;
    plenum::buffer<int, plenum::host_space> memory(comm, count);
    const std::span values(memory.data(), count);
    std::mt19937 delays(rig::seed() + static_cast<unsigned>(comm.rank()));
    for (int round = 0; round < 300; ++round) {
      const ints expected = counting_from(round, count);
      if (comm.rank() == 0) std::ranges::copy(expected, values.begin());
      barrier(comm);
      const auto start = plenum::detail::after(std::chrono::nanoseconds(delays() % 10'000));
      while (!plenum::detail::has_passed(start)) plenum::detail::relax_cpu();
      comm.rank() == 0 ? send(comm, values, 1) : recv(comm, values, 0);
      expect(std::ranges::equal(values, expected), "the data of this round");
      std::ranges::fill(values, -1);
    }
    // The offer is revoked if no receive comes.
    if (comm.rank() == 0) send(comm, values, 1);
    barrier(comm);
    if (comm.rank() == 1) recv(comm, values, 0);
  })));
}

TEST_CASE("many requests may be outstanding, and a conflict with an old one is still found") {
  CHECK(rig::all_succeeded(rig::run_on_host("a0 a1", [](host_rank& comm, common& /*shared*/) {
    const auto count = static_cast<std::size_t>(rig::effort(20'000));
    const ints mine = counting_from(comm.rank(), count);
    ints theirs(count, -1);
    std::vector<request> all;
    all.reserve(2 * count);
    for (std::size_t i = 0; i < count; ++i) {
      all.push_back(recv(comm, std::span(theirs).subspan(i, 1), other(comm), async));
    }
    barrier(comm);
    if (comm.rank() == 1) std::this_thread::sleep_for(20ms);
    for (const int& next : mine) all.push_back(send(comm, std::span(&next, 1), other(comm), async));
    ints echo(count);
    send_recv(comm, theirs, other(comm), echo, other(comm), tag{1});
    expect(echo == mine, "the send has waited for all receives into its buffer");
  })));
}

TEST_CASE("a root may broadcast what it is still sending") {
  CHECK(rig::all_succeeded(rig::run_on_host("a0 a1", [](host_rank& comm, common& /*shared*/) {
    ints values = counting_from(comm.rank(), 100'000);
    ints copy(values.size());
    const request sending = send(comm, values, comm.rank() == 0 ? 1 : plenum::no_peer, async);
    broadcast(comm, values, 0);
    if (comm.rank() == 1) recv(comm, copy, 0);
    expect(comm.rank() == 0 || (copy == values && copy[0] == 0), "both arrive");
  })));
}

TEST_CASE("try_probe of a rank that has left finds what it sent, and then nothing") {
  EACH_PAIR();
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& shared) {
    ints value{5};
    if (comm.rank() == 0) {
      send(comm, value, 1);
      comm = {};
      ++shared.counters[0];
      return;
    }
    rig::await(shared.counters[0], 1);
    while (!try_probe(comm, 0)) std::this_thread::yield();
    recv(comm, value, 0);
    for (int i = 0; i < 5; ++i) expect(!try_probe(comm, 0), "nothing more");
    expect(!comm.status(), "that is no failure");
  })));
}

TEST_CASE("wildcards, probe and resize say what has come", "[ucx]") {
  const std::string places = GENERATE("a0 a0 a0", "a0 a1 b2");
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& /*shared*/) {
    const auto text_of = [](int rank) {
      return std::string(rank == 1 ? 5 : 200'000, static_cast<char>('a' + rank));
    };
    if (comm.rank() == 0) expect(!try_probe(comm, any_source, any_tag), "nothing has been sent");
    barrier(comm);
    if (comm.rank() != 0) {
      send(comm, text_of(comm.rank()), 0, tag{comm.rank() + 6});
      return;
    }
    while (!try_probe(comm, 2, tag{8})) std::this_thread::yield();
    expect(!try_probe(comm, 2), "a probe selects by tag");
    int seen = 0;
    for (int i = 0; i < 2; ++i) {
      const plenum::stats found = probe(comm, any_source, any_tag);
      std::string text = "stale";
      const plenum::stats got = recv(comm, plenum::resize(text), any_source, any_tag);
      expect(got.peer == found.peer && got.tag == found.tag && got.count == found.count,
             "the receive takes what the probe saw");
      expect(text == text_of(got.peer) && got.tag == got.peer + 6 && got.count == text.size(),
             "the stats describe the message");
      seen += got.peer;
    }
    expect(seen == 3, "each rank is heard once");
  })));
}

TEST_CASE("wait_any returns each request once, as it ends") {
  EACH_PAIR();
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& /*shared*/) {
    ints values[] = {{0}, {0}};
    if (comm.rank() == 1) {
      send(comm, ints{5}, 0, tag{1});
      recv(comm, values[0], 0);
      barrier(comm);
      recv(comm, values[0], 0);
      send(comm, ints{4}, 0);
      return;
    }
    std::vector<request> all(4);
    plenum::group([&] {
      all[0] = recv(comm, values[0], 1, async);
      all[2] = recv(comm, values[1], 1, tag{1}, async);
      all[3] = barrier(comm, async);
    });
    expect(wait_any(all) == 2 && all[2].wait().tag == 1 && values[1][0] == 5,
           "first the tagged one");
    expect(all[2].test() && !all[0].test() && !all[3].test(), "members of a group end one by one");
    send(comm, ints{0}, 1);
    expect(wait_any(all) == 3, "then the barrier");
    send(comm, ints{0}, 1);
    expect(wait_any(all) == 0 && values[0][0] == 4, "then the other");
    expect(wait_any(all) == all.size(), "then none is left");
  })));
}

TEST_CASE("a call waits for the async calls whose buffers it uses") {
  CHECK(rig::all_succeeded(rig::run_on_host("a0 a1", [](host_rank& comm, common& /*shared*/) {
    ints values(100'000, comm.rank() + 1);
    if (comm.rank() == 1) {
      std::this_thread::sleep_for(20ms);
      send(comm, ints(100'000, 7), 0);
      all_reduce(comm, values);
      ints echo(100'000);
      recv(comm, echo, 0);
      return expect(echo == ints(100'000, 9), "the send reads the sum of what was received");
    }
    const request all[] = {recv(comm, values, 1, async), all_reduce(comm, values, async),
                           send(comm, values, 1, async)};
    wait_all(all);
  })));
}

TEST_CASE("a message to or from no_peer does nothing") {
  CHECK(rig::all_succeeded(rig::run_on_host("a0 a0 a0", [](host_rank& comm, common& /*shared*/) {
    const int above = comm.rank() == 2 ? plenum::no_peer : comm.rank() + 1;
    const int below = comm.rank() == 0 ? plenum::no_peer : comm.rank() - 1;
    ints got{-1};
    expect(send_recv(comm, ints{comm.rank()}, above, got, below).peer == below, "stats name it");
    expect(got[0] == comm.rank() - 1, "the lowest rank's output is untouched");
    const request idle[] = {recv(comm, plenum::resize(got), plenum::no_peer, async)};
    expect(wait_any(idle) == 0 && got.empty(), "it ends at once, with no elements");
    expect(rig::outcome::of([&] { send(comm, got, any_source); }) ==
               rig::refusal("only for a receive"),
           "a send needs a rank");
  })));
}

TEST_CASE("a wrong type or length is a mismatch, with wildcards too") {
  EACH_PAIR();
  const bool resizes = GENERATE(false, true);
  const auto ends = rig::run_on_host(places, [&](host_rank& comm, common& /*shared*/) {
    std::vector<float> floats;
    ints few(2);
    if (comm.rank() == 0) send(comm, ints(3), 1, tag{4});
    if (comm.rank() == 1) {
      resizes ? recv(comm, plenum::resize(floats), 0, any_tag)
              : recv(comm, few, any_source, tag{4});
    }
    barrier(comm);
  });
  for (const rig::outcome& end : ends) {
    CHECK(end == rig::failure{errc::mismatch, "rank 0 sends 3 x int32 with tag{4} to rank 1"});
    CHECK(end == rig::failure{errc::mismatch, resizes ? "expects 3 x float" : "expects 2 x int32"});
  }
}

TEST_CASE("a timeout lists the messages that wait unmatched") {
  EACH_PAIR();
  const bool takes_any = GENERATE(false, true);
  const auto ends = rig::run_on_host(places, [&](host_rank& comm, common& shared) {
    ints values(3);
    if (comm.rank() == 0) {
      send(comm, values, 1, tag{4});
      return rig::await(shared.counters[0], 1);
    }
    probe(comm, 0, any_tag);
    comm.set_timeout(100ms);
    const rig::outcome end = rig::outcome::of([&] {
      const request wrong[] = {recv(comm, values, 0, tag{5}, async)};
      std::this_thread::sleep_for(150ms);
      expect(!wrong->test(), "only a wait times out");
      if (takes_any) wait_any(wrong);
      wait_all(wrong);
    });
    ++shared.counters[0];
    expect(end == rig::failure{errc::timeout,
                               "posted and unmatched: a receive of 3 x int32 with tag{5} from rank "
                               "0; arrived and unmatched: 3 x int32 with tag{4} from rank 0"},
           end.message);
  });
  CHECK(rig::all_succeeded(ends));
}

TEST_CASE("a collective does not wait for a message on a buffer that only the root uses") {
  EACH_PAIR();
  CHECK(rig::all_succeeded(rig::run_on_host(places, [](host_rank& comm, common& /*shared*/) {
    ints x(100'000, 1);
    ints y(x.size());
    const bool is_root = comm.rank() == 0;
    const request sent = is_root ? request() : send(comm, x, 0, async);
    reduce(comm, x, x, 0);
    if (is_root) recv(comm, y, 1);
    expect(!is_root || (x == ints(x.size(), 2) && y == ints(x.size(), 1)),
           "the sum and the message");
  })));
}

}  // namespace message_tests
