// The protocol for messages, run by mock teams.

#include "support/catch.hpp"
#include "support/mock_team.hpp"

#include <plenum/collective/send_recv.hpp>
#include <plenum/detail/device/message_plan.hpp>
#include <plenum/detail/protocol/fifo.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <vector>

namespace fifo_tests {
namespace {

using namespace plenum::detail;
using plenum::algorithm;
using bytes = std::vector<std::byte>;

/// Both ends of a small FIFO, whose ring wraps often.
class mock_pair {
 public:
  static constexpr fifo_shape shape{
      .slots = 5, .data_packets = 6, .slot_bytes = 64, .packet_limit = 50, .buffered_limit = 200};

  explicit mock_pair(std::uint32_t lap = 0, std::uint32_t stale_flag = 0) {
    std::ranges::fill(packets_, make_packet(stale_flag, 0xbad));
    for (std::size_t slot = 0; slot < shape.slots; ++slot) {
      packets_[slot * shape.slot_packets()] = make_packet(lap, 0);
    }
    std::ranges::fill(credits_, make_packet(lap, 0));
    for (auto& state : states_) state[fifo_end::position] = make_packet(lap, 0);
  }

  static fifo_message message(bytes& data, bool is_mapped = false) {
    const signature call{
        .count = data.size(), .element_bytes = 1, .collective = message_collective.id()};
    const fifo_method method = shape.method_for(data.size(), algorithm::automatic);
    return {{call},
            data.data(),
            is_mapped && method == fifo_method::announced ? data.data() : nullptr,
            shape.chunks(data.size(), method),
            call.digest(),
            method};
  }

  /// One kernel of one end.
  bool run(bool sends, std::span<const fifo_message> messages, unsigned teams) {
    const fifo_end end{packets_, bytes_, credits_, states_[sends ? 1 : 0], sends ? 1 : 0, sends};
    return mock::launch(teams, teams, reported, [&](mock::team& team) {
      return fifo(team, shape, end).run(messages.data(), 0, static_cast<int>(messages.size()));
    });
  }

  mock::reports reported;

