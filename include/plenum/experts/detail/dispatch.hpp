#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/util/block_chunk.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/experts/detail/layout.hpp>
#include <plenum/op/quantize.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// What a block of an exchange holds of a row at a time: 8 KiB on the device, 1 KiB on the host.
template <class Block, class T>
using row_chunk = block_chunk<Block, T, Block::threads == 1 ? 64 : 4, 16 / sizeof(T)>;

/// The `block_pass` for each step of a dispatch. The first three precede its collective.
///
/// After a failure the last two find stale or torn batches, so they check all that they read there.
template <class T, class Packed, class Reporter>
struct dispatch_pass {
  static constexpr unsigned threads = 128;

  enum class step { route, lay_out_outbox, send, lay_out_rows, unpack };

  expert_view at;
  Reporter reporter;
  const T* tokens;
  const std::int32_t* ids;
  std::size_t count;  ///< Of tokens.
  step now = step::route;

  PLENUM_HOST_DEVICE std::size_t items() const {
    if (now == step::route) return at.shape.experts + at.shape.ranks;
    if (now == step::send) return count + at.shape.ranks;
    return now == step::unpack ? at.totals->records : 1;
  }

  template <class Block>
  PLENUM_HOST_DEVICE void operator()(const Block& /*block*/, std::size_t item) const {
    switch (now) {
      case step::route: return route<Block>(item);
      case step::lay_out_outbox: return lay_out_outbox<Block>();
      case step::send: return item < count ? send<Block>(item) : send_header<Block>(item - count);
      case step::lay_out_rows: return lay_out_rows<Block>();
      case step::unpack: return unpack<Block>(item);
    }
  }

 private:
  /// Numbers the choices of one expert, or of all experts of one rank, in the order of the tokens.
  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void route(std::size_t item) const {
    const expert_shape& shape = at.shape;
    const bool is_expert = item < shape.experts;
    const std::size_t peer = item - shape.experts;
    const std::size_t lowest = is_expert ? item : peer * shape.local_experts;
    const std::size_t width = is_expert ? 1 : shape.local_experts;

    std::uint64_t totals =
        0;  // The tokens are counted in the high half, and the choices in the low.
    for (std::size_t first = 0; first < count; first += Block::threads) {
      const std::size_t begin = lesser(first + Block::thread(), count) * shape.top_k;
      const std::size_t end = lesser(begin + shape.top_k, count * shape.top_k);
      std::uint64_t found = 0;
      for (std::size_t i = begin; i < end; ++i) found += is_among(ids[i], lowest, width) ? 1U : 0U;
      const std::uint64_t before =
          Block::exclusive_sum(found + (found != 0 ? std::uint64_t{1} << 32 : 0), totals);

      batch_header earlier = header_of(before);
      for (std::size_t i = begin; found != 0 && i < end; ++i) {
        if (is_among(ids[i], lowest, width)) number(i, item, earlier);
      }
    }

    const batch_header sent = header_of(totals);
    if (Block::thread() == 0 && is_expert) at.rows_sent[item] = sent.rows;
    if (Block::thread() == 0 && !is_expert) at.batches[peer].sent = sent;
    check_ids<Block>(item);
  }

  PLENUM_HOST_DEVICE static batch_header header_of(std::uint64_t totals) {
    return {static_cast<std::uint32_t>(totals >> 32), static_cast<std::uint32_t>(totals)};
  }

  /// Gives choice `i` the next numbers of an item of `route`.
  PLENUM_HOST_DEVICE void number(std::size_t i, std::size_t item, batch_header& earlier) const {
    const std::uint32_t ordinal = earlier.rows++;
    if (item < at.shape.experts) {
      at.routes[i].ordinal = ordinal;
      return;
    }
    at.routes[i].record = earlier.records;
    at.routes[i].place =
        at.is_near(item - at.shape.experts) ? static_cast<std::uint32_t>(i) : ordinal;
    earlier.records = choice_route::no_record;
  }

  PLENUM_HOST_DEVICE static bool is_among(std::int32_t id, std::size_t lowest, std::size_t width) {
    return static_cast<std::size_t>(id) - lowest < width;
  }

  /// Each item takes a share of the ids.
  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void check_ids(std::size_t item) const {
    const std::size_t choices = count * at.shape.top_k;
    for (std::size_t i = item * Block::threads + Block::thread(); i < choices;
         i += items() * Block::threads) {
      const bool is_valid = is_among(ids[i], 0, at.shape.experts);
      at.routes[i].expert = is_valid ? ids[i] : -1;
      if (is_valid || ids[i] == -1) continue;
      reporter.report(misuse::no_such_expert, ids[i], i / at.shape.top_k, at.shape.experts);
    }
  }

  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void lay_out_outbox() const {
    std::size_t all_bytes = 0;
    std::size_t all_rows = 0;
    for (std::size_t first = 0; first < at.shape.ranks; first += Block::threads) {
      const std::size_t peer = first + Block::thread();
      const bool is_far = peer < at.shape.ranks && !at.is_near(peer);
      const batch_header sent = is_far ? at.batches[peer].sent : batch_header{};
      const std::size_t bytes = is_far ? at.shape.batch_bytes(sent.records) : 0;
      const std::size_t sent_at = Block::exclusive_sum(bytes, all_bytes);
      const std::size_t results_from = Block::exclusive_sum(std::size_t{sent.rows}, all_rows);
      if (!is_far) continue;
      at.of_dispatch.sent[peer] = bytes;
      at.batches[peer].sent_at = sent_at;
      at.batches[peer].results_from = results_from;
    }
  }

