#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/socket/asio.hpp>
#include <plenum/detail/socket/interface.hpp>
#include <plenum/detail/socket/socket_address.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/text.hpp>

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plenum::detail {

using native_endpoint = asio::generic::stream_protocol::endpoint;

inline socket_address from_native(const native_endpoint& where) {
  socket_address plain{
      static_cast<std::uint32_t>(lesser(where.size(), sizeof(socket_address::bytes)))};
  std::memcpy(plain.bytes, where.data(), plain.length);
  return plain;
}

inline native_endpoint to_native(const socket_address& where) {
  return {where.bytes, lesser(where.length, sizeof(where.bytes))};
}

inline socket_address from_ip(const asio::ip::address& host, std::uint16_t port) {
  return from_native(asio::ip::tcp::endpoint(host, port));
}

inline asio::ip::tcp::endpoint to_ip(const socket_address& where) {
  asio::ip::tcp::endpoint ip;
  std::memcpy(ip.data(), where.bytes, lesser(where.length, ip.capacity()));
  return ip;
}

/// The address of an abstract Unix socket, which leaves nothing in the file system.
inline socket_address abstract_address(std::uint64_t number) {
  sockaddr_un where{AF_UNIX, {}};
  const std::size_t length =
      concat("plenum-", number).copy(where.sun_path + 1, sizeof(where.sun_path) - 1);
  return from_native({&where, offsetof(sockaddr_un, sun_path) + 1 + length});
}

/// The address of a Unix socket in the file system. The path must fit a `socket_address`.
inline socket_address path_address(const std::string& path) {
  sockaddr_un where{AF_UNIX, {}};
  const std::size_t length = path.copy(where.sun_path, sizeof(where.sun_path) - 1);
  return from_native({&where, offsetof(sockaddr_un, sun_path) + length + 1});
}

inline int family_of(const socket_address& where) { return to_native(where).protocol().family(); }

inline bool is_ip(const socket_address& where) {
  return family_of(where) == AF_INET || family_of(where) == AF_INET6;
}

/// The host of an IP address. A socket that listens for both versions maps IPv4 into IPv6.
inline asio::ip::address unmapped_host(const socket_address& where) {
  asio::ip::address host = to_ip(where).address();
  if (!host.is_v6() || !host.to_v6().is_v4_mapped()) return host;
  return asio::ip::make_address_v4(asio::ip::v4_mapped, host.to_v6());
}

/// Whether traffic from `own` to `peer` may reach a network. Linux sends it over loopback if `peer`
/// is one of the machine's own addresses, and then uses that address as the source too.
inline bool leaves_machine(const socket_address& own, const socket_address& peer) {
  if (!is_ip(peer)) return false;
  const asio::ip::address host = unmapped_host(peer);
  return !host.is_loopback() && !host.is_unspecified() && host != unmapped_host(own);
}

/// Whether `mode` asks that a connection between these addresses be encrypted.
inline bool needs_tls(encryption mode, const socket_address& own, const socket_address& peer) {
  if (mode == encryption::off) return false;
  return mode == encryption::always ? is_ip(peer) : leaves_machine(own, peer);
}

/// `where`, with `host` in place of the wildcard if it listens on all addresses.
inline socket_address with_default_host(const socket_address& where, const std::string& host) {
  if (!is_ip(where) || !to_ip(where).address().is_unspecified()) return where;
  return from_ip(asio::ip::make_address(host), to_ip(where).port());
}

inline std::string name_address(const socket_address& where) {
  if (!is_ip(where)) return "a Unix socket";
  const std::string host = to_ip(where).address().to_string();
  return concat(family_of(where) == AF_INET6 ? concat("[", host, "]") : host, ":",
                to_ip(where).port());
}

/// `host:port` as a user types it. An IPv6 address is written in brackets.
struct host_and_port {
  std::string host;
  std::uint16_t port = 0;

  /// `source` says where the text came from, for the error message.
  static host_and_port parse(std::string_view text, std::string_view source) {
    text = trim(text);
    const std::size_t colon = text.rfind(':');
    std::string_view host = text.substr(0, colon);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (bracketed) host = host.substr(1, host.size() - 2);

    const std::string_view digits = colon == std::string_view::npos ? "" : text.substr(colon + 1);
    std::uint16_t port = 0;
    const char* const end = std::to_address(digits.end());
    const bool has_port =
        std::from_chars(std::to_address(digits.begin()), end, port).ptr == end && port != 0;
    if (!has_port || host.empty() ||
        host.find_first_of(bracketed ? " /" : " /:[]") != std::string_view::npos) {
      throw_invalid_argument(
          source, " is \"", text.substr(0, 300),
          "\"; write host:port or [IPv6 address]:port, with a port from 1 to 65535");
    }
    return {std::string(host), port};
  }

  /// The address, if the host is written as one rather than as a name.
  std::optional<asio::ip::address> literal() const {
    boost::system::error_code failure;
    const asio::ip::address address = asio::ip::make_address(host, failure);
    return failure ? std::nullopt : std::optional(address);
  }

  std::vector<socket_address> resolve() const {
    asio::io_context context;
    boost::system::error_code failure;
    std::vector<socket_address> found;
    errno = 0;
    for (const auto& entry : asio::ip::tcp::resolver(context).resolve(
             host, std::to_string(port), asio::ip::tcp::resolver::numeric_service, failure)) {
      found.push_back(from_native(entry.endpoint()));
    }
    if (found.empty() && errno == EMFILE) throw_no_descriptor(concat("look up \"", host, "\""));
    if (found.empty()) {
      throw error(errc::unreachable,
                  concat("cannot find the host \"", host, "\": ", failure.message()));
    }
    return found;
  }
};

/// The address of the interface called `name`, or of the best one if `name` is empty.
inline asio::ip::address interface_address(std::string_view name) {
  return asio::ip::make_address(interfaces_named(list_interfaces(), name).front().host());
}

}  // namespace plenum::detail
