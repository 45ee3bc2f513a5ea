#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/exchange_job.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// What a rank brings to a barrier of its island.
struct barrier_entry {
  std::uint64_t value = 0;  ///< The barrier finds the greatest.

  /// If set, the values are the handles of the ranks' inputs, or 0. The proxy then fills
  /// `proxy_view::offered_inputs`.
  bool offers_input = false;
};

/// What a collective's kernel asks of its proxy thread.
struct proxy_request {
  signature call;
  bool opens_call = false;
  bool ends_exchange = false;  ///< If so, the next piece is in slot 0.
  exchange_piece piece;        ///< For an exchange.
  barrier_entry barrier = {};
};

/// The requests of a rank's collectives, in pinned memory. No word counts the requests, so a graph
/// can replay them, and a stream can wait for one.
struct proxy_queue {
  /// The kernel fills one slot while the proxy works on the other.
  static constexpr std::size_t slots = 2;

  enum outcome : packet { pending, succeeded, failed };

  // NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding)
  struct alignas(2 * cache_line) slot {
    packet doorbell;  ///< The kernel sets it, and the proxy clears it.
    proxy_request request;
    alignas(2 * cache_line) packet done;  ///< An `outcome`. The kernel clears it.
    std::uint64_t greatest;               ///< A barrier's answer.
  };

  slot pieces[slots];
  slot barrier;  ///< Apart, so that the island can meet while a piece is on the network.

  /// The input of a call in which the rank only sends. The kernel ends without waiting, and the
  /// proxy finishes that call before it begins the next.
  slot deposit;

  /// Set from a call's first request to its last, which keeps the proxy awake.
  alignas(2 * cache_line) packet is_in_call;
};

/// A `proxy_queue`, and the buffers of its slots.
struct proxy_view {
  proxy_queue* queue = nullptr;
  std::byte* sent = nullptr;
  std::byte* received = nullptr;
  std::size_t slot_bytes = 0;
  std::byte* deposited = nullptr;
  std::uintptr_t* offered_inputs = nullptr;  ///< See `offered_data`.

  PLENUM_HOST_DEVICE std::byte* outbound(std::size_t slot) const {
    return sent + slot * slot_bytes;
  }
  PLENUM_HOST_DEVICE std::byte* inbound(std::size_t slot) const {
    return received + slot * slot_bytes;
  }

  PLENUM_HOST_DEVICE std::size_t piece_bytes(const exchange_job& job) const {
    const std::size_t usual = lesser(slot_bytes, exchange_job::usual_piece_bytes);
    return usual < job.unit ? job.unit : usual;
  }
};

}  // namespace plenum::detail
