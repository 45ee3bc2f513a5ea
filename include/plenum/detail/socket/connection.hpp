#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/asio.hpp>
#include <plenum/detail/socket/auth.hpp>
#include <plenum/detail/socket/connection_error.hpp>
#include <plenum/detail/socket/fork_guard.hpp>
#include <plenum/detail/socket/tls_stream.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/per_process.hpp>

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>

// Sockets are opened and accepted by hand, because Asio would let child processes inherit them.

namespace plenum::detail {

/// Sleeps until a socket is ready, `limit` passes or a signal arrives.
inline void await_sockets(std::span<pollfd> sockets, deadline limit) {
  const std::chrono::duration<double, std::nano> left = limit - std::chrono::steady_clock::now();
  const timespec at_most{0, static_cast<long>(std::clamp(left.count(), 0.0, 999'999'999.0))};
  ppoll(sockets.data(), sockets.size(), &at_most, nullptr);
}

/// How long an address must refuse connections before that is believed. A firewall that is being
/// reloaded may refuse them for a moment.
inline constexpr std::chrono::milliseconds redial_period{500};

inline constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

/// The `io_context` of a set of sockets. Asio opens descriptors of its own along with the first
/// socket. This makes it do so at once, so that running out of them throws a plenum `error`.
class socket_context : public asio::io_context {
 public:
  /// The context of all sockets that their threads poll themselves. Nothing runs it.
  static std::shared_ptr<socket_context> for_polling() {
    return shared_in_process<socket_context>();
  }

  socket_context() {
    try {
      const asio::generic::stream_protocol::socket first(*this);
    } catch (const boost::system::system_error& failure) {
      errno = failure.code().value();
      throw_no_descriptor("watch sockets");
    }
  }
};

/// A non-blocking stream socket, with or without TLS. Once it is broken or closed, its calls throw
/// `connection_error`. One thread may send while another receives.
class connection {
 public:
  /// Takes ownership of `descriptor`, which leads to `peer`.
  connection(socket_context& context, const socket_address& peer, int descriptor)
      : socket_(context, {family_of(peer), 0}, descriptor), guard_(descriptor), peer_(peer) {
    socket_.non_blocking(true);
    if (is_ip(peer)) socket_.set_option(asio::ip::tcp::no_delay(true));
  }

  /// Starts to connect. `send` returns 0 until the connection is established.
  static connection dial(socket_context& context, const socket_address& peer) {
    const int descriptor = socket(family_of(peer), SOCK_STREAM | socket_flags, 0);
    if (descriptor < 0 && errno == EAFNOSUPPORT) {
      throw connection_error("this host lacks that protocol");
    }
    if (descriptor < 0) throw_no_descriptor("open a socket");
    connection conn(context, peer, descriptor);
    const native_endpoint where = to_native(peer);
    if (connect(descriptor, where.data(), static_cast<socklen_t>(where.size())) != 0 &&
        errno != EINPROGRESS) {
      throw connection_error(boost::system::error_code(errno, boost::system::system_category()));
    }
    if (!conn.is_with_my_user()) {
      throw connection_error("another user's process listens there",
                             connection_error::kind::refusal);
    }
    return conn;
  }

  int descriptor() { return socket_.native_handle(); }
  socket_address local_address() const { return from_native(socket_.local_endpoint()); }

