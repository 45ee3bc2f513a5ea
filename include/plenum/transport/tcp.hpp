#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/socket/socket_address.hpp>
#include <plenum/transport/concepts.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace plenum::detail {
class tcp_sockets;
}  // namespace plenum::detail

namespace plenum::transport {

/// Connects any two ranks over TCP. Each process has one listening socket. The lower rank of a pair
/// connects when a connection is first needed. Connections use TLS 1.3 where
/// `context::encryption` asks for it.
class tcp {
 public:
  /// As shown in `stats`.
  static constexpr std::string_view name = "tcp";

  /// Where a rank listens.
  class address {
    friend tcp;

    detail::socket_address where_;
    std::uint32_t subscription_ = 0;
  };

  /// Always true.
  static bool reaches(const endpoint& /*a*/, const endpoint& /*b*/) noexcept { return true; }

  /// Starts to listen.
  PLENUM_DECL address open(const context& job);

  /// Learns where all ranks listen.
  PLENUM_DECL void meet(std::span<const address> all);

  /// Sends as much as the sockets take without blocking.
  PLENUM_DECL std::size_t send(int peer, std::span<const std::byte> data);

  /// Receives as much as has arrived.
  PLENUM_DECL std::size_t receive(int peer, std::span<std::byte> data);

  /// Sleeps until a `send` or `receive` that returned 0 may make progress, or for `limit`.
  PLENUM_DECL void wait(std::chrono::nanoseconds limit);

 private:
  struct deleter {
    PLENUM_DECL void operator()(detail::tcp_sockets* sockets) const noexcept;
  };

  std::unique_ptr<detail::tcp_sockets, deleter> sockets_;
};

}  // namespace plenum::transport

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/transport/tcp.ipp>
#endif
