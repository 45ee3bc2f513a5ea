#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/detail/bootstrap/invitation.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace invitation_tests {

using namespace plenum::detail;

namespace {

/// 10.0.`net`.1/24
network_interface port(std::uint8_t net, interface_kind kind = interface_kind::ordinary) {
  return {{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 10, 0, net, 1}, 0, 120, kind},
          concat("port", net)};
}

using hosts = std::vector<std::string>;

hosts offered(const interface_list& ranked) {
  invitation made;
  made.offer(ranked);
  return made.hosts;
}

}  // namespace

TEST_CASE("the longest invitation fits a value of PMI, and reads back") {
  const invitation sent{{UINT64_MAX, UINT64_MAX - 1},
                        UINT64_MAX - 2,
                        65535,
                        hosts(invitation::most_hosts, "fd00:1111:2222:3333:4444:5555:6666:7777")};
  CHECK(sent.to_string().size() < 256);
  const invitation got = invitation::parse(sent.to_string());
  CHECK((got.drawn == sent.drawn && got.place == sent.place && got.port == sent.port));
  CHECK(got.hosts == sent.hosts);
}

TEST_CASE("a damaged invitation is refused") {
  const std::string text = GENERATE("", "1,2,3", "1,2,3,65536", "1,,3,4", "1,2,3,4x",
                                    "1,2,3,4,node", "1,2,3,4,::1,::2,::3,::4,::5");
  CHECK(rig::outcome::of([&] { invitation::parse(text); }) == rig::refusal("damaged"));
}

TEST_CASE("rank 0 offers its best ports and its slowest, but a bridge only if it has no port") {
  const network_interface bridge = port(9, interface_kind::overlay);
  CHECK(offered({port(1, interface_kind::infiniband), port(2), port(3), port(4), port(5),
                 bridge}) == hosts{"10.0.1.1", "10.0.2.1", "10.0.3.1", "10.0.5.1"});
  CHECK(offered({bridge, port(0, interface_kind::loopback)}) == hosts{"10.0.9.1"});
}

TEST_CASE("a rank first tries the addresses on its own subnets") {
  const invitation got{{}, 7, 80, {"10.0.1.1", "fd00::1", "10.0.2.5"}};
  hosts tried;
  for (const auto& next : got.addresses_for({port(2)}, 8)) tried.push_back(name_address(next));
  CHECK(tried == hosts{"10.0.2.5:80", "10.0.1.1:80", "[fd00::1]:80"});
  CHECK(name_address(got.addresses_for({port(2)}, 7).front()) == "127.0.0.1:80");
}

}  // namespace invitation_tests
