#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/block_pass.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/scaled.hpp>

#include <cstddef>

namespace plenum::detail {

/// The caller's buffers in a call with a scaled wire. Each of their blocks begins a new tile.
template <class T, class Code, class Hooks>
struct unscaled_buffers {
  using value = T;
  using code = Code;

  const T* input;
  T* output;
  std::size_t count;  ///< The elements of a block.
  float factor;       ///< Of the results, for a mean.
  Hooks own;

  PLENUM_HOST_DEVICE std::size_t block_tiles() const {
    return ceil_div(count, scaled_tile::values);
  }

  /// The elements of a buffer that some `tiles` stand for, up to the end of the first one's block.
  PLENUM_HOST_DEVICE segment elements_of(segment tiles) const {
    const segment block{tiles.offset / block_tiles() * count, count};
    return block.window(tiles.offset % block_tiles() * scaled_tile::values,
                        tiles.length * scaled_tile::values);
  }
};

/// Turns the elements of the input in `part` into the tiles at `to`.
template <class T, class Code, class Hooks>
void quantize(host_block /*block*/, const unscaled_buffers<T, Code, Hooks>& buffers, segment part,
              std::byte* to) {
  for (std::size_t first = 0; first < part.length; first += scaled_tile::values) {
    const auto [offset, length] = part.window(first, scaled_tile::values);
    typename scaled_sum<Code>::accumulator values{};
    for (std::size_t i = 0; i < length; ++i) {
      values.at[i] =
          widen<float>(host_apply(buffers.own.before, buffers.input[offset + i], offset + i));
    }
    store_as(to, scaled_sum<Code>::finish(values, 1));
    to += sizeof(scaled_tile);
  }
}

/// Turns the tiles at `from` into the elements of the output in `part`.
template <class T, class Code, class Hooks>
void dequantize(host_block /*block*/, const unscaled_buffers<T, Code, Hooks>& buffers, segment part,
                const std::byte* from) {
  for (std::size_t first = 0; first < part.length; first += scaled_tile::values) {
    const auto [offset, length] = part.window(first, scaled_tile::values);
    const auto values = scaled_sum<Code>::lift(load_as<scaled_tile>(from));
    for (std::size_t i = 0; i < length; ++i) {
      buffers.output[offset + i] =
          host_apply(buffers.own.after, narrow<T>(values.at[i] * buffers.factor), offset + i);
    }
    from += sizeof(scaled_tile);
  }
}

/// The `block_pass` between a whole buffer of the caller's and its tiles.
template <class Buffers, bool Quantizes>
struct scaling_pass {
  static constexpr unsigned threads = fused_pass_threads;
  static constexpr std::size_t item_tiles = 32;

  Buffers buffers;
  std::byte* tiles;
  std::size_t blocks;

  PLENUM_HOST_DEVICE std::size_t block_items() const {
    return ceil_div(buffers.block_tiles(), item_tiles);
  }
  PLENUM_HOST_DEVICE std::size_t items() const { return blocks * block_items(); }

  PLENUM_EITHER_SIDE
  template <class Block>
  PLENUM_HOST_DEVICE void operator()(const Block& block, std::size_t item) const {
    const std::size_t first =
        item / block_items() * buffers.block_tiles() + item % block_items() * item_tiles;
    const segment part = buffers.elements_of({first, item_tiles});
    if constexpr (Quantizes) {
      quantize(block, buffers, part, tiles + first * sizeof(scaled_tile));
    } else {
      dequantize(block, buffers, part, tiles + first * sizeof(scaled_tile));
    }
  }
};

/// The reduction of a call with a scaled wire. Inside an island its kernel converts the caller's
/// elements as it stages them. Elsewhere a prologue and an epilogue do, with the tiles in temporary
/// storage.
template <class T, class Code, class Hooks>
struct scaled_wire : scaled_sum<Code> {
  using buffers = unscaled_buffers<T, Code, Hooks>;

  buffers unscaled;
  rank_buffers tiles;
  std::size_t input_blocks;
  std::size_t output_blocks;

  PLENUM_HOST_DEVICE scaling_pass<buffers, true> prologue() const {
    return {unscaled, const_cast<std::byte*>(tiles.input), input_blocks};
  }
  PLENUM_HOST_DEVICE scaling_pass<buffers, false> epilogue() const {
    return {unscaled, tiles.output, output_blocks};
  }
};

template <class T, class Code, class Hooks>
inline constexpr bool is_plain<scaled_wire<T, Code, Hooks>> = true;

template <class Reduction>
concept converts_while_staging = sums_tiles<Reduction> && has_prologue<Reduction>;

}  // namespace plenum::detail
