#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/asio.hpp>
#include <plenum/detail/socket/fork_guard.hpp>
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
  const std::chrono::duration<double, std::milli> left = limit - std::chrono::steady_clock::now();
  poll(sockets.data(), sockets.size(), static_cast<int>(std::clamp(left.count() + 1, 0.0, 1000.0)));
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

/// The `peer_lost` error that a broken connection throws.
class connection_error : public error {
 public:
  enum class kind { other, refusal, reset };

  explicit connection_error(const std::string& reason, kind what = kind::other)
      : error(errc::peer_lost, reason), kind_(what) {}

  explicit connection_error(const boost::system::error_code& result)
      : connection_error(
            result == asio::error::eof ? "the connection was closed" : result.message(),
            kind_of(result)) {}

  /// Whether the cause is that no process of this user listens at the address.
  bool is_refusal() const noexcept { return kind_ == kind::refusal; }

  /// Whether the connection was torn down, which says nothing about the peer's process.
  bool is_reset() const noexcept { return kind_ == kind::reset; }

 private:
  static kind kind_of(const boost::system::error_code& result) {
    if (result == asio::error::connection_refused) return kind::refusal;
    const bool is_reset = result == asio::error::connection_reset ||
                          result == asio::error::connection_aborted ||
                          result == asio::error::broken_pipe;
    return is_reset ? kind::reset : kind::other;
  }

  kind kind_;
};

/// A non-blocking stream socket. Once it is broken or closed, its calls throw `connection_error`.
class connection {
 public:
  /// Takes ownership of `descriptor`.
  connection(socket_context& context, int family, int descriptor)
      : socket_(context, {family, 0}, descriptor), guard_(descriptor) {
    socket_.non_blocking(true);
    if (family != AF_UNIX) socket_.set_option(asio::ip::tcp::no_delay(true));
  }

  /// Starts to connect. `send` returns 0 until the connection is established.
  static connection dial(socket_context& context, const socket_address& peer) {
    const int descriptor = socket(family_of(peer), SOCK_STREAM | socket_flags, 0);
    if (descriptor < 0 && errno == EAFNOSUPPORT) {
      throw connection_error("this host lacks that protocol");
    }
    if (descriptor < 0) throw_no_descriptor("open a socket");
    connection conn(context, family_of(peer), descriptor);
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
    return is_ip(local_address()) ||
           (getsockopt(descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
            peer.uid == geteuid());
  }

  /// Both return the number of bytes that they moved without blocking.
  std::size_t send(std::span<const std::byte> data) {
    boost::system::error_code result;
    const std::size_t moved = socket_.write_some(asio::buffer(data.data(), data.size()), result);
    return unless_broken(moved, result);
  }
  std::size_t receive(std::span<std::byte> data) {
    boost::system::error_code result;
    const std::size_t moved = socket_.read_some(asio::buffer(data.data(), data.size()), result);
    return unless_broken(moved, result);
  }

  bool has_unread_data() {
    boost::system::error_code ignored;
    return socket_.available(ignored) != 0;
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
  static std::size_t unless_broken(std::size_t moved, const boost::system::error_code& result) {
    if (!result || result == asio::error::would_block || result == asio::error::interrupted) {
      return moved;
    }
    throw connection_error(result);
  }

  asio::generic::stream_protocol::socket socket_;
  fork_guard guard_;
};

}  // namespace plenum::detail
