#pragma once

#include <plenum/core/config.hpp>
#include <plenum/op/quantize.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum {

/// A format for `wire`, in which each element is a `Code` and every 32 elements share a scale.
/// `Code` is `std::int8_t` or `__nv_fp8_e4m3`.
template <class Code>
struct scaled {
  /// The type of an element on the wire.
  using code = Code;
};

namespace detail {

/// The element that the engines move under a scaled wire. A warp works on one at a time.
struct alignas(16) scaled_tile {
  static constexpr std::size_t values = 1024;
  static constexpr std::size_t group = 32;  ///< The values that share a scale.

  /// A scale keeps its exponent and 8 bits of its mantissa, rounded down. A quotient then still
  /// rounds to a code, and a code times its scale is exact, so fused multiply-adds change no bits.
  PLENUM_HOST_DEVICE static std::uint16_t shorten(float scale) {
    return static_cast<std::uint16_t>(magnitude_bits(scale) >> 15);
  }
  PLENUM_HOST_DEVICE static float lengthen(std::uint32_t scale) {
    return float_of_bits(scale << 15);
  }

  std::byte codes[values];
  std::uint16_t scales[values / group];
};

/// Sums tiles in `float`, and quantizes the sums. The members are the host's; the device's loops
/// are in detail/device/kernels/scaled.cuh.
template <class Code>
struct scaled_sum {
  using code = Code;
  using element = scaled_tile;

  struct accumulator {
    float at[element::values];
  };

  struct add {
    accumulator operator()(const accumulator& a, const accumulator& b) const {
      accumulator total;
      for (std::size_t i = 0; i < element::values; ++i) total.at[i] = a.at[i] + b.at[i];
      return total;
    }
  };

  static accumulator lift(const element& tile) {
    accumulator values;
    for (std::size_t first = 0; first < element::values; first += element::group) {
      const float scale = element::lengthen(tile.scales[first / element::group]);
      for (std::size_t i = 0; i < element::group; ++i) {
        values.at[first + i] = from_code(load_as<Code>(&tile.codes[first + i])) * scale;
      }
    }
    return values;
  }

  static element finish(const accumulator& values, int /*ranks*/) {
    element tile;
    for (std::size_t first = 0; first < element::values; first += element::group) {
      std::uint32_t peak = 0;
      for (std::size_t i = 0; i < element::group; ++i) {
        peak = greater_magnitude(peak, magnitude_bits(values.at[first + i]));
      }
      const std::uint16_t shortened = element::shorten(scale_for<Code>(peak));
      const float scale = element::lengthen(shortened);
      tile.scales[first / element::group] = shortened;
      for (std::size_t i = 0; i < element::group; ++i) {
        store_as(&tile.codes[first + i], to_code<Code>(values.at[first + i] / scale));
      }
    }
    return tile;
  }

  add op;
};

template <class Reduction>
concept sums_tiles = std::derived_from<Reduction, scaled_sum<typename Reduction::code>>;

/// Partial sums are quantized too, before they travel.
template <class Code>
inline constexpr bool is_plain<scaled_sum<Code>> = true;

}  // namespace detail
}  // namespace plenum
