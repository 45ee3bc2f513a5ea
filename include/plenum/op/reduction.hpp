#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/element.hpp>
#include <plenum/op/functors.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

// A reduction is an operation in the shape that the loops run:
//
//   lift(element) -> accumulator
//   op(accumulator, accumulator) -> accumulator     the lower rank is the left operand
//   finish(accumulator, ranks) -> element
//
// `op` is a member rather than a call, so that each side can invoke it from a function of its own.

namespace plenum::detail {

/// Converts to an accumulator's type. CUDA's functions are found by argument-dependent lookup,
/// and work where a build has turned off the conversion operators.
template <class Wide, class T>
PLENUM_HOST_DEVICE Wide widen(const T& value) {
  if constexpr (std::same_as<T, Wide>) {
    return value;
  } else if constexpr (std::same_as<T, __half>) {
    return __half2float(value);
  } else if constexpr (std::same_as<T, __nv_bfloat16>) {
    return __bfloat162float(value);
  } else {
    return static_cast<Wide>(value);
  }
}

/// A `float` whose type depends on `T`, and which makes lookup search `T`'s namespace.
template <class T>
struct float_for {
  float value;
  PLENUM_HOST_DEVICE operator float() const { return value; }  // NOLINT(*-explicit-*)
};

/// Converts back, rounding to nearest even.
template <class T, class Wide>
PLENUM_HOST_DEVICE T narrow(const Wide& value) {
  if constexpr (std::same_as<T, Wide>) {
    return value;
  } else if constexpr (std::same_as<T, __half>) {
    return __float2half_rn(float_for<T>{value});
  } else if constexpr (std::same_as<T, __nv_bfloat16>) {
    return __float2bfloat16_rn(float_for<T>{value});
  } else if constexpr (std::same_as<T, __nv_fp8_e5m2>) {
    // CUDA's conversion saturates, which would turn an infinity into a number.
    const auto bits = load_as<std::uint32_t>(&value);
    const auto infinity = static_cast<std::uint8_t>(((bits >> 24) & 0x80U) | 0x7cU);
    return (bits << 1) == 0xff000000U ? load_as<T>(&infinity) : T(value);
  } else {
    return static_cast<T>(value);
  }
}

/// Makes a logical operation give 0 or 1 even if there is only one operand, as with one rank.
PLENUM_EITHER_SIDE
template <class Op, class T>
PLENUM_HOST_DEVICE T as_operand(const T& value) {
  if constexpr (logical_operation<Op> && !std::is_class_v<T>) {
    return Op()(value, value);
  } else {
    return value;
  }
}

/// Combines elements as they are.
template <class T, class Op>
struct plain_reduction {
  using element = T;
  using accumulator = T;

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static T lift(const T& value) { return value; }
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static T finish(const T& total, int /*ranks*/) { return total; }

  Op op;
};

template <class Reduction>
inline constexpr bool is_plain = false;

template <class T, class Op>
inline constexpr bool is_plain<plain_reduction<T, Op>> = true;

/// Takes the place of a reduction in calls that only move data, so that they share one set of
/// kernels.
struct byte_copy {
  using element = std::byte;
  using accumulator = std::byte;
};

template <>
inline constexpr bool is_plain<byte_copy> = true;

/// Gives each destination the reduction of the sources up to its own.
template <class Reduction>
struct inclusive_prefix : Reduction {
  using base = Reduction;
  static constexpr bool is_seeded = false;
};

/// Gives each destination the reduction of `initial` and the sources before its own.
template <class Reduction>
struct exclusive_prefix : Reduction {
  using base = Reduction;
  static constexpr bool is_seeded = true;

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE typename Reduction::accumulator seed() const {
    return Reduction::lift(initial.get(0));
  }

  raw_array<typename Reduction::element, 1> initial;
};

template <class Reduction>
inline constexpr bool is_plain<inclusive_prefix<Reduction>> = is_plain<Reduction>;

template <class Reduction>
inline constexpr bool is_plain<exclusive_prefix<Reduction>> = is_plain<Reduction>;

template <class Reduction>
concept prefix = requires { Reduction::is_seeded; };

template <class Reduction>
concept seeded = Reduction::is_seeded;

template <prefix Reduction>
using base_of = typename Reduction::base;

/// Runs a built-in reduction on both halves of an element. An exclusive scan needs this where the
/// halves of its initial value may differ.
template <class Half>
struct paired_reduction {
  template <class T>
  struct alignas(T) pair {
    T first;
    T second;
  };
  using element = pair<typename Half::element>;
  using accumulator = pair<typename Half::accumulator>;

  struct paired_op {
    PLENUM_HOST_DEVICE accumulator operator()(const accumulator& a, const accumulator& b) const {
      return {Half().op(a.first, b.first), Half().op(a.second, b.second)};
    }
  };

  PLENUM_HOST_DEVICE static accumulator lift(const element& value) {
    return {Half::lift(value.first), Half::lift(value.second)};
  }
  PLENUM_HOST_DEVICE static element finish(const accumulator& total, int ranks) {
    return {Half::finish(total.first, ranks), Half::finish(total.second, ranks)};
  }

  paired_op op;
};

/// The facts about a reduction that type-erased code needs.
struct reduction_shape {
  std::size_t element_bytes = 1;
  std::size_t accumulator_bytes = 1;
  bool is_plain = true;  ///< Whether partial results travel as elements.

  template <class Reduction>
  static constexpr reduction_shape of() {
    constexpr std::size_t size = sizeof(typename Reduction::element);
    constexpr bool plain = detail::is_plain<Reduction>;
    return {size, plain ? size : sizeof(typename Reduction::accumulator), plain};
  }
};

/// The reduction of calls that have no elements, such as a barrier.
using idle_reduction = plain_reduction<std::uint32_t, bit_or_op>;

/// Combines in `Wide` and rounds once, after dividing by the number of ranks if `Averaged`.
template <class T, class Wide, class Op, bool Averaged = false>
struct widened_reduction {
  using element = T;
  using accumulator = Wide;

  PLENUM_HOST_DEVICE static Wide lift(const T& value) { return as_operand<Op>(widen<Wide>(value)); }
  PLENUM_HOST_DEVICE static T finish(const Wide& total, int ranks) {
    if constexpr (Averaged) {
      return narrow<T>(total / static_cast<Wide>(ranks));
    } else {
      return narrow<T>(total);
    }
  }

  Op op;
};

template <class Real>
struct complex_parts {
  Real real;
  Real imag;
};

/// A complex product with explicit fused multiply-adds, so that all compilers give the same bits.
struct complex_product_op {
  PLENUM_HOST_DEVICE static float fused(float a, float b, float c) {
    return __builtin_fmaf(a, b, c);
  }
  PLENUM_HOST_DEVICE static double fused(double a, double b, double c) {
    return __builtin_fma(a, b, c);
  }

  template <class Real>
  PLENUM_HOST_DEVICE complex_parts<Real> operator()(const complex_parts<Real>& a,
                                                    const complex_parts<Real>& b) const {
    return {fused(a.real, b.real, -(a.imag * b.imag)), fused(a.real, b.imag, a.imag * b.real)};
  }
};

}  // namespace plenum::detail
