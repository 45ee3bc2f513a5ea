#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/frame.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <poll.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace plenum::detail {

/// Sends and receives frames without ever blocking, by buffering in both directions.
class frame_connection {
 public:
  explicit frame_connection(connection conn) : conn_(std::move(conn)) {}

  pollfd interest() {
    return {conn_.descriptor(), static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
  }

  void post(std::string_view bytes) {
    unsent_ += bytes;
    flush();
  }

  /// Leaves a failure for `next` to report, because the peer's last frames may still be unread.
  void flush() {
    try {
      if (!unsent_.empty()) unsent_.erase(0, conn_.send(raw_bytes(unsent_.data(), unsent_.size())));
    } catch (const connection_error& cause) {
      unsent_.clear();
      if (!send_failure_) send_failure_ = cause;
    }
  }

  /// The next complete frame, if any. Throws once the connection has ended and all frames are read.
  std::optional<frame> next() {
    for (;;) {
      std::string_view rest = unread_;
      if (std::optional<frame> whole = frame::decode(rest)) {
        unread_.erase(0, unread_.size() - rest.size());
        return whole;
      }
      char piece[4096];
      const std::size_t length = receive(raw_bytes(&piece));
      if (length == 0) return std::nullopt;
      unread_.append(piece, length);
    }
  }

 private:
  std::size_t receive(std::span<std::byte> room) {
    try {
      return conn_.receive(room);
    } catch (const connection_error&) {
      // The kernel reports a socket's error only once, and `flush` may have consumed it.
      if (send_failure_) throw connection_error(*send_failure_);
      throw;
    }
  }

  connection conn_;
  std::string unsent_;
  std::string unread_;
  std::optional<connection_error> send_failure_;
};

}  // namespace plenum::detail
