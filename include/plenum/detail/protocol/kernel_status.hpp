#pragma once

#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>

#include <cstdint>
#include <string_view>

namespace plenum::detail {

/// A call as the flight record shows it.
struct call_entry {
  enum class role : std::uint16_t { collective, sender, receiver };

  signature call;
  std::uint64_t number = 0;  ///< A collective's number in its space, or a message's peer.
  std::int32_t line = 0;
  role part = role::collective;
  std::uint8_t on_device = 0;
  std::uint8_t is_replay = 0;
};

/// The name of a source file, without folders, and cut to fit.
using file_name = char[32];

inline void copy_file_name(file_name& to, std::string_view path) {
  to[path.substr(path.rfind('/') + 1).copy(to, sizeof(to) - 1)] = '\0';
}

/// What a kernel knows of its call. It holds no pointer, so any process can read it.
struct call_note {
  call_entry entry;
  file_name file = {};
  /// How many calls the rank's `flight_recorder` had seen, which places this one among them.
  std::uint64_t stamp = 0;
};

/// What a rank's kernels show to the host, in pinned memory. The host may be hundreds of calls
/// ahead of them, and does not see a graph's replays at all, so only this says where the rank is.
struct alignas(128) kernel_status {
  static constexpr unsigned most_notes = 8;
  static constexpr unsigned note_packets = sizeof(call_note) / sizeof(std::uint32_t);

  /// A ring of the calls that have started. Each is a `call_note` in packets, whose flag counts the
  /// rank's notes from 1.
  packet notes[most_notes][32];

  /// 1 + the island rank for which a kernel has been waiting, or 0. A failure leaves it set.
  packet awaited;

  // See `timeout_hold`.
  packet is_overdue;     ///< A kernel keeps setting it once it has waited for the timeout.
  packet holds_timeout;  ///< While the host sets it, such a kernel goes on waiting.

  /// The last collective that the rank's stream has reached, where streams wait in place of
  /// kernels.
  call_note arrival;

  // These are valid once the rank's abort flag says so.
  call_entry failed;  ///< The message that has failed, or the block that was expected.
  signature sent;     ///< What the peer has sent instead.
  misuse_values misused;
};

}  // namespace plenum::detail
