#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/element.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstdint>

// Some floats are quantized by dividing them by one scale, and rounding each quotient to a code of
// 8 bits. The scale maps the greatest magnitude among them, their peak, to the greatest code.

namespace plenum::detail {

template <class T>
concept quantizable = one_of<T, float, __half, __nv_bfloat16>;

template <class T>
concept quantized_code = one_of<T, std::int8_t, __nv_fp8_e4m3>;

/// Compared as integers, these order finite magnitudes below an infinity, and that below a NaN.
/// `fmaxf` would drop the NaN.
PLENUM_HOST_DEVICE inline std::uint32_t magnitude_bits(float value) {
  return load_as<std::uint32_t>(&value) & 0x7fffffffU;
}

PLENUM_HOST_DEVICE inline float float_of_bits(std::uint32_t bits) { return load_as<float>(&bits); }

PLENUM_HOST_DEVICE inline std::uint32_t greater_magnitude(std::uint32_t a, std::uint32_t b) {
  return a < b ? b : a;
}

/// The scale for floats whose greatest `magnitude_bits` are `peak`. It is a NaN unless all are
/// finite, so that none of them then comes back as a number.
template <quantized_code Code>
PLENUM_HOST_DEVICE float scale_for(std::uint32_t peak) {
  constexpr std::uint32_t infinity = 0x7f800000U;
  constexpr std::uint32_t not_a_number = 0x7fc00000U;
  constexpr std::uint32_t least_normal = 0x00800000U;  // its reciprocal is still finite
  // Just below the exact quotient, so that no value comes back above the peak, and none overflows.
  constexpr float per_code = (1 - 0x1p-22F) / (std::same_as<Code, std::int8_t> ? 127 : 448);
  return float_of_bits(
      peak >= infinity
          ? not_a_number
          : greater_magnitude(magnitude_bits(float_of_bits(peak) * per_code), least_normal));
}

/// Floats around this one are whole numbers, and have those in their lowest bits. So an addition
/// converts to and from an integer, at several times the rate of the GPU's conversions.
inline constexpr float integer_bias = 0x1.8p23F;

/// Rounds a quotient to the nearest code.
PLENUM_EITHER_SIDE
template <quantized_code Code>
PLENUM_HOST_DEVICE Code to_code(float quotient) {
  if constexpr (std::same_as<Code, std::int8_t>) {
    const float biased = quotient + integer_bias;
    return static_cast<std::int8_t>(load_as<std::uint32_t>(&biased));
  } else {
    return narrow<Code>(quotient);
  }
}

PLENUM_EITHER_SIDE
template <quantized_code Code>
PLENUM_HOST_DEVICE float from_code(Code code) {
  if constexpr (std::same_as<Code, std::int8_t>) {
    return float_of_bits(magnitude_bits(integer_bias) + static_cast<std::uint32_t>(code)) -
           integer_bias;
  } else {
    return widen<float>(code);
  }
}

}  // namespace plenum::detail
