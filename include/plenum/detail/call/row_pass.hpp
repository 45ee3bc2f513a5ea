#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/block_pass.hpp>
#include <plenum/op/reduction.hpp>
#include <plenum/op/rows.hpp>

#include <cstddef>

namespace plenum::detail {

/// The `block_pass` that calls the functor of `after_rows`.
template <class T, class Out, class Function>
struct row_pass {
  static constexpr unsigned threads = fused_pass_threads;

  row_hook<Function> hook;
  const T* sums;
  Out* out;
  std::size_t rows;

  PLENUM_HOST_DEVICE std::size_t items() const { return rows; }

  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void operator()(const Block& block, std::size_t index) const {
    const std::size_t first = index * hook.length;
    block.apply(hook.function, row<T, Out>{index, hook.length, sums + first, out + first});
    block.sync();  // the functor may use its shared memory again for the next row
  }
};

/// The reduction of a call, and the `row_pass` that follows the call.
template <class Reduction, class Pass>
struct with_rows : Reduction {
  Pass rows;

  PLENUM_HOST_DEVICE const Pass& epilogue() const { return rows; }
};

template <class Reduction, class Pass>
inline constexpr bool is_plain<with_rows<Reduction, Pass>> = is_plain<Reduction>;

template <class Reduction>
concept ends_with_rows = requires(const Reduction& reduction) { reduction.rows; };

}  // namespace plenum::detail
