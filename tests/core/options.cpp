#include "support/catch.hpp"
#include "support/outcome.hpp"
#include "support/variable.hpp"

#include <plenum/core/options.hpp>

#include <string>

namespace options_tests {

using plenum::encryption;
using plenum::detail::chosen_encryption;

TEST_CASE("PLENUM_ENCRYPT reads as people type it, and an empty value turns nothing off") {
  const auto expect = [](encryption meant, std::initializer_list<const char*> texts) {
    for (const char* text : texts) {
      const rig::variable typed("PLENUM_ENCRYPT", text);
      CAPTURE(text);
      CHECK(chosen_encryption({}) == meant);
      CHECK(chosen_encryption({.encrypt = false}) == encryption::off);
    }
  };
  expect(encryption::off, {"0", " 0\r\n", "off", "False", "NO", "\"0\"", "'off '", "none"});
  expect(encryption::between_machines, {"1", "TRUE", "on\r", "'yes'", "", " ", "\"\"", "\"''\""});
  expect(encryption::always, {"always", "Always\r", "\"ALWAYS\""});
  CHECK(chosen_encryption({}) == encryption::between_machines);
}

TEST_CASE("any other PLENUM_ENCRYPT is refused by name") {
  const std::string text = GENERATE("2", "-1", "00", "0.0", "of", "0 # no", "\"0", "tls", "O");
  const rig::variable typed("PLENUM_ENCRYPT", text);
  CHECK(rig::outcome::of([] { plenum::detail::validate({.encrypt = false}, 1); }) ==
        rig::refusal("PLENUM_ENCRYPT is \"" + text + "\"; set it to 1"));
}

TEST_CASE(
    "PLENUM_PEER_ACCESS is a switch or a path, and cannot turn on what the options turn off") {
  using plenum::gpu_path;
  const auto limit = [](const char* text, const plenum::options& settings = {}) {
    const rig::variable typed("PLENUM_PEER_ACCESS", text);
    return plenum::detail::chosen_peer_limit(settings);
  };
  CHECK((limit("") == gpu_path::pxb));
  CHECK((limit("1", {.peer_access_limit = gpu_path::nvl}) == gpu_path::nvl));
  CHECK((limit("\"sys\"\r") == gpu_path::sys));
  CHECK(!limit(" off"));
  CHECK(!limit("SYS", {.peer_access = false}));
  CHECK(rig::outcome::of([&] { limit("NODE"); }) == rig::refusal("PLENUM_PEER_ACCESS is \"NODE\""));
}

}  // namespace options_tests
