#pragma once

#include <plenum/detail/socket/tls_session.hpp>

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace rig {

inline std::vector<std::byte> random_bytes(std::size_t count, unsigned seed) {
  std::mt19937 source(seed);
  std::vector<std::byte> drawn(count);
  for (std::byte& next : drawn) next = static_cast<std::byte>(source());
  return drawn;
}

/// Both ends of a TLS session, with the records that are on their way to each.
struct tls_pair {
  using session = plenum::detail::tls_session;

  explicit tls_pair(const plenum::detail::secret& server_key = {1, 2},
                    std::uint64_t records_per_key = session::safe_records_per_key)
      : client(plenum::detail::tls_role::client, {1, 2}, records_per_key),
        server(plenum::detail::tls_role::server, server_key, records_per_key) {}

  /// Returns whether both ends have completed it.
  bool handshake() {
    const auto step = [](session& end, std::vector<std::byte>& in, std::vector<std::byte>& out) {
      std::span<const std::byte> input(in);
      const bool is_done = end.handshake(input, out);
      in.clear();
      return is_done;
    };
    bool is_done = false;
    for (int flight = 0; flight < 2; ++flight) {
      is_done = step(client, to_client, to_server);
      is_done = step(server, to_server, to_client) && is_done;
    }
    return is_done;
  }

  session client;
  session server;
  std::vector<std::byte> to_client;
  std::vector<std::byte> to_server;
};

}  // namespace rig
