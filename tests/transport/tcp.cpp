#include "support/catch.hpp"
#include "support/network.hpp"
#include "support/tls.hpp"

#include <plenum/detail/socket/auth.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/control_thread.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/threads.hpp>
#include <plenum/transport/detail/tcp_listener.hpp>
#include <plenum/transport/tcp.hpp>

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <iterator>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono_literals;
using plenum::encryption;
using plenum::transport::tcp;

namespace {

struct pair {
  pair(int cores, encryption mode, bool on_device = true) {
    std::array<tcp::address, 2> addresses;
    for (const int rank : {0, 1}) {
      addresses[static_cast<std::size_t>(rank)] = ends[rank].open(
          {rank, 2, {12, 34}, "127.0.0.1", "127.0.0.1", cores, {}, mode, on_device});
    }
    for (tcp& end : ends) end.meet(addresses);
    second_address = plenum::detail::tcp_listener::get("127.0.0.1", mode)->address();
  }

  tcp ends[2];
  plenum::detail::socket_address second_address;
};

const std::vector<std::byte>& stream_of(int rank) {
  static const std::vector<std::byte> streams[] = {rig::random_bytes(12'000'001, 0),
                                                   rig::random_bytes(12'000'001, 1)};
  return streams[rank];
}

/// Exchanges streams with the peer. The two ends cut them into spans of different lengths.
std::vector<std::byte> swap_streams(tcp& end, int rank, std::size_t longest = 3'000'000) {
  const std::vector<std::byte>& mine = stream_of(rank);
  std::vector<std::byte> theirs(mine.size());
  std::mt19937 random(static_cast<unsigned>(rank + 7));
  std::span<const std::byte> unsent(mine);
  std::span<std::byte> unfilled(theirs);
  const auto refill = [&](auto& span, auto& rest) {
    if (!span.empty()) return;
    span = rest.first(std::min<std::size_t>(rest.size(), 1 + random() % longest));
    rest = rest.subspan(span.size());
  };
  std::span<const std::byte> out;
  std::span<std::byte> in;
  while (out.size() + unsent.size() + in.size() + unfilled.size() != 0) {
    refill(out, unsent);
    refill(in, unfilled);
    const std::size_t before = out.size() + in.size();
    if (!out.empty()) out = out.subspan(end.send(1 - rank, out));
    if (!in.empty()) in = in.subspan(end.receive(1 - rank, in));
    if (out.size() + in.size() == before) end.wait(10ms);
  }
  return theirs;
}

bool swaps_streams(pair& link, std::size_t longest = 3'000'000) {
  bool right[2] = {};
  plenum::detail::run_on_threads(
      2,
      [&](int rank) {
        right[rank] = swap_streams(link.ends[rank], rank, longest) == stream_of(1 - rank);
      },
      [](int /*rank*/) {});
  return right[0] && right[1];
}

}  // namespace

static_assert(plenum::message_transport<tcp> && !plenum::mapping_transport<tcp>);

TEST_CASE("bytes arrive in order, from one thread or several, despite a client with a wrong key") {
  const encryption mode = GENERATE(encryption::off, encryption::always);
  pair link(GENERATE(1, 8), mode);
  plenum::detail::socket_context context;
  auto outsider = plenum::detail::connection::dial(context, link.second_address);
  const auto guess =
      plenum::detail::auth_hello::of({12, 35}, 0, 0, plenum::detail::tcp_listener::nonce_of(1, 0));
  REQUIRE(outsider.send_all(&guess, sizeof(guess), plenum::detail::after(5s)));

  CHECK(swaps_streams(link));

  link.ends[0] = tcp();
  std::vector<std::byte> room(2'000'000);
  const auto wait_for_more = [&] {
    for (int turn = 0; turn < 500 && link.ends[1].receive(0, room) == 0; ++turn) {
      link.ends[1].wait(10ms);
    }
  };
  CHECK_THROWS_AS(wait_for_more(), plenum::error);
}

TEST_CASE("transports share helper threads, which no transfer starts and no late peer holds up") {
  const auto count_threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  pair late(8, encryption::off);
  const auto threads = count_threads();
  pair prompt(8, encryption::off);
  REQUIRE(swaps_streams(late));

  // The helpers now wait for data that never comes.
  std::vector<std::byte> room(2'000'000);
  CHECK(late.ends[0].receive(1, room) == 0);
  CHECK(swaps_streams(prompt));
  // A thread that has been joined may still be listed.
  CHECK(plenum::detail::poll_until(plenum::detail::after(5s),
                                   [&] { return count_threads() <= threads; }));

  late.ends[0] = tcp();
  room = {};
  CHECK(swaps_streams(prompt));
}

TEST_CASE("transports that share a listener and a secret keep their bytes apart") {
  const encryption mode = GENERATE(encryption::off, encryption::always);
  pair links[] = {{1, mode}, {1, mode}};
  for (const int index : {0, 1}) {
    const auto sent = static_cast<std::byte>(index + 1);
    for (int turn = 0; links[index].ends[0].send(1, {&sent, 1}) == 0; ++turn) {
      REQUIRE(turn < 5000);
      links[index].ends[0].wait(1ms);
    }
  }
  for (const int index : {1, 0}) {
    std::byte got{};
    for (int turn = 0; links[index].ends[1].receive(0, {&got, 1}) == 0; ++turn) {
      REQUIRE(turn < 5000);
      links[index].ends[1].wait(1ms);
    }
    CHECK(got == static_cast<std::byte>(index + 1));
  }
}