 private:
  packet packets_[std::size_t{shape.slots} * shape.slot_packets()] = {};
  std::byte bytes_[std::size_t{shape.slots} * shape.slot_bytes] = {};
  packet credits_[shape.slots] = {};
  packet states_[2][fifo_end::readers + shape.slots] = {};
};

bytes random_bytes(std::mt19937& source, std::size_t count) {
  bytes made(count);
  std::ranges::generate(made, [&] { return static_cast<std::byte>(source()); });
  return made;
}

void check_messages(mock_pair& pair, const std::vector<std::size_t>& lengths,
                    std::mt19937& source) {
  std::vector<bytes> data[2];
  for (const std::size_t length : lengths) {
    data[0].emplace_back(length, std::byte{0xa5});
    data[1].push_back(random_bytes(source, length));
  }
  const std::vector<bytes> expected = data[1];
  const std::size_t seeds[] = {source(), source()};
  bool ok[] = {true, true};
  const auto end = [&](int sends) {
    // Each end groups the messages in its own way, and has its own number of teams.
    std::mt19937 own(seeds[sends]);
    for (std::span rest(data[sends]); !rest.empty();) {
      const std::span some = rest.first(std::min<std::size_t>(1 + own() % 4, rest.size()));
      std::vector<fifo_message> messages;
      for (bytes& next : some) {
        messages.push_back(mock_pair::message(next, sends == 1 && own() % 2 == 0));
      }
      ok[sends] = pair.run(sends == 1, messages, static_cast<unsigned>(1 + own() % 7)) && ok[sends];
      // A send that has ended no longer needs its buffer.
      for (bytes& next : some) {
        if (sends == 1) std::ranges::fill(next, std::byte{});
      }
      rest = rest.subspan(some.size());
    }
  };
  run_on_threads(2, end, [](int) {});
  CHECK((ok[0] && ok[1]));
  CHECK((data[0] == expected));
}

TEST_CASE("random messages arrive in order, however each end groups them, also as the lap wraps") {
  const std::uint32_t lap = GENERATE(0U, wipe_period - 9, 0U - 9);
  mock_pair pair(lap, lap);
  std::mt19937 source(lap + 1);
  std::vector<std::size_t> lengths(rig::effort(400U));
  std::ranges::generate(lengths, [&] { return source() % (std::size_t{900} >> source() % 6); });
  check_messages(pair, lengths, source);
}

TEST_CASE("a packet is not taken for new when its lap's number comes round again") {
  mock_pair pair(0U - 3, 2);  // the stale packets were sent 2^32 laps before the one with flag 2
  std::mt19937 source(1);
  std::vector<std::size_t> lengths(std::size_t{4} * mock_pair::shape.slots, 0);
  lengths.resize(lengths.size() + mock_pair::shape.slots, 24);
  check_messages(pair, lengths, source);
}

TEST_CASE("sends that fit the ring end before their receives begin") {
  mock_pair pair;
  std::mt19937 source(2);
  std::vector sent{random_bytes(source, 7), random_bytes(source, 190), random_bytes(source, 0)};
  for (bytes& next : sent) CHECK(pair.run(true, std::vector{mock_pair::message(next)}, 2));
  for (const bytes& expected : sent) {
    bytes received(expected.size(), std::byte{0xa5});
    CHECK(pair.run(false, std::vector{mock_pair::message(received)}, 3));
    CHECK((received == expected));
  }
}

TEST_CASE("a receive of another length fails, reports what was sent, and ends later receives") {
  bytes sent(GENERATE(0U, 30U, 100U, 500U));
  bytes received(GENERATE(31U, 101U, 501U));
  mock_pair pair;
  bool has_received = true;
  const auto end = [&](int sends) {
    const bool ok = pair.run(
        sends == 1, std::vector{mock_pair::message(sends == 1 ? sent : received, sends == 1)}, 3);
    if (sends == 0) has_received = ok;
  };
  run_on_threads(2, end, [](int) {});
  CHECK(!has_received);
  CHECK(pair.reported.mismatches > 0);
  CHECK(pair.reported.sent == sent.size());
  pair.reported.mismatches = 0;
  CHECK(!pair.run(false, std::vector{mock_pair::message(sent)}, 1));
}

TEST_CASE("a buffering FIFO holds any 8 messages of 1 MiB in all, whatever its budget") {
  std::mt19937 source(3);
  for (int trial = 0; trial < 2000; ++trial) {
    const fifo_shape shape = fifo_shape::buffering(source() % (8 * mebibyte));
    std::size_t left = mebibyte;
    std::size_t slots = 0;
    for (int i = 0; i < 8; ++i) {
      const std::size_t choices[] = {shape.packet_limit, shape.packet_limit + 1,
                                     source() % (left + 1)};
      const std::size_t length =
          i == 7 ? left : std::min(left, choices[trial % 4 == 0 ? 0 : source() % 3]);
      const fifo_method method = shape.method_for(length, algorithm::automatic);
      REQUIRE(method != fifo_method::announced);
      slots += shape.chunks(length, method);
      left -= length;
    }
    REQUIRE(slots <= shape.slots);
  }
}

TEST_CASE("a queue that could use any number of teams leaves the others their share") {
  std::vector<unsigned> teams{128, 4096, 2};
  share_teams(teams, 33);
  CHECK(teams == std::vector{65U, 65U, 2U});
}

TEST_CASE("every queue of a launch gets a team, and the grid has room for all teams") {
  std::mt19937 source(4);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<unsigned> wanted(1 + source() % (std::size_t{2} << source() % 7));
    std::ranges::generate(wanted, [&] { return 1 + source() % (2U << source() % 10); });
    const auto most_blocks = static_cast<unsigned>(1 + source() % 66);
    std::vector<unsigned> teams = wanted;
    const message_grid grid = share_teams(teams, most_blocks);
    for (std::size_t i = 0; i < teams.size(); ++i) {
      REQUIRE((teams[i] >= 1 && teams[i] <= wanted[i]));
    }
    REQUIRE(grid.threads <= most_message_threads);
    REQUIRE(grid.threads / grid.team_threads <= 16);
    REQUIRE(grid.blocks * (grid.threads / grid.team_threads) >=
            std::accumulate(teams.begin(), teams.end(), 0U));
    REQUIRE((grid.blocks <= most_blocks || teams.size() > std::size_t{16} * most_blocks));
  }
}

}  // namespace
}  // namespace fifo_tests
