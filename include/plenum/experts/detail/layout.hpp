#pragma once

#include <plenum/channel/detail/one_sided.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

// The memory of an `expert_exchange`.
//
// In a dispatch a rank sends each peer a *batch*: a header, and a *record* for each token that the
// peer needs. A *choice* is one of a token's `top_k` ids, and becomes a *row* at its expert.
//
// A rank writes to a peer of its island (a *near* one) itself, into that peer's window. For a *far*
// one it fills its outbox, and the network engine moves that to the peers' inboxes.

namespace plenum::detail {

/// What has become of a choice. A record ends with those of its token.
struct alignas(16) choice_route {
  static constexpr std::uint32_t no_record = ~std::uint32_t{0};

  std::int32_t expert;    ///< -1 if it is dropped.
  std::uint32_t ordinal;  ///< How many earlier choices of this rank's name the same expert.
  std::uint32_t record;   ///< Its token's number in the batch, if no earlier choice has sent that.
  /// Where its result returns to: the row of the window, or of those that come from a far peer.
  std::uint32_t place;
};

/// Begins a batch. The number of rows for each of the receiver's experts follows it.
struct batch_header {
  std::uint32_t records;
  std::uint32_t rows;
};

/// What a rank knows of its last dispatch with one peer.
struct peer_batches {
  batch_header sent;
  std::size_t sent_at;       ///< In the outbox, in bytes.
  std::size_t results_from;  ///< The first row in the inbox that a far peer returns.

  const std::byte* received;
  std::size_t first_record;  ///< Among those received from all ranks.
  std::size_t results_to;    ///< The first row in the outbox that returns to a far peer.
};

/// Where the result of a row goes.
struct row_origin {
  std::byte* to;  ///< Null if it stays here. In a window, it is in the first half.
  bool is_near;
};

struct expert_totals {
  /// How many calls have begun, as the passes before and after a call's collective see it. Each
  /// pass writes only the word that it does not read.
  std::uint32_t calls_before;
  std::uint32_t calls_after;

  std::size_t tokens;   ///< That this rank has sent.
  std::size_t records;  ///< That it has received.
};

/// The sizes that follow from an exchange's options, which are the same on all ranks.
struct expert_shape {
  static constexpr std::size_t alignment = 128;

  /// So many elements of a quantized row share a scale.
  static constexpr std::size_t group = 128;

  std::size_t ranks;
  std::size_t experts;
  std::size_t hidden;
  std::size_t top_k;
  std::size_t max_tokens;
  std::size_t max_rows;
  std::size_t element_bytes;
  std::size_t packed_bytes;  ///< Of an element in a dispatch.

  // The rest is derived, once, to spare the kernels the arithmetic.
  std::size_t local_experts = experts / ranks;
  std::size_t row_scales = packed_bytes == element_bytes ? 0 : ceil_div(hidden, group);
  std::size_t row_bytes = round_up(hidden * element_bytes, alignment);  ///< Of a result.
  std::size_t scales_at = round_up(hidden * packed_bytes, sizeof(float));
  std::size_t routes_at = round_up(scales_at + row_scales * sizeof(float), sizeof(choice_route));
  std::size_t record_bytes = round_up(routes_at + top_k * sizeof(choice_route), alignment);
  std::size_t header_bytes =
      round_up(sizeof(batch_header) + local_experts * sizeof(std::uint32_t), alignment);

  PLENUM_HOST_DEVICE std::size_t batch_bytes(std::size_t records) const {
    return header_bytes + records * record_bytes;
  }
  PLENUM_HOST_DEVICE std::size_t most_choices() const { return max_tokens * top_k; }
};

/// Where one rank has all that. Only `peers` and the windows are not private.
struct expert_view {
  expert_shape shape;
  int rank = 0;
  bool has_far_peers = false;

  /// A window has two halves, which successive calls use in turn. A peer may begin to write for the
  /// next call while this rank still reads the last one's, but it cannot get further ahead.
  const peer_memory* peers = nullptr;
  std::size_t half_bytes = 0;

  expert_totals* totals = nullptr;
  choice_route* routes = nullptr;       ///< For each of this rank's choices.
  std::uint32_t* rows_sent = nullptr;   ///< For each expert.
  peer_batches* batches = nullptr;      ///< For each rank.
  std::uint32_t* first_rows = nullptr;  ///< For each local expert and then each rank, and the end.
  row_origin* origins = nullptr;        ///< For each row.

  // What a dispatch gives its caller. They lie in this order, with nothing else between them.
  std::byte* rows = nullptr;
  float* scales = nullptr;
  std::int32_t* counts = nullptr;
  std::int32_t* starts = nullptr;

  /// The bytes for, or from, each rank. They are 0 for near ones.
  struct lengths {
    std::size_t* sent = nullptr;
    std::size_t* received = nullptr;
  };
  lengths of_dispatch = {};
  lengths of_combine = {};
  std::byte* outbox = nullptr;
  std::byte* inbox = nullptr;
  std::size_t outbox_bytes = 0;
  std::size_t inbox_bytes = 0;

  std::span<std::byte> dispatched() const {
    return {rows, reinterpret_cast<std::byte*>(starts + shape.local_experts + 1)};
  }

  PLENUM_HOST_DEVICE bool is_near(std::size_t peer) const { return peers[peer].words != nullptr; }
  PLENUM_HOST_DEVICE std::size_t me() const { return static_cast<std::size_t>(rank); }
  PLENUM_HOST_DEVICE std::size_t owner_of(std::int32_t expert) const {
    return static_cast<std::uint32_t>(expert) / static_cast<std::uint32_t>(shape.local_experts);
  }

  PLENUM_HOST_DEVICE std::byte* window(std::size_t owner, std::uint32_t call) const {
    return peers[owner].data + call % 2 * half_bytes;
  }

  /// Where the window of `owner` has the batch from another near rank.
  PLENUM_HOST_DEVICE std::byte* batch_in_window(std::size_t owner, std::size_t sender,
                                                std::uint32_t call) const {
    const auto island_rank = static_cast<std::size_t>(peers[sender].name);
    return window(owner, call) + island_rank * shape.batch_bytes(shape.max_tokens);
  }

  /// Null too if a failed dispatch has left no valid `place`.
  PLENUM_HOST_DEVICE row_origin origin_of(const choice_route& choice, std::size_t sender) const {
    if (sender == me() || choice.place >= shape.most_choices()) return {};
    if (is_near(sender)) return {window(sender, 0) + choice.place * shape.row_bytes, true};
    const std::size_t slot = batches[sender].results_to + choice.place;
    return {slot < shape.max_rows ? outbox + slot * shape.row_bytes : nullptr, false};
  }

  /// The row of a choice that `sender` has made of one of this rank's experts.
  PLENUM_HOST_DEVICE std::size_t row_of(const choice_route& choice, std::size_t sender) const {
    const std::size_t local = static_cast<std::size_t>(choice.expert) - me() * shape.local_experts;
    if (local >= shape.local_experts) return shape.max_rows;
    return std::size_t{first_rows[local * shape.ranks + sender]} + choice.ordinal;
  }
};

}  // namespace plenum::detail
