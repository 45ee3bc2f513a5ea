#pragma once

#include <plenum/bootstrap/address.hpp>
#include <plenum/bootstrap/asio.hpp>
#include <plenum/bootstrap/connection.hpp>
#include <plenum/bootstrap/identity.hpp>
#include <plenum/core/error.hpp>

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// What every connection sends first.
struct greeting {
  secret key{};
  std::int32_t rank = 0;
  std::int32_t number = 0;  ///< Its meaning is the listener's to give.
};

/// A listener that lets in only those who know a secret. Others are dropped without an answer.
class doorman {
 public:
  struct guest {
    connection line;
    greeting said = {};
    std::size_t heard = 0;
  };

  /// An unspecified IPv6 address takes IPv4 as well.
  doorman(socket_context& context, const socket_address& where, const secret& key)
      : context_(context), acceptor_(context), family_(where.family()), key_(key) {
    const int descriptor = socket(family_, SOCK_STREAM | socket_flags, 0);
    if (descriptor < 0) throw_no_descriptor("open a socket");
    acceptor_.assign({family_, 0}, descriptor);
    boost::system::error_code failure;
    if (where.is_ip()) acceptor_.set_option(asio::socket_base::reuse_address(true));
    if (family_ == AF_INET6) acceptor_.set_option(asio::ip::v6_only(false));
    if (acceptor_.bind(where.to_native(), failure) ||
        acceptor_.listen(asio::socket_base::max_listen_connections, failure)) {
      throw error(errc::system,
                  concat("cannot listen on ", where.to_string(), ": ", failure.message(),
                         failure == asio::error::address_in_use ? "; choose another port" : ""));
    }
  }

  /// Listens on every address of this host.
  static socket_address everywhere(std::uint16_t port) {
    const int probe = socket(AF_INET6, SOCK_STREAM | socket_flags, 0);
    if (probe < 0 && errno == EAFNOSUPPORT) return {asio::ip::address_v4::any(), port};
    own_descriptor(probe, "open a socket");
    return {asio::ip::address_v6::any(), port};
  }

  socket_address address() const { return socket_address(acceptor_.local_endpoint()); }

  /// The next connection that has shown the secret, if there is one. It does not block.
  std::optional<guest> admit() {
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      if (std::optional<guest> known = examine(next++)) return known;
    }
    for (std::size_t turn = 0; turn < most_waiting && accept(); ++turn) {
      if (std::optional<guest> known = examine(std::prev(waiting_.end()))) return known;
      if (waiting_.size() > most_waiting) waiting_.pop_front();
    }
    return std::nullopt;
  }

  /// Adds the sockets whose readiness `admit` waits for.
  void watch(std::vector<pollfd>& sockets) {
    sockets.push_back({acceptor_.native_handle(), POLLIN, 0});
    for (guest& next : waiting_) sockets.push_back({next.line.descriptor(), POLLIN, 0});
  }

 private:
  static constexpr std::size_t most_waiting = 128;

  bool accept() {
    const int descriptor = accept4(acceptor_.native_handle(), nullptr, nullptr, socket_flags);
    if (descriptor < 0 && (errno == EMFILE || errno == ENFILE)) {
      throw_no_descriptor("open a socket");
    }
    if (descriptor >= 0) waiting_.push_back({connection(context_, family_, descriptor)});
    return descriptor >= 0;
  }

  std::optional<guest> examine(std::list<guest>::iterator next) {
    std::optional<guest> known;
    try {
      next->heard += next->line.receive(
          std::as_writable_bytes(std::span(&next->said, 1)).subspan(next->heard));
      if (next->heard < sizeof(greeting)) return std::nullopt;
      const secret& shown = next->said.key;
      const bool knows = ((shown[0] ^ key_[0]) | (shown[1] ^ key_[1])) == 0;  // in constant time
      if (knows && next->line.is_with_my_user()) known.emplace(std::move(*next));
    } catch (const error&) {  // NOLINT(bugprone-empty-catch): it hung up, and is dropped.
    }
    waiting_.erase(next);
    return known;
  }

  socket_context& context_;
  asio::basic_socket_acceptor<asio::generic::stream_protocol> acceptor_;
  int family_;
  secret key_;
  std::list<guest> waiting_;
};

}  // namespace plenum::detail
