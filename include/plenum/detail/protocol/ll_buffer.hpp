#pragma once

#include <plenum/core/config.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// 32 bits of payload and a 32-bit flag, in one scalar so that the two arrive together. Packets are
/// the only memory that ranks access concurrently. A collective's flag is the number of its step.
using packet = std::uint64_t;

PLENUM_HOST_DEVICE constexpr packet make_packet(std::uint32_t flag, std::uint32_t payload) {
  return packet{flag} << 32 | payload;
}
PLENUM_HOST_DEVICE constexpr std::uint32_t flag_of(packet word) {
  return static_cast<std::uint32_t>(word >> 32);
}
PLENUM_HOST_DEVICE constexpr std::uint32_t payload_of(packet word) {
  return static_cast<std::uint32_t>(word);
}

/// Packets are overwritten after this many steps, so that none survives until its flag is reused.
inline constexpr std::uint32_t wipe_period = 1U << 30;

/// The packet that a rank sends once it has failed and no longer touches its peers' memory. No
/// digest of a call or a plan has all 32 bits set.
inline constexpr packet poisoned = make_packet(0, ~std::uint32_t{0});

/// The layout of a rank's LL buffer, where it receives packets. There is a slot for each stripe,
/// step parity and sender, so a slot has one writer. A slot begins with a flag packet, whose
/// payload is the digest of the call, and continues with data packets.
struct ll_shape {
  static constexpr unsigned flag_packets = 16;  ///< The flag has a cache line to itself.
  static constexpr unsigned least_data_packets = 16;

  unsigned stripes = 0;
  unsigned data_packets = 0;

  /// The shape with the largest slots, up to `most_data_packets`, that `budget` bytes allow.
  static constexpr ll_shape fitting(std::size_t budget, unsigned stripes, int ranks,
                                    unsigned most_data_packets) {
    const std::size_t slots = 2 * std::size_t{stripes} * static_cast<std::size_t>(ranks);
    const std::size_t affordable = budget / sizeof(packet) / slots / flag_packets * flag_packets;
    return {stripes, static_cast<unsigned>(std::clamp<std::size_t>(affordable, least_data_packets,
                                                                   most_data_packets))};
  }

  PLENUM_HOST_DEVICE constexpr unsigned slot_packets() const { return flag_packets + data_packets; }

  constexpr std::size_t bytes(int ranks) const {
    return 2 * std::size_t{stripes} * static_cast<std::size_t>(ranks) * slot_packets() *
           sizeof(packet);
  }
};

/// One rank's view of its island during one call.
struct island_view {
  int rank = 0;
  int ranks = 0;
  std::uint32_t digest = 0;  ///< The `signature::digest` of the call.
  ll_shape shape;
  packet* const* ll_buffers = nullptr;
};

}  // namespace plenum::detail
