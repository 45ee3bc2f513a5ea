#include "support/catch.hpp"
#include "support/outcome.hpp"
#include "support/tls.hpp"

#include <plenum/detail/socket/tls_session.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace tls_session_tests {

using namespace plenum::detail;
using bytes = std::vector<std::byte>;
using plenum::errc;

namespace {

bytes decrypt_all(tls_session& end, std::span<const std::byte> records) {
  bytes data(records.size());
  data.resize(end.decrypt(records, data));
  return data;
}

}  // namespace

TEST_CASE("a handshake needs the same key at both ends") {
  CHECK(rig::tls_pair({1, 2}).handshake());
  CHECK(rig::outcome::of([] { rig::tls_pair({1, 3}).handshake(); }) ==
        rig::failure{errc::peer_lost, "TLS handshake"});
}

TEST_CASE("each altered byte of a record is an error or no data, and the error sticks") {
  const bytes data = rig::random_bytes(10, rig::seed());
  constexpr std::size_t header_bytes = 5;
  for (std::size_t at = 0; at < header_bytes + data.size() + 17; ++at) {
    rig::tls_pair ends;
    REQUIRE(ends.handshake());
    ends.client.encrypt(data, ends.to_server);
    const bytes genuine = ends.to_server;
    ends.to_server.at(at) ^= std::byte{1};
    // An altered length makes the record end in what follows.
    ends.client.encrypt(bytes(300), ends.to_server);
    bytes got(data.size());
    std::span<const std::byte> input(ends.to_server);
    CAPTURE(at);
    const rig::failure altered{errc::peer_lost, "altered on its way"};
    CHECK(rig::outcome::of([&] { ends.server.decrypt(input, got); }) == altered);
    CHECK(got == bytes(data.size()));
    CHECK(rig::outcome::of([&] { decrypt_all(ends.server, genuine); }) == altered);
  }
}

TEST_CASE("a record is valid once, in its own session and direction") {
  const bytes data = rig::random_bytes(100, rig::seed());
  rig::tls_pair ends;
  rig::tls_pair others;
  REQUIRE((ends.handshake() && others.handshake()));
  ends.client.encrypt(data, ends.to_server);
  CHECK(std::ranges::search(ends.to_server, std::span(data).first(8)).empty());
  CHECK(decrypt_all(ends.server, ends.to_server) == data);
  for (tls_session* const wrong : {&ends.server, &ends.client, &others.server}) {
    CHECK_THROWS_AS(decrypt_all(*wrong, ends.to_server), connection_error);
  }
}

TEST_CASE("a key is replaced after its share of records, also amid the other direction's record") {
  rig::tls_pair ends({1, 2}, 3);
  REQUIRE(ends.handshake());
  const bytes data = rig::random_bytes(1000, rig::seed());
  ends.server.encrypt(data, ends.to_client);
  CHECK(decrypt_all(ends.client, std::span(ends.to_client).first(500)).empty());

  for (int record = 0; record < 10; ++record) {
    bytes sent;
    ends.client.encrypt(data, sent);
    const bool has_key_update = sent.size() > data.size() + tls_session::record_overhead;
    CHECK(has_key_update == (record != 0 && record % 3 == 0));
    CHECK(decrypt_all(ends.server, sent) == data);
  }
  bytes got(data.size());
  std::span<const std::byte> rest = std::span(ends.to_client).subspan(500);
  ends.client.decrypt(rest, got);
  CHECK(got == data);
}

}  // namespace tls_session_tests