  /// Whether the records between this rank and `peer` hold a token's number in place of a copy.
  PLENUM_HOST_DEVICE bool only_names_token(std::size_t peer) const {
    return std::same_as<T, Packed> && peer == at.me();
  }

  PLENUM_HOST_DEVICE std::byte* batch_for(std::size_t peer) const {
    return at.is_near(peer) ? at.batch_in_window(peer, at.me(), at.totals->calls_before)
                            : at.outbox + at.batches[peer].sent_at;
  }

  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void send_header(std::size_t peer) const {
    auto* const header = reinterpret_cast<batch_header*>(batch_for(peer));
    auto* const rows = reinterpret_cast<std::uint32_t*>(header + 1);
    for (std::size_t i = Block::thread(); i < at.shape.local_experts; i += Block::threads) {
      rows[i] = at.rows_sent[peer * at.shape.local_experts + i];
    }
    if (Block::thread() != 0) return;
    *header = at.batches[peer].sent;
    if (peer != at.me()) return;
    at.totals->calls_after = at.totals->calls_before + 1;
    at.totals->tokens = count;
  }

  /// Calls `visit(record, peer)` with the token's record for each rank that needs one.
  PLENUM_EITHER_SIDE
  template <class Visit>
  PLENUM_HOST_DEVICE void for_each_record(const choice_route* choices, const Visit& visit) const {
    PLENUM_NO_UNROLL
    for (std::size_t k = 0; k < at.shape.top_k; ++k) {
      const choice_route next = choices[k];
      if (next.expert < 0 || next.record == choice_route::no_record) continue;
      const std::size_t peer = at.owner_of(next.expert);
      visit(batch_for(peer) + at.shape.batch_bytes(next.record), peer);
    }
  }

  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void send(std::size_t token) const {
    const choice_route* const choices = at.routes + token * at.shape.top_k;
    const T* const row = tokens + token * at.shape.hidden;
    if constexpr (std::same_as<T, Packed>) {
      using chunk = row_chunk<Block, T>;
      for (std::size_t first = 0; first < at.shape.hidden; first += chunk::length) {
        const chunk mine = chunk::load(row, first, at.shape.hidden);
        for_each_record(choices, [&](std::byte* record, std::size_t peer) {
          if (!only_names_token(peer)) {
            mine.store(reinterpret_cast<T*>(record), first, at.shape.hidden);
          }
        });
      }
    } else {
      send_quantized<Block>(row, choices);
    }
    for (std::size_t k = Block::thread(); k < at.shape.top_k; k += Block::threads) {
      for_each_record(choices, [&](std::byte* record, std::size_t peer) {
        if (k == 0 && only_names_token(peer)) write_element(record, token);
        reinterpret_cast<choice_route*>(record + at.shape.routes_at)[k] = choices[k];
      });
    }
  }

  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void send_quantized(const T* row, const choice_route* choices) const {
    constexpr std::size_t pack = Block::threads == 1 ? expert_shape::group : 16;
    constexpr unsigned group_threads = expert_shape::group / pack;
    const std::size_t hidden = at.shape.hidden;
    for (std::size_t first = 0; first < hidden; first += pack * Block::threads) {
      const std::size_t own = first + pack * Block::thread();
      const auto values = block_chunk<Block, T, 1, pack>::load(row, first, hidden);
      std::uint32_t peak = 0;
      PLENUM_UNROLL
      for (std::size_t i = 0; i < pack; ++i) {
        peak = greater_magnitude(peak, magnitude_bits(widen<float>(values.get(i))));
      }
      const float scale = scale_for<Packed>(Block::template greatest_of<group_threads>(peak));
      const float inverse = 1 / scale;
      block_chunk<Block, Packed, 1, pack> codes;
      PLENUM_UNROLL
      for (std::size_t i = 0; i < pack; ++i) {
        codes.set(i, to_code<Packed>(widen<float>(values.get(i)) * inverse));
      }
      for_each_record(choices, [&](std::byte* record, std::size_t /*peer*/) {
        codes.store(reinterpret_cast<Packed*>(record), first, hidden);
        if (own >= hidden || own % expert_shape::group != 0) return;
        reinterpret_cast<float*>(record + at.shape.scales_at)[own / expert_shape::group] = scale;
      });
    }
  }

  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void find_batches() const {
    const expert_shape& shape = at.shape;
    const std::uint32_t call = at.totals->calls_after - 1;
    std::size_t all_bytes = 0;
    std::size_t all_records = 0;
    std::size_t far_rows = 0;
    for (std::size_t first = 0; first < shape.ranks; first += Block::threads) {
      const std::size_t peer = lesser(first + Block::thread(), shape.ranks - 1);
      const bool exists = first + Block::thread() < shape.ranks;
      const bool is_far = exists && !at.is_near(peer);
      const std::size_t received_at =
          Block::exclusive_sum(is_far ? at.of_dispatch.received[peer] : 0, all_bytes);
      const std::byte* const batch =
          at.is_near(peer) ? at.batch_in_window(at.me(), peer, call) : at.inbox + received_at;
      const auto [records, rows] = exists ? read_element<batch_header>(batch) : batch_header{};
      const std::size_t first_record =
          Block::exclusive_sum(lesser(records, shape.max_tokens), all_records);
      const std::size_t results_to = Block::exclusive_sum(is_far ? std::size_t{rows} : 0, far_rows);
      if (!exists) continue;
      at.batches[peer].received = batch;
      at.batches[peer].first_record = first_record;
      at.batches[peer].results_to = results_to;
      if (is_far) at.of_combine.sent[peer] = rows * shape.row_bytes;
    }
    if (Block::thread() != 0) return;
    at.totals->records = all_records;
    at.totals->calls_before = call + 1;
  }

