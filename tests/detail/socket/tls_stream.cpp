#include "support/catch.hpp"
#include "support/tls.hpp"

#include <plenum/detail/socket/tls_stream.hpp>

#include <algorithm>
#include <cstddef>
#include <random>
#include <span>
#include <vector>

namespace tls_stream_tests {

using namespace plenum::detail;
using bytes = std::vector<std::byte>;

namespace {

/// One end of a connection in memory. Each call moves a random number of bytes, and often none.
struct pipe_end {
  std::size_t send(std::span<const std::byte> data) {
    data = data.first(portion(data.size()));
    out.insert(out.end(), data.begin(), data.end());
    return data.size();
  }

  std::size_t receive(std::span<std::byte> data) {
    if (is_reset && read == in.size()) throw connection_error("reset");
    const std::size_t count = portion(std::min(data.size(), in.size() - read));
    std::copy_n(in.data() + read, count, data.data());
    read += count;
    return count;
  }

  std::size_t portion(std::size_t most) {
    return std::min<std::size_t>(most, random() % (std::size_t{1} << random() % 19));
  }

  bytes& in;
  bytes& out;
  std::mt19937& random;
  std::size_t read = 0;
  bool is_reset = false;
};

}  // namespace

TEST_CASE("what counts as sent arrives without a further send, and before a reset is reported") {
  std::mt19937 random(rig::seed());
  for (int trial = 0; trial < 10; ++trial) {
    CAPTURE(rig::seed(), trial);
    bytes forth;
    bytes back;
    pipe_end near{back, forth, random};
    pipe_end far{forth, back, random};
    tls_stream client(tls_role::client, {1, 2});
    tls_stream server(tls_role::server, {1, 2});
    // The client goes on at once, so the server's handshake may read data too.
    while (!client.handshake(near)) server.handshake(far);

    const bytes data = rig::random_bytes(1 + random() % 300'000, static_cast<unsigned>(random()));
    for (std::span<const std::byte> rest(data); !rest.empty();) {
      rest = rest.subspan(client.send(near, rest.first(1 + near.portion(rest.size() - 1))));
    }
    far.is_reset = true;
    while (!server.handshake(far)) {
    }

    bytes got(data.size());
    for (std::span<std::byte> rest(got); !rest.empty();) {
      const std::size_t count = server.receive(far, rest.first(1 + far.portion(rest.size() - 1)));
      rest = rest.subspan(count);
      if (count == 0) REQUIRE(!server.has_input());
      if (far.read == forth.size()) REQUIRE(server.has_input() == !rest.empty());
    }
    CHECK((got == data));
    CHECK_THROWS_AS(server.receive(far, got), connection_error);
  }
}

}  // namespace tls_stream_tests
