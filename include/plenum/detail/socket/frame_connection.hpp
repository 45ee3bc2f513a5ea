#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/control_thread.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <poll.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace plenum::detail {

/// Sends and receives frames on the control thread, by buffering in both directions. Its owner
/// closes it by dropping it.
class frame_connection : public std::enable_shared_from_this<frame_connection> {
 public:
  explicit frame_connection(connection conn) : conn_(std::move(conn)) {}

  /// Completes the connection's handshake, and then calls `on_input` whenever `next` may have
  /// something new. Once that throws, drop this object.
  void start(std::function<void()> on_input) {
    on_input_ = std::move(on_input);
    continue_handshake();
  }

  bool is_in_handshake() const noexcept { return is_in_handshake_; }

  void send(std::string_view bytes) {
    const bool is_flushing = !unsent_.empty();
    unsent_ += bytes;
    if (!is_flushing && !is_in_handshake_) flush();
  }

  /// The next complete frame, if any. Throws once the connection has ended and all frames are read.
  std::optional<frame> next(std::size_t most_bytes = frame::most_bytes) {
    do {
      std::string_view rest = unread_;
      if (std::optional<frame> whole = frame::decode(rest, most_bytes)) {
        unread_.erase(0, unread_.size() - rest.size());
        return whole;
      }
    } while (receive());
    return std::nullopt;
  }

  /// The same for a value that is sent without a frame.
  template <class T>
  std::optional<T> next_value() {
    while (unread_.size() < sizeof(T)) {
      if (!receive()) return std::nullopt;
    }
    const T value = load_as<T>(unread_.data());
    unread_.erase(0, sizeof(T));
    return value;
  }

 private:
  void continue_handshake() {
    is_in_handshake_ = true;
    try {
      if (!conn_.handshake()) {
        return conn_.async_wait(
            conn_.handshake_event() == POLLIN ? asio::socket_base::wait_read
                                              : asio::socket_base::wait_write,
            while_alive(weak_from_this(), &frame_connection::continue_handshake));
      }
      is_in_handshake_ = false;
      if (!unsent_.empty()) flush();
    } catch (const connection_error& cause) {
      send_failure_ = cause;
    }
    await_input();
  }

  void await_input() {
    const auto on_ready = while_alive(weak_from_this(), [](frame_connection& self) {
      self.on_input_();
      self.await_input();
    });
    const bool handshake_has_failed = is_in_handshake_;
    if (handshake_has_failed || conn_.has_buffered_input()) return conn_.post(on_ready);
    conn_.async_wait(asio::socket_base::wait_read, on_ready);
  }

  /// Leaves a failure for `next` to report, because the peer's last frames may still be unread.
  void flush() {
    try {
      unsent_.erase(0, conn_.send(raw_bytes(unsent_.data(), unsent_.size())));
    } catch (const connection_error& cause) {
      unsent_.clear();
      if (!send_failure_) send_failure_ = cause;
    }
    if (unsent_.empty()) return;
    conn_.async_wait(asio::socket_base::wait_write,
                     while_alive(weak_from_this(), &frame_connection::flush));
  }

  /// Whether more bytes have arrived.
  bool receive() {
    if (is_in_handshake_ && send_failure_) throw connection_error(*send_failure_);
    char piece[4096];
    try {
      const std::size_t length = conn_.receive(raw_bytes(&piece));
      unread_.append(piece, length);
      return length != 0;
    } catch (const connection_error&) {
      // The kernel reports a socket's error only once, and `flush` may have consumed it.
      if (send_failure_) throw connection_error(*send_failure_);
      throw;
    }
  }

  connection conn_;
  std::function<void()> on_input_;
  bool is_in_handshake_ = false;
  std::string unsent_;
  std::string unread_;
  std::optional<connection_error> send_failure_;
};

}  // namespace plenum::detail