  /// Orders the rows by expert, then by the rank that has sent them, and then by token.
  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void lay_out_rows() const {
    const expert_shape& shape = at.shape;
    find_batches<Block>();
    Block::sync();
    std::size_t all_rows = 0;
    for (std::size_t first = 0; first < shape.experts; first += Block::threads) {
      const std::size_t i = first + Block::thread();
      const std::size_t rows =
          i >= shape.experts ? 0
                             : read_element<std::uint32_t>(at.batches[i % shape.ranks].received +
                                                           sizeof(batch_header) +
                                                           i / shape.ranks * sizeof(std::uint32_t));
      const std::size_t end = Block::exclusive_sum(rows, all_rows) + rows;
      if (i < shape.experts) {
        at.first_rows[i + 1] = static_cast<std::uint32_t>(lesser(end, shape.max_rows));
      }
    }
    Block::sync();
    for (std::size_t local = Block::thread(); local < shape.local_experts;
         local += Block::threads) {
      const std::uint32_t end = at.first_rows[(local + 1) * shape.ranks];
      at.starts[local + 1] = static_cast<std::int32_t>(end);
      at.counts[local] = static_cast<std::int32_t>(end - at.first_rows[local * shape.ranks]);
    }
    if (all_rows > shape.max_rows && Block::thread() == 0) {
      reporter.report(misuse::too_many_rows, all_rows, shape.max_rows);
    }
  }

  /// The rank whose batch has a record, by a binary search.
  PLENUM_HOST_DEVICE std::size_t sender_of(std::size_t record) const {
    std::size_t low = 0;
    for (std::size_t high = at.shape.ranks; high - low > 1;) {
      const std::size_t middle = (low + high) / 2;
      (at.batches[middle].first_record <= record ? low : high) = middle;
    }
    return low;
  }

  /// Copies a record to the row of each choice that names one of this rank's experts.
  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void unpack(std::size_t index) const {
    using chunk = row_chunk<Block, Packed>;
    const expert_shape& shape = at.shape;
    const std::size_t sender = sender_of(index);
    const std::byte* const record =
        at.batches[sender].received + shape.batch_bytes(index - at.batches[sender].first_record);
    const auto* const choices = reinterpret_cast<const choice_route*>(record + shape.routes_at);
    const auto* const scales = reinterpret_cast<const float*>(record + shape.scales_at);
    const void* token = record;
    if (only_names_token(sender)) {
      const auto number = read_element<std::size_t>(record);
      if (number >= count) return;
      token = tokens + number * shape.hidden;
    }

    for (std::size_t first = 0; first < shape.hidden; first += chunk::length) {
      const chunk mine = chunk::load(static_cast<const Packed*>(token), first, shape.hidden);
      PLENUM_NO_UNROLL
      for (std::size_t k = 0; k < shape.top_k; ++k) {
        const choice_route next = choices[k];
        const std::size_t row = at.row_of(next, sender);
        if (row >= shape.max_rows) continue;
        mine.store(reinterpret_cast<Packed*>(at.rows) + row * shape.hidden, first, shape.hidden);
        if (first != 0) continue;
        if (Block::thread() == k % Block::threads) at.origins[row] = at.origin_of(next, sender);
        for (std::size_t i = Block::thread(); i < shape.row_scales; i += Block::threads) {
          at.scales[row * shape.row_scales + i] = scales[i];
        }
      }
    }
  }
};

}  // namespace plenum::detail
