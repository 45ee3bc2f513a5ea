#pragma once

#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <poll.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

// One TCP connection seldom fills a fast link. So the byte stream to a peer is cut into runs, which
// go round-robin over several connections, the substreams.

namespace plenum::detail {

struct substream_layout {
  static constexpr std::size_t substreams = 4;

  /// Long enough that a system call costs little beside its copy, and short enough that a transfer
  /// of some hundred KiB already keeps several threads busy.
  static constexpr std::size_t run_bytes = 128 * kibibyte;

  static constexpr std::size_t substream_at(std::uint64_t position) {
    return position / run_bytes % substreams;
  }
  static constexpr std::size_t rest_of_run(std::uint64_t position) {
    return run_bytes - position % run_bytes;
  }

  /// How many of the bytes before `position` go through `substream`.
  static constexpr std::uint64_t bytes_before(std::uint64_t position, std::size_t substream) {
    constexpr std::uint64_t cycle = substreams * run_bytes;
    const std::uint64_t start = substream * run_bytes;
    return position / cycle * run_bytes + std::clamp(position % cycle, start, start + run_bytes) -
           start;
  }
};

/// Sends `data` if `Byte` is `const`, and otherwise receives into it.
template <class Byte>
std::size_t move_bytes(connection& conn, std::span<Byte> data) {
  if constexpr (std::is_const_v<Byte>) {
    return conn.send(data);
  } else {
    return conn.receive(data);
  }
}

template <class Byte>
inline constexpr short readiness_for = std::is_const_v<Byte> ? POLLOUT : POLLIN;

}  // namespace plenum::detail
