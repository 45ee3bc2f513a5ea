#pragma once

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

// What ranks say to the root of a rendezvous, and later to each other about their health. After the
// handshake a rank introduces itself to the root. From then on both sides send frames.

namespace plenum::detail {

/// How long one side waits for what the other is known to be sending.
inline constexpr std::chrono::seconds grace{2};

struct introduction {
  static constexpr std::uint64_t this_version = 2;

  std::uint64_t version = this_version;
  std::uint64_t process = 0;
  double timeout_seconds = 0;
};

struct frame {
  enum class kind : std::uint32_t {
    round,  ///< A rank's part of an all-gather, or the parts of all.
    last_round,
    failure,

    auth_response,  ///< Opens a link of the mesh.
    beat,
    departure,  ///< A rank has left, perhaps the sender.
    death,
    diagnosis_request,
    diagnosis_reply,
    shrink_decision,
  };

  /// Of any but the answer to a round.
  static constexpr std::size_t most_bytes = 12 * kibibyte;
  static_assert(sizeof(serialized_error) <= most_bytes);

  kind type = kind::round;
  std::string data;

  /// Zero bytes at the end do not travel.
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
    const header ahead{type, static_cast<std::uint32_t>(data.size())};
    return std::string(reinterpret_cast<const char*>(&ahead), sizeof(ahead)) + data;
  }

  /// Takes a frame off the front of `arrived`, if all of it is there.
  static std::optional<frame> decode(std::string_view& arrived) {
    if (arrived.size() < sizeof(header)) return std::nullopt;
    const header ahead = load_as<header>(arrived.data()).within(most_bytes);
    if (arrived.size() < sizeof(header) + ahead.bytes) return std::nullopt;
    frame next{ahead.type, std::string(arrived.substr(sizeof(header), ahead.bytes))};
    arrived.remove_prefix(sizeof(header) + ahead.bytes);
    return next;
  }

  /// False if `limit` passes first.
  bool send(connection& line, deadline limit) const {
    const std::string whole = encode();
    return line.send_all(whole.data(), whole.size(), limit);
  }

  /// For news, which whoever is gone need not be told.
  void offer(connection& line, deadline limit) const noexcept {
    try {
      send(line, limit);
    } catch (const error&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  /// Nothing if `limit` passes first.
  static std::optional<frame> receive(connection& line, std::size_t round_bytes, deadline limit) {
    header ahead{};
    if (!line.receive_all(&ahead, sizeof(ahead), limit)) return std::nullopt;
    const std::size_t allowed = ahead.type == kind::failure ? most_bytes : round_bytes;
    frame next{ahead.type, std::string(ahead.within(allowed).bytes, '\0')};
    if (!line.receive_all(next.data.data(), next.data.size(), limit)) return std::nullopt;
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
