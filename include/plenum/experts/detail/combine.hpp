#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/experts/detail/dispatch.hpp>
#include <plenum/experts/detail/layout.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace plenum::detail {

/// The `block_pass` for the steps before and after the collective of a combine.
///
/// Results return one by one, and are summed where their token is. Summing a rank's share first
/// would send fewer bytes only if it rounded twice, and the bits would depend on the placement.
template <class T, class Reporter>
struct combine_pass {
  static constexpr unsigned threads = 128;

  enum class step { send, sum };

  expert_view at;
  Reporter reporter;
  const T* results;
  std::size_t result_rows;  ///< How many `results` has room for.
  const float* weights;
  T* out;
  std::size_t count;  ///< Of tokens.
  step now = step::send;

  /// The last item of each step counts the call, and checks the lengths that the host could not.
  PLENUM_HOST_DEVICE std::size_t items() const {
    return 1 + (now == step::send ? lesser(rows(), result_rows) : lesser(at.totals->tokens, count));
  }

  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void operator()(const Block& /*block*/, std::size_t item) const {
    if (item + 1 != items()) return now == step::send ? send<Block>(item) : sum<Block>(item);
    if (Block::thread() != 0) return;
    if (now == step::sum) {
      at.totals->calls_before = at.totals->calls_after;
      return;
    }
    at.totals->calls_after = at.totals->calls_before + 1;
    if (rows() > result_rows) reporter.report(misuse::too_few_results, result_rows, rows());
    if (count != at.totals->tokens) reporter.report(misuse::other_tokens, count, at.totals->tokens);
  }

 private:
  using real = std::conditional_t<std::same_as<T, double>, double, float>;

  PLENUM_HOST_DEVICE std::size_t rows() const { return at.first_rows[at.shape.experts]; }

  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void send(std::size_t row) const {
    using chunk = row_chunk<Block, T>;
    const std::size_t hidden = at.shape.hidden;
    const auto [start, is_near] = at.origins[row];
    const std::size_t half = at.totals->calls_before % 2 * at.half_bytes;
    T* const to = reinterpret_cast<T*>(is_near ? start + half : start);
    for (std::size_t first = 0; to != nullptr && first < hidden; first += chunk::length) {
      chunk::load(results + row * hidden, first, hidden).store(to, first, hidden);
    }
  }

  /// Null if the choice was dropped.
  PLENUM_HOST_DEVICE const T* result_of(const choice_route& choice) const {
    if (choice.expert < 0) return nullptr;
    const std::size_t peer = at.owner_of(choice.expert);
    if (peer == at.me()) {
      const std::size_t row = at.row_of(choice, peer);
      return row < result_rows ? results + row * at.shape.hidden : nullptr;
    }
    const std::byte* const first =
        at.is_near(peer) ? at.window(at.me(), at.totals->calls_after - 1)
                         : at.inbox + at.batches[peer].results_from * at.shape.row_bytes;
    return reinterpret_cast<const T*>(first + choice.place * at.shape.row_bytes);
  }

  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void sum(std::size_t token) const {
    using chunk = row_chunk<Block, T>;
    const std::size_t hidden = at.shape.hidden;
    for (std::size_t first = 0; first < hidden; first += chunk::length) {
      real totals[chunk::count] = {};
      PLENUM_NO_UNROLL
      for (std::size_t i = token * at.shape.top_k; i < (token + 1) * at.shape.top_k; ++i) {
        const T* const result = result_of(at.routes[i]);
        if (result == nullptr) continue;
        const chunk terms = chunk::load(result, first, hidden);
        const real weight = weights[i];
        PLENUM_UNROLL
        for (std::size_t j = 0; j < chunk::count; ++j) {
          totals[j] += weight * widen<real>(terms.get(j));
        }
      }
      chunk rounded;
      PLENUM_UNROLL
      for (std::size_t j = 0; j < chunk::count; ++j) rounded.set(j, narrow<T>(totals[j]));
      rounded.store(out + token * hidden, first, hidden);
    }
  }
};

}  // namespace plenum::detail
