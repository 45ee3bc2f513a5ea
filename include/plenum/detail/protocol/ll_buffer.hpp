#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The only thing that ranks race on: 32 bits of payload under the number of the step that sent
/// them, in one scalar that cannot tear.
using packet = std::uint64_t;

PLENUM_HOST_DEVICE constexpr packet make_packet(std::uint32_t step, std::uint32_t payload) {
  return packet{step} << 32 | payload;
}
PLENUM_HOST_DEVICE constexpr std::uint32_t step_of(packet word) {
  return static_cast<std::uint32_t>(word >> 32);
}
PLENUM_HOST_DEVICE constexpr std::uint32_t payload_of(packet word) {
  return static_cast<std::uint32_t>(word);
}

/// Packets are wiped every so many steps, so that none lives to see its step's number come again.
inline constexpr std::uint32_t wipe_period = 1U << 30;

/// What a rank tells its peers once it has failed and touches them no more. No call's number or
/// plan's digest has all its bits.
inline constexpr packet poisoned = make_packet(0, ~std::uint32_t{0});

/// A rank's inbox holds a slot for each lane, each parity of the step and each sender. A slot has
/// one writer, and begins with its flag: a packet whose payload is the number of the call.
struct ll_shape {
  static constexpr unsigned flag_packets = 16;  ///< The flag has a 128-byte line to itself.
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
  static constexpr std::uint32_t call_mask = 0x7fffffffU;

  int rank = 0;
  int ranks = 0;
  std::uint32_t call = 0;  ///< The number under which the ranks agreed on this call.
  ll_shape shape;
  packet* const* ll_buffers = nullptr;
};

}  // namespace plenum::detail
