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

/// A connection for frames on which nothing blocks.
class frame_connection {
 public:
  explicit frame_connection(connection line) : line_(std::move(line)) {}

  pollfd interest() {
    return {line_.descriptor(), static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
  }

  void post(std::string_view bytes) {
    unsent_ += bytes;
    flush();
  }

  /// A failure is left to `next`: the peer's last words may still be there to read.
  void flush() {
    try {
      if (!unsent_.empty()) unsent_.erase(0, line_.send(raw_bytes(unsent_.data(), unsent_.size())));
    } catch (const broken_line& cause) {
      unsent_.clear();
      if (!send_failure_) send_failure_ = cause;
    }
  }

  /// The next frame that has arrived. Throws once there can be no more.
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
      return line_.receive(room);
    } catch (const broken_line&) {
      // The system gives the reason only once.
      if (send_failure_) throw broken_line(*send_failure_);
      throw;
    }
  }

  connection line_;
  std::string unsent_;
  std::string unread_;
  std::optional<broken_line> send_failure_;
};

}  // namespace plenum::detail
