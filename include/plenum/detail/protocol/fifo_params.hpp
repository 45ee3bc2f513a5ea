#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/fifo_shape.hpp>
#include <plenum/detail/protocol/kernel_status.hpp>
#include <plenum/detail/protocol/ll.hpp>

#include <cstddef>
#include <cstdint>

// What the host passes to the teams that run the FIFO protocol.

namespace plenum::detail {

/// A send or a receive.
struct fifo_message {
  call_entry entry;
  std::byte* buffer = nullptr;
  /// In an announced send, the buffer as the receiver has mapped it, or null.
  const std::byte* mapped = nullptr;
  std::size_t chunks = 0;  ///< As `fifo_shape::chunks` gives them.
  std::uint32_t digest = 0;
  fifo_method method = fifo_method::packets;

  PLENUM_HOST_DEVICE std::size_t bytes() const {
    return entry.call.count * entry.call.element_bytes;
  }
};

/// One rank's end of a FIFO.
struct fifo_end {
  /// The words of `state`, which is private to the rank and starts zeroed. It is in device memory,
  /// because a captured graph would freeze a position that the host passed.
  enum word : unsigned {
    position,        ///< The laps and the slot at which the next kernel starts.
    failed,          ///< Not 0 once a message has failed, which ends all later ones at once.
    finished_teams,  ///< Counts the teams of the running kernel that are done.
    readers,         ///< From here on, for each slot, the teams that are done with an announcement.
  };

  packet* packets = nullptr;  ///< The headers and LL packets of all slots.
  std::byte* bytes = nullptr;
  packet* credits = nullptr;
  packet* state = nullptr;
  int peer = nobody;
  bool sends = false;

  /// If a proxy thread is the other end: where this one shows it the laps and the slot at which its
  /// current message ends. The proxy can then tell whether a kernel waits.
  packet* demand = nullptr;
};

}  // namespace plenum::detail
