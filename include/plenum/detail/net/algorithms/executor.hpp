#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace plenum::detail {

/// What the two ends of an exchange must agree on, where the call's signature does not say it.
struct message_labels {
  signature sent;
  signature expected;
  bool apply = false;
  bool continues = false;  ///< Whether an earlier piece of the exchange has borne them.
};

/// A send and a receive that run at once, piece by piece. Either may be missing.
struct exchange_job {
  int to = nobody;
  const std::byte* data = nullptr;
  std::size_t send_bytes = 0;

  int from = nobody;
  std::byte* into = nullptr;
  std::size_t receive_bytes = 0;

  /// If not null, what arrives is combined with these accumulators on its way.
  const std::byte* operand = nullptr;
  bool arrival_precedes = false;
  std::size_t unit = 1;  ///< No piece ends within one.
  detail::message_labels message_labels = {};

  struct piece {
    std::size_t offset;
    int to;
    std::size_t send_bytes;
    int from;
    std::size_t receive_bytes;
  };

  /// An exchange of nothing has one piece too, which makes it a signal.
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

  /// Combines a piece that has arrived at `received`.
  fold_job fold_of(const piece& part, const std::byte* received) const {
    const std::byte* const mine = operand + part.offset;
    return {arrival_precedes ? operands::pair(received, mine) : operands::pair(mine, received),
            holding::accumulators, into + part.offset, holding::accumulators,
            part.receive_bytes / unit};
  }
};

/// What a space does for the algorithms that cross a network. Each call takes effect after the one
/// before: a host's at once, a device's in the order of a stream.
class executor {
 public:
  executor() = default;
  executor(const executor&) = delete;
  executor& operator=(const executor&) = delete;
  virtual ~executor() = default;

  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void fold(const fold_job& job) = 0;

  /// Every rank makes one in every collective, if only with nobody, so that all count calls alike.
  /// The first has no labels.
  virtual void exchange(const exchange_job& job) = 0;

  /// Runs exchanges with labels at once, each of which only sends or only receives. Those of one
  /// peer and direction stand together, and those that send come first.
  virtual void exchange_all(std::span<const exchange_job> jobs) = 0;

  /// What any rank of the island did before this, all see after it.
  virtual void meet_island() = 0;
};

}  // namespace plenum::detail
