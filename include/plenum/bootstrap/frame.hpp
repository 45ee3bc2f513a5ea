#pragma once

#include <plenum/bootstrap/connection.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/verdict.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What ranks and the root of a rendezvous say to each other. A rank sends a greeting whose number
// is the job's size, and an introduction. From then on both sides send frames.

namespace plenum::detail {

/// How long one side waits for what the other is known to be sending.
inline constexpr std::chrono::seconds grace{2};

struct introduction {
  static constexpr std::uint64_t this_version = 1;

  std::uint64_t version = this_version;
  std::uint64_t process = 0;
  double timeout_seconds = 0;
};

struct frame {
  enum class kind : std::uint32_t {
    round,       ///< A rank's part of an all-gather, or the parts of all.
    last_round,  ///< Its answer lists the ranks in the root's process.
    failure,
    departure,
  };

  kind type = kind::round;
  std::string data;

  template <class T>
  static frame of(kind type, const T& value) {
    return {type, {reinterpret_cast<const char*>(&value), sizeof(T)}};
  }

  static frame of(const error& cause) {
    verdict plain{};
    plain.write(cause);
    return of(kind::failure, plain);
  }

  template <class T>
  T as() const {
    T value{};
    data.copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

  error failure() const { return as<verdict>().read(); }

  /// False if `limit` passes first.
  bool send(connection& line, deadline limit) const {
    const std::string whole =
        of(type, header{type, static_cast<std::uint32_t>(data.size())}).data + data;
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
  static std::optional<frame> receive(connection& line, std::size_t most_bytes, deadline limit) {
    header ahead{};
    if (!line.receive_all(&ahead, sizeof(ahead), limit)) return std::nullopt;
    if (ahead.bytes > std::max(most_bytes, sizeof(verdict))) {
      throw error(errc::peer_lost, "it sent more than the protocol allows");
    }
    frame next{ahead.type, std::string(ahead.bytes, '\0')};
    if (!line.receive_all(next.data.data(), next.data.size(), limit)) return std::nullopt;
    return next;
  }

 private:
  struct header {
    kind type;
    std::uint32_t bytes;
  };
};

}  // namespace plenum::detail
