#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>

namespace plenum::detail {

/// What one send and one receive of an `exchange_job` move. Either peer may be `nobody`.
struct exchange_piece {
  std::size_t offset = 0;
  std::size_t send_bytes = 0;
  std::size_t receive_bytes = 0;
  int to = nobody;
  int from = nobody;

  // The lengths of the whole blocks, if the two ends of each must compare them.
  bool compares_lengths = false;
  std::size_t sent_block = 0;
  std::size_t expected_block = 0;
};

/// A send and a receive that run concurrently, piece by piece. Either peer may be `nobody`.
struct exchange_job {
  /// On a device. That is long enough to keep several sockets busy, and short enough that the
  /// copies of the first and the last piece, which nothing hides, cost little.
  static constexpr std::size_t usual_piece_bytes = 2 * mebibyte;

  int to = nobody;
  const std::byte* data = nullptr;
  std::size_t send_bytes = 0;

  int from = nobody;
  std::byte* into = nullptr;
  std::size_t receive_bytes = 0;

  /// If not null, the received data is combined with these accumulators before it is stored.
  const std::byte* operand = nullptr;
  std::size_t unit = 1;  ///< Pieces are a multiple of this many bytes.
  bool arrival_precedes = false;

  /// Set for the blocks of a `_v` call whose lengths only their two ranks know.
  bool compares_lengths = false;

  PLENUM_HOST_DEVICE bool has_peer() const { return to != nobody || from != nobody; }

  /// The number of pieces of at most `room` bytes, which is at least `unit`. An empty exchange has
  /// one, which acts as a signal.
  PLENUM_HOST_DEVICE std::size_t pieces(std::size_t room) const {
    const std::size_t longest = send_bytes < receive_bytes ? receive_bytes : send_bytes;
    return longest == 0 ? 1 : ceil_div(longest, room / unit * unit);
  }

  PLENUM_HOST_DEVICE exchange_piece piece_at(std::size_t index, std::size_t room) const {
    const std::size_t most = room / unit * unit;
    const std::size_t offset = index * most;
    const std::size_t sent = segment{0, send_bytes}.window(offset, most).length;
    const std::size_t received = segment{0, receive_bytes}.window(offset, most).length;
    return {offset,
            sent,
            received,
            index == 0 || sent != 0 ? to : nobody,
            index == 0 || received != 0 ? from : nobody,
            compares_lengths,
            send_bytes,
            receive_bytes};
  }

  PLENUM_HOST_DEVICE const std::byte* source_of(const exchange_piece& part) const {
    return data + lesser(part.offset, send_bytes);
  }
  PLENUM_HOST_DEVICE std::byte* destination_of(const exchange_piece& part) const {
    return into + lesser(part.offset, receive_bytes);
  }

  /// The fold that combines a piece, which has arrived at `received`, with `operand`.
  PLENUM_HOST_DEVICE fold_job fold_of(const exchange_piece& part, const std::byte* received) const {
    const std::byte* const mine = operand + lesser(part.offset, receive_bytes);
    return {arrival_precedes ? operands::pair(received, mine) : operands::pair(mine, received),
            holding::accumulators, destination_of(part), holding::accumulators,
            part.receive_bytes / unit};
  }
};

}  // namespace plenum::detail
