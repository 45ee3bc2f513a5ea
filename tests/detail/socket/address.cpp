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

}  // namespace address_tests