  /// Checks the peer's user id, because abstract Unix sockets have no file permissions. Always true
  /// for TCP, where the user is unknown.
  bool is_with_my_user() {
    ucred peer{};
    socklen_t size = sizeof(peer);
    return is_ip(peer_) || (getsockopt(descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
                            peer.uid == geteuid());
  }

  /// Whether `mode` asks that this connection be encrypted.
  bool needs_tls(encryption mode) const { return detail::needs_tls(mode, local_address(), peer_); }

  bool is_encrypted() const noexcept { return tls_ != nullptr; }

  /// Begins a client's handshake with a `listener`: the hello, and then TLS if `mode` asks for it.
  void begin_handshake(const auth_hello& hello, const secret& key, encryption mode) {
    if (needs_tls(mode)) tls_ = std::make_unique<tls_stream>(tls_role::client, hello.tls_key(key));
    hello_ = is_encrypted() ? hello.with_tls(key) : hello;
    hello_left_ = sizeof(hello_);
  }

  /// Begins the listener's handshake with a client whose `hello` has announced TLS.
  void accept_tls(const auth_hello& hello, const secret& key) {
    tls_ = std::make_unique<tls_stream>(tls_role::server, hello.tls_key(key));
  }

  /// Goes on with the handshake, if one has begun. Send and receive only once this has returned
  /// true.
  bool handshake() {
    plain_socket next{socket_};
    if (!has_sent_hello()) hello_left_ -= next.send(raw_bytes(&hello_).last(hello_left_));
    return has_sent_hello() && (!is_encrypted() || tls_->handshake(next));
  }

  bool has_sent_hello() const noexcept { return hello_left_ == 0; }

  /// What to poll for after `handshake` has returned false.
  short handshake_event() const noexcept {
    return has_sent_hello() && is_encrypted() && !tls_->has_output() ? POLLIN : POLLOUT;
  }

  /// Both return the number of bytes that they moved without blocking. What `send` has not moved
  /// must be offered again before any other data.
  std::size_t send(std::span<const std::byte> data) {
    plain_socket next{socket_};
    return is_encrypted() ? tls_->send(next, data) : next.send(data);
  }
  std::size_t receive(std::span<std::byte> data) {
    plain_socket next{socket_};
    return is_encrypted() ? tls_->receive(next, data) : next.receive(data);
  }

  /// Whether TLS holds input, which polling the socket does not show. It holds none after `receive`
  /// has returned 0.
  bool has_buffered_input() const noexcept { return is_encrypted() && tls_->has_input(); }

  bool has_unread_data() {
    boost::system::error_code ignored;
    return has_buffered_input() || socket_.available(ignored) != 0;
  }

  /// Hands the socket to another context.
  void move_to(socket_context& context) {
    socket_ = socket_type(context, {family_of(peer_), 0}, socket_.release());
    socket_.non_blocking(true);
  }

  /// Calls `handler` on the context's thread soon.
  template <class Handler>
  void post(Handler handler) {
    asio::post(socket_.get_executor(), std::move(handler));
  }

  /// Calls `handler` on the context's thread once the socket is ready.
  template <class Handler>
  void async_wait(asio::socket_base::wait_type event, Handler handler) {
    socket_.async_wait(event, std::move(handler));
  }

  /// Both return false if `limit` passes first.
  bool send_all(const void* data, std::size_t size, deadline limit) {
    std::span rest(static_cast<const std::byte*>(data), size);
    return repeat(POLLOUT, limit, [&] { return (rest = rest.subspan(send(rest))).empty(); });
  }
  bool receive_all(void* data, std::size_t size, deadline limit) {
    std::span rest(static_cast<std::byte*>(data), size);
    return repeat(POLLIN, limit, [&] { return (rest = rest.subspan(receive(rest))).empty(); });
  }

  /// Calls `finished()` whenever the socket may be ready for `event`, until it returns true.
  /// Returns false if `limit` passes first.
  template <class Finished>
  bool repeat(short event, deadline limit, const Finished& finished) {
    while (!finished()) {
      if (has_passed(limit)) return false;
      pollfd interest{descriptor(), event, 0};
      await_sockets({&interest, 1}, limit);
    }
    return true;
  }

 private:
  using socket_type = asio::generic::stream_protocol::socket;

  /// The bytes as they cross the network.
  struct plain_socket {
    socket_type& socket;

    std::size_t send(std::span<const std::byte> data) {
      boost::system::error_code result;
      const std::size_t moved = socket.write_some(asio::buffer(data.data(), data.size()), result);
      return unless_broken(moved, result);
    }
    std::size_t receive(std::span<std::byte> data) {
      boost::system::error_code result;
      const std::size_t moved = socket.read_some(asio::buffer(data.data(), data.size()), result);
      return unless_broken(moved, result);
    }
  };

  static std::size_t unless_broken(std::size_t moved, const boost::system::error_code& result) {
    if (!result || result == asio::error::would_block || result == asio::error::interrupted) {
      return moved;
    }
    throw connection_error(result);
  }

  socket_type socket_;
  fork_guard guard_;
  socket_address peer_;
  auth_hello hello_;
  std::size_t hello_left_ = 0;
  std::unique_ptr<tls_stream> tls_;
};

}  // namespace plenum::detail
