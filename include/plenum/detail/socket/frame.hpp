#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/serialized_error.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The messages between a rank and the root server, and later on the control network. After the
// handshake, a rank sends the root server a `join_request`. From then on, both sides send frames.

namespace plenum::detail {

/// How long to wait for data that the other side is known to be sending.
inline constexpr std::chrono::seconds reply_timeout{2};

struct join_request {
  static constexpr std::uint32_t this_version = 4;

  std::uint32_t version = this_version;
  encryption mode = encryption::between_machines;
  std::uint64_t process = 0;
  double timeout_seconds = 0;
};

/// A message: a header with its type and length, then the data.
struct frame {
  enum class kind : std::uint32_t {
    round,  ///< One rank's part of an all-gather, or the parts of all ranks.
    last_round,
    failure,
    server_rank,  ///< Names a rank in the root server's process.

    // These concern a link of the control network.
    auth_response,
    ping,
    goodbye,

    // These concern one communicator on it.
    heartbeat,
    departure,  ///< A rank has left in an orderly way. It may be the sender.
    death,      ///< A rank's process has ended without a departure.
    diagnosis_request,
    diagnosis_reply,
    shrink_vote,
    shrink_decision,
  };

  /// The limit for every frame that does not grow with the number of ranks.
  static constexpr std::size_t most_bytes = 12 * kibibyte;
  static_assert(sizeof(serialized_error) <= most_bytes);

  kind type = kind::round;
  std::string data;

  /// A frame with the bytes of `value`. Trailing zero bytes are not sent; `as` restores them.
  template <class T>
  static frame of(kind type, const T& value) {
    const std::string_view bytes(reinterpret_cast<const char*>(&value), sizeof(T));
    return {type, std::string(bytes.substr(0, bytes.find_last_not_of('\0') + 1))};
  }

  static frame of(const error& cause) {
    serialized_error plain{};
    plain.write(cause);
    return of(kind::failure, plain);
  }

  template <class T>
  T as() const {
    char bytes[sizeof(T)] = {};
    data.copy(bytes, sizeof(T));
    return load_as<T>(bytes);
  }

  error failure() const { return as<serialized_error>().read(); }

  std::string encode() const {
    const header head{type, static_cast<std::uint32_t>(data.size())};
    return std::string(reinterpret_cast<const char*>(&head), sizeof(head)) + data;
  }

  /// Removes the first frame from `arrived`, if that frame is complete.
  static std::optional<frame> decode(std::string_view& arrived, std::size_t allowed) {
    if (arrived.size() < sizeof(header)) return std::nullopt;
    const header head = load_as<header>(arrived.data()).within(allowed);
    if (arrived.size() < sizeof(header) + head.bytes) return std::nullopt;
    frame next{head.type, std::string(arrived.substr(sizeof(header), head.bytes))};
    arrived.remove_prefix(sizeof(header) + head.bytes);
    return next;
  }

  /// Returns false if `limit` passes first.
  bool send(connection& conn, deadline limit) const {
    const std::string whole = encode();
    return conn.send_all(whole.data(), whole.size(), limit);
  }

  /// Sends on a best-effort basis: it ignores a timeout or a peer that is gone.
  void try_send(connection& conn, deadline limit) const noexcept {
    try {
      send(conn, limit);
    } catch (const error&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  /// Returns nothing if `limit` passes first.
  static std::optional<frame> receive(connection& conn, std::size_t round_bytes, deadline limit) {
    header head{};
    if (!conn.receive_all(&head, sizeof(head), limit)) return std::nullopt;
    const std::size_t allowed = head.type < kind::failure ? round_bytes : most_bytes;
    frame next{head.type, std::string(head.within(allowed).bytes, '\0')};
    if (!conn.receive_all(next.data.data(), next.data.size(), limit)) return std::nullopt;
    return next;
  }

 private:
  struct header {
    kind type;
    std::uint32_t bytes;

    header within(std::size_t allowed) const {
      if (bytes > allowed) throw error(errc::peer_lost, "it sent more than the protocol allows");
      return *this;
    }
  };
};

}  // namespace plenum::detail
