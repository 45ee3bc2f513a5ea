#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// How a message goes through a FIFO. Both ends derive that from its signature.
enum class fifo_method : std::uint8_t {
  packets,    ///< As LL packets, with no fence.
  buffered,   ///< Copied through the slots.
  announced,  ///< A first slot says whether the receiver reads it in place, or it is `buffered`.
};

/// The FIFO of an ordered pair of ranks is a ring of slots in the receiver's memory. A slot has a
/// header, room for LL packets, and room for plain bytes. The sender's memory has a credit for each
/// slot, by which the receiver says that the slot is free again.
struct fifo_shape {
  /// A header begins with the flag, whose payload is the message's digest. In the first slot of a
  /// message the signature follows, for the error message, and then an announcement's address.
  static constexpr unsigned header_packets = 16;
  static constexpr unsigned signature_at = 1;

  // What a pair may have outstanding: sends that have ended before their receives have begun.
  static constexpr std::size_t outstanding_bytes = mebibyte;
  static constexpr unsigned outstanding_messages = 8;

  unsigned slots = 0;
  unsigned data_packets = 0;
  unsigned slot_bytes = 0;         ///< 0 where every message can be read in place.
  std::size_t packet_limit = 0;    ///< The largest message that goes as packets.
  std::size_t buffered_limit = 0;  ///< The largest message that is not announced.

  /// A FIFO that holds all that may be outstanding, and more if `budget` bytes allow.
  static constexpr fifo_shape buffering(std::size_t budget) {
    fifo_shape made{0, 2048, 32 * kibibyte, 0, outstanding_bytes};
    // Each message may end in a slot that is nearly empty.
    const std::size_t full_slots = outstanding_bytes / made.slot_bytes;
    const std::size_t least = full_slots + outstanding_messages;
    if (budget / made.bytes_per_slot() < least) made.data_packets = 512;
    made.slots =
        static_cast<unsigned>(std::clamp<std::size_t>(budget / made.bytes_per_slot(), least, 128));
    made.packet_limit =
        lesser((made.slots - full_slots) / (outstanding_messages - 1), 8) * made.packet_bytes();
    return made;
  }

  /// A FIFO of about `budget` bytes, for ranks whose hosts wait for each other's calls anyway.
  static constexpr fifo_shape within(std::size_t budget, bool needs_bytes) {
    fifo_shape made{2, 1024, needs_bytes ? unsigned{32 * kibibyte} : 0};
    while (made.data_packets > header_packets && budget / made.bytes_per_slot() < 16) {
      made.data_packets /= 2;
      made.slot_bytes /= 2;
    }
    made.slots =
        static_cast<unsigned>(std::clamp<std::size_t>(budget / made.bytes_per_slot(), 2, 64));
    made.packet_limit = made.slots * made.packet_bytes();
    return made;
  }

  /// A FIFO between a kernel and its proxy thread, in a job of so many ranks. It carries only plain
  /// bytes.
  static constexpr fifo_shape for_proxy(int ranks) {
    return {ranks <= 16 ? 128U : 64U, 0, 32 * kibibyte, 0, SIZE_MAX};
  }

  PLENUM_HOST_DEVICE constexpr unsigned slot_packets() const {
    return header_packets + data_packets;
  }
  /// The data that a slot holds as packets.
  PLENUM_HOST_DEVICE constexpr std::size_t packet_bytes() const {
    return data_packets * sizeof(std::uint32_t);
  }
  constexpr std::size_t bytes_per_slot() const {
    return slot_packets() * sizeof(packet) + slot_bytes;
  }

  constexpr fifo_method method_for(std::size_t bytes, algorithm asked) const {
    if (data_packets == 0) return fifo_method::buffered;
    if (bytes == 0 || asked == algorithm::packets ||
        (asked != algorithm::direct && bytes <= packet_limit)) {
      return fifo_method::packets;
    }
    return bytes <= buffered_limit ? fifo_method::buffered : fifo_method::announced;
  }

  /// The slots that the data of a message fills, if it is not read in place.
  constexpr std::size_t chunks(std::size_t bytes, fifo_method method) const {
    if (bytes == 0) return 1;
    if (method == fifo_method::packets) return ceil_div(bytes, packet_bytes());
    return slot_bytes == 0 ? 0 : ceil_div(bytes, slot_bytes);
  }
};

}  // namespace plenum::detail
