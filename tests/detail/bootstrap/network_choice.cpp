#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/detail/bootstrap/network_choice.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace network_choice_tests {

using namespace plenum::detail;

namespace {

/// 10.0.`net`.`host`/24
network_interface port(std::uint8_t net, std::uint8_t host, std::uint32_t megabits,
                       interface_kind kind = interface_kind::ordinary) {
  return {{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 10, 0, net, host}, megabits, 120, kind}, "any"};
}

struct rank_at {
  std::uint64_t place;
  std::string route;
  interface_list ranked;
};

/// Where each rank listens, or "kept".
std::string choose(const std::vector<rank_at>& ranks) {
  table<network_offer> offers(static_cast<int>(ranks.size()));
  for (int rank = 0; const rank_at& next : ranks) {
    offers[rank++] = network_offer::of(next.place, next.ranked, next.route);
  }
  std::string text;
  for (int rank = 0; rank < offers.size(); ++rank) {
    const auto chosen = choose_network(offers, rank);
    text += (rank == 0 ? "" : " ") + (chosen ? chosen->local : "kept");
  }
  return text;
}

constexpr interface_kind infiniband = interface_kind::infiniband;

}  // namespace

TEST_CASE("ranks move to the fastest subnet that all are on") {
  const rank_at first{1, "", {port(3, 1, 400, infiniband), port(2, 1, 100), port(1, 1, 1)}};
  const rank_at second{
      2, "10.0.1.2", {port(3, 2, 400, infiniband), port(2, 2, 100), port(1, 2, 1)}};
  const rank_at third{3, "10.0.1.3", {port(2, 3, 100), port(1, 3, 1)}};
  CHECK(choose({first, second, first}) == "10.0.3.1 10.0.3.2 10.0.3.1");
  CHECK(choose({first, second, third}) == "10.0.2.1 10.0.2.2 10.0.2.3");
}

TEST_CASE("a rank leaves a fast route that another rank is not on") {
  CHECK(choose({{1, "", {port(2, 1, 100), port(1, 1, 1)}},
                {2, "10.0.2.2", {port(2, 2, 100), port(1, 2, 1)}},
                {3, "10.0.1.3", {port(1, 3, 1)}}}) == "10.0.1.1 10.0.1.2 10.0.1.3");
}

TEST_CASE("among equal subnets, ranks stay on the one that is known to work") {
  CHECK(choose({{1, "", {port(1, 1, 100), port(2, 1, 100)}},
                {2, "10.0.2.2", {port(1, 2, 100), port(2, 2, 100)}}}) == "10.0.2.1 10.0.2.2");
}

TEST_CASE("ranks do not leave a routed network for a slower subnet") {
  CHECK(choose({{1, "10.0.7.1", {port(7, 1, 100), port(1, 1, 1)}},
                {2, "10.0.8.2", {port(8, 2, 100), port(1, 2, 1)}}}) == "kept kept");
}

TEST_CASE("a subnet on which two hosts have one address does not connect them") {
  CHECK(choose({{1, "10.0.1.1", {port(9, 1, 100), port(1, 1, 1)}},
                {2, "10.0.1.2", {port(9, 1, 100), port(1, 2, 1)}}}) == "10.0.1.1 10.0.1.2");
}

TEST_CASE("a rank with many interfaces still offers its route") {
  rank_at crowded{1, "10.0.1.1", {}};
  for (std::uint8_t net = 10; net < 30; ++net) crowded.ranked.push_back(port(net, 1, 100));
  crowded.ranked.push_back(port(1, 1, 1));
  CHECK(choose({crowded, {2, "10.0.1.2", {port(1, 2, 1)}}}) == "10.0.1.1 10.0.1.2");
}

TEST_CASE("ranks that have met without a network take their best interfaces") {
  const rank_at first{1, "127.0.0.1", {port(1, 1, 10), port(2, 1, 1)}};
  CHECK(choose({first, {2, "127.0.0.1", {port(3, 2, 10)}}}) == "10.0.1.1 10.0.3.2");
  CHECK(rig::outcome::of([&] {
          choose({first, {2, "127.0.0.1", {port(0, 1, 0, interface_kind::loopback)}}});
        }) == rig::failure{plenum::errc::unreachable, "rank 1 has only loopback"});
}

}  // namespace network_choice_tests