TEST_CASE("a first send completes while its receiver makes no call, and outlives its sender") {
  pair link(1, GENERATE(encryption::off, encryption::always));
  const std::vector<std::byte> sent = rig::random_bytes(20'000, rig::seed());
  std::vector<std::byte> got(sent.size());
  const auto finish = [](tcp& end, auto rest, const auto& move) {
    for (int turn = 0; !(rest = rest.subspan(move(end, rest))).empty(); ++turn) {
      REQUIRE(turn < 5000);
      end.wait(1ms);
    }
  };
  finish(link.ends[0], std::span(sent), [](tcp& end, auto rest) { return end.send(1, rest); });
  link.ends[0] = tcp();
  finish(link.ends[1], std::span(got), [](tcp& end, auto rest) { return end.receive(0, rest); });
  CHECK((got == sent));
}

TEST_CASE("a rank that returns to a handshake after its peer has given up dials again", "[.slow]") {
  pair link(1, encryption::always);
  const std::byte sent{7};
  std::byte got{};
  // The listener answers only once the control thread is free again.
  std::size_t count = 0;
  plenum::detail::control_thread::get()->run([&] { count = link.ends[0].send(1, {&sent, 1}); });
  REQUIRE(count == 0);
  std::this_thread::sleep_for(plenum::detail::handshake_timeout + 2s);
  for (int turn = 0; link.ends[1].receive(0, {&got, 1}) == 0; ++turn) {
    REQUIRE(turn < 5000);
    if (count == 0) count = link.ends[0].send(1, {&sent, 1});
    link.ends[1].wait(1ms);
  }
  CHECK(got == sent);
}

TEST_CASE("a reset connection is replaced if it has lost no byte, and is an error otherwise") {
  const int sender = GENERATE(0, 1);
  pair link(1, GENERATE(encryption::off, encryption::always));
  std::array<std::byte, 1> byte{};
  const auto repeat = [&](const auto& is_done) {
    for (int turn = 0; !is_done(); ++turn) {
      REQUIRE(turn < 5000);
      for (tcp& end : link.ends) end.wait(1ms);
    }
  };
  const auto pass = [&](std::byte value) {
    bool is_sent = false;
    repeat([&] {
      is_sent = is_sent || link.ends[sender].send(1 - sender, {&value, 1}) == 1;
      return link.ends[1 - sender].receive(sender, byte) == 1;
    });
    CHECK(byte[0] == value);
  };
  pass(std::byte{1});
  rig::reset_connections();
  pass(std::byte{2});

  // Rank 1 has not read this byte when its own send finds the reset.
  REQUIRE(link.ends[0].send(1, byte) == 1);
  rig::reset_connections();
  const auto answer = [&] {
    link.ends[1].send(0, byte);
    return link.ends[0].receive(1, byte) == 1;
  };
  CHECK(rig::outcome::of([&] { repeat(answer); }) ==
        rig::failure{plenum::errc::peer_lost, "reset with data in flight"});
}

TEST_CASE("so is one for which the helpers wait, in the middle of a transfer") {
  const int sender = GENERATE(0, 1);
  pair link(8, GENERATE(encryption::off, encryption::always));
  REQUIRE(swaps_streams(link));
  const std::span sent = std::span(stream_of(sender)).first(1'500'000);
  std::vector<std::byte> got(sent.size());
  std::size_t out = 0;
  std::size_t in = 0;
  const auto pass_up_to = [&](std::size_t end) {
    for (int turn = 0; in < end || out < end; ++turn) {
      REQUIRE(turn < 5000);
      if (in < end) in += link.ends[1 - sender].receive(sender, std::span(got).subspan(in));
      if (out < end) out += link.ends[sender].send(1 - sender, sent.first(end).subspan(out));
      for (tcp& next : link.ends) next.wait(1ms);
    }
  };
  pass_up_to(300'000);

  // The helpers take these bytes, but have not been asked about them when the reset comes.
  constexpr std::size_t more = 10'000;
  REQUIRE(link.ends[sender].send(1 - sender, sent.subspan(out, more)) == more);
  out += more;
  REQUIRE(plenum::detail::poll_until(plenum::detail::after(5s), rig::all_is_read));
  rig::reset_connections();
  for (int turn = 0; turn < 50; ++turn) {
    for (tcp& next : link.ends) next.wait(1ms);
  }
  pass_up_to(sent.size());
  CHECK(std::ranges::equal(got, sent));
}

TEST_CASE("the helpers take only large transfers, and then keep to their caller's cores",
          "[.apart]") {
  const auto count_cores = [](pid_t thread) {
    cpu_set_t allowed;
    return sched_getaffinity(thread, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 0;
  };
  if (count_cores(0) == 1) _exit(77);  // every thread would look like a helper that has had work

  const auto [on_device, longest, helpers] = GENERATE(table<bool, std::size_t, int>(
      {{true, 256 << 10, 0}, {true, 512 << 10, 8}, {false, 1'000'000, 0}, {false, 3'000'000, 8}}));
  pair link(8, encryption::off, on_device);
  bool is_right = false;
  std::thread([&, longest = longest] {
    cpu_set_t one = {};
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
    sched_setaffinity(0, sizeof(one), &one);
    is_right = swaps_streams(link, longest);
  }).join();
  CHECK(is_right);
  const auto count_on_one_core = [&] {
    return std::ranges::count_if(
        std::filesystem::directory_iterator("/proc/self/task"),
        [&](const auto& thread) { return count_cores(std::stoi(thread.path().filename())) == 1; });
  };
  // A thread stays in the list for a moment after it has been joined.
  CHECK(plenum::detail::poll_until(plenum::detail::after(5s), [&, helpers = helpers] {
    return count_on_one_core() == helpers;
  }));
}
