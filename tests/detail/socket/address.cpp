#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/detail/socket/address.hpp>

#include <string>

namespace address_tests {

using namespace plenum::detail;

TEST_CASE("an address reads as people type it") {
  CHECK(host_and_port::parse(" node-7.example:29500\r\n", "").host == "node-7.example");
  CHECK(host_and_port::parse("[fd00::2]:80", "").host == "fd00::2");
  CHECK(host_and_port::parse("10.0.0.1:65535", "").port == 65535);
}

TEST_CASE("a malformed address is an error that names its source") {
  const std::string text = GENERATE("node", "node:", ":80", "node:0", "node:65536", "node:8o",
                                    "node:-1", "fd00::2:80", "tcp://node:80", "a b:80");
  CHECK(rig::outcome::of([&] { host_and_port::parse(text, "PLENUM_ROOT"); }) ==
        rig::refusal("PLENUM_ROOT is \"" + text + "\"; write host:port"));
}

TEST_CASE("only traffic that may reach a network needs TLS, unless all TCP is to have it") {
  using plenum::encryption;
  const auto at = [](const char* host) { return from_ip(asio::ip::make_address(host), 80); };
  const auto [own, peer, leaves] =
      GENERATE(Catch::Generators::table<const char*, const char*, bool>(
          {{"127.0.0.1", "127.0.1.1", false},
           {"::1", "::1", false},
           {"::ffff:127.0.1.1", "::ffff:127.0.0.1", false},
           {"10.0.0.1", "10.0.0.1", false},
           {"::ffff:10.0.0.1", "10.0.0.1", false},
           {"10.0.0.1", "10.0.0.2", true},
           {"127.0.0.1", "10.0.0.2", true},
           {"::ffff:10.0.0.1", "::ffff:10.0.0.2", true},
           {"fd00::1", "fd00::2", true},
           {"fd00::1", "::127.0.0.1", true}}));
  CAPTURE(own, peer);
  CHECK(needs_tls(encryption::between_machines, at(own), at(peer)) == leaves);
  CHECK(needs_tls(encryption::always, at(own), at(peer)));
  CHECK(!needs_tls(encryption::off, at(own), at(peer)));
  CHECK(!needs_tls(encryption::always, abstract_address(1), abstract_address(2)));
}

}  // namespace address_tests
