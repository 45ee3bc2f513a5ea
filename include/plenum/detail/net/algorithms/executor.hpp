#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <span>

namespace plenum::detail {

/// The signatures in the header of a single exchange. They are for what only its two ranks must
/// agree on: a message, or a block of a `_v` call.
struct message_signatures {
  signature sent;
  signature expected;
  bool apply = false;      ///< If false, the header has the call's signature instead.
  bool continues = false;  ///< Whether an earlier piece has already carried the header.
};

/// A send and a receive that run concurrently, piece by piece. Either peer may be `nobody`.
struct exchange_job {
  int to = nobody;
  const std::byte* data = nullptr;
  std::size_t send_bytes = 0;

  int from = nobody;
  std::byte* into = nullptr;
  std::size_t receive_bytes = 0;

  /// If not null, the received data is combined with these accumulators before it is stored.
  const std::byte* operand = nullptr;
  bool arrival_precedes = false;
  std::size_t unit = 1;  ///< Pieces are a multiple of this many bytes.
  detail::message_signatures message_signatures = {};

  struct piece {
    std::size_t offset;
    int to;
    std::size_t send_bytes;
    int from;
    std::size_t receive_bytes;
  };

  /// The number of pieces of at most `room` bytes. An empty exchange has one, which acts as a
  /// signal.
  std::size_t pieces(std::size_t room) const {
    if (unit > room) {
      throw error(errc::invalid_usage,
                  concat("elements of ", unit, " bytes are too large for the network's slots of ",
                         room, "; raise options.scratch_bytes"));
    }
    return std::max<std::size_t>(1,
                                 ceil_div(std::max(send_bytes, receive_bytes), room / unit * unit));
  }

  piece piece_at(std::size_t index, std::size_t room) const {
    const std::size_t most = room / unit * unit;
    const std::size_t offset = index * most;
    const auto length = [&](std::size_t bytes) {
      return lesser(most, bytes - lesser(offset, bytes));
    };
    const auto peer = [&](int rank, std::size_t bytes) {
      return index == 0 || offset < bytes ? rank : nobody;
    };
    return {offset, peer(to, send_bytes), length(send_bytes), peer(from, receive_bytes),
            length(receive_bytes)};
  }

  /// The fold that combines a piece, which has arrived at `received`, with `operand`.
  fold_job fold_of(const piece& part, const std::byte* received) const {
    const std::byte* const mine = operand + part.offset;
    return {arrival_precedes ? operands::pair(received, mine) : operands::pair(mine, received),
            holding::accumulators, into + part.offset, holding::accumulators,
            part.receive_bytes / unit};
  }
};

/// The operations from which the algorithms between islands are built. They take effect in order:
/// immediately on the host, and in stream order on a device.
class executor {
 public:
  executor() = default;
  executor(const executor&) = delete;
  executor& operator=(const executor&) = delete;
  virtual ~executor() = default;

  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void fold(const fold_job& job) = 0;

  /// Every rank must call this in every collective, even with no peer, so that all ranks count the
  /// same calls. The first exchange of a collective must not set `message_signatures::apply`.
  virtual void exchange(const exchange_job& job) = 0;

  /// Runs several messages concurrently. Each job either sends or receives, and sets
  /// `message_signatures::apply`. Sends come first, and jobs with the same peer and direction are
  /// adjacent.
  virtual void exchange_all(std::span<const exchange_job> jobs) = 0;

  /// A barrier for the island, after which its ranks see each other's earlier writes.
  virtual void island_barrier() = 0;
};

}  // namespace plenum::detail
