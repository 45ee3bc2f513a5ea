#pragma once

#include <plenum/op/element.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/op/known_functors.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace plenum {
namespace detail {

/// What `reduction_of` gives when the operation does not apply to the element.
struct no_reduction {};

template <class Op>
concept bitwise_operation = one_of<Op, bit_and_op, bit_or_op, bit_xor_op>;

template <class Op, class T>
concept combines = requires(const Op& op, const T& x) {
  { op(x, x) } -> std::convertible_to<T>;
};

__extension__ using int128 = __int128;

// Types that an operation cannot tell apart, such as `int` and `unsigned` in a sum, share one
// reduction and so one set of kernels.
template <class T, class Op>
constexpr auto integer_reduction() {
  using bits = unsigned_of<sizeof(T)>;
  using exact = std::conditional_t<std::is_signed_v<T>, std::make_signed_t<bits>, bits>;
  if constexpr (std::same_as<Op, mean_op>) {
    using wide = std::conditional_t<sizeof(T) == 1, std::int32_t,
                                    std::conditional_t<sizeof(T) < 8, std::int64_t, int128>>;
    return widened_reduction<exact, wide, sum_op, true>{};
  } else if constexpr (one_of<Op, minimum_op, maximum_op>) {
    return plain_reduction<exact, Op>{};
  } else if constexpr (logical_operation<Op>) {
    return widened_reduction<bits, bits, Op>{};
  } else {
    return plain_reduction<bits, Op>{};
  }
}

template <class Op>
constexpr auto bool_reduction() {
  if constexpr (one_of<Op, sum_op, maximum_op, bit_or_op, logical_or_op>) {
    return plain_reduction<std::uint8_t, logical_or_op>{};
  } else if constexpr (one_of<Op, product_op, minimum_op, bit_and_op, logical_and_op>) {
    return plain_reduction<std::uint8_t, logical_and_op>{};
  } else if constexpr (std::same_as<Op, bit_xor_op>) {
    return plain_reduction<std::uint8_t, bit_xor_op>{};
  } else {
    return no_reduction{};
  }
}

template <class T, class Op>
constexpr auto float_reduction() {
  using wide = std::conditional_t<small_float<T>, float, T>;
  if constexpr (bitwise_operation<Op>) {
    return no_reduction{};
  } else if constexpr (std::same_as<Op, mean_op>) {
    return widened_reduction<T, wide, sum_op, true>{};
  } else if constexpr (small_float<T> || logical_operation<Op>) {
    return widened_reduction<T, wide, Op>{};
  } else {
    return plain_reduction<T, Op>{};
  }
}

template <class Real, class Op>
constexpr auto complex_reduction() {
  if constexpr (one_of<Op, sum_op, mean_op>) {
    return float_reduction<Real, Op>();
  } else if constexpr (std::same_as<Op, product_op>) {
    return plain_reduction<complex_parts<Real>, complex_product_op>{};
  } else {
    return no_reduction{};
  }
}

/// The reduction that a canonical operation stands for. Its `element` may be a component of `T`: a
/// complex sum is a real sum of twice the length. This does not check that a user's functor accepts
/// `T`, because host code cannot check that for a `__device__` lambda.
template <class T, class Op>
constexpr auto reduction_of(const Op& op) {
  if constexpr (!built_in_operation<Op>) {
    return plain_reduction<T, Op>{op};
  } else if constexpr (std::same_as<T, bool>) {
    return bool_reduction<Op>();
  } else if constexpr (integer<T> || (std::same_as<T, std::byte> && bitwise_operation<Op>)) {
    return integer_reduction<T, Op>();
  } else if constexpr (std::floating_point<T> || small_float<T>) {
    return float_reduction<T, Op>();
  } else if constexpr (std::same_as<T, __half2>) {
    return float_reduction<__half, Op>();
  } else if constexpr (std::same_as<T, __nv_bfloat162>) {
    return float_reduction<__nv_bfloat16, Op>();
  } else if constexpr (complex_number<T>) {
    return complex_reduction<typename T::value_type, Op>();
  } else if constexpr (combines<Op, T> && logical_operation<Op> && !std::is_class_v<T>) {
    return widened_reduction<T, T, Op>{};  // an enumeration, or a 128-bit integer
  } else if constexpr (combines<Op, T>) {
    return plain_reduction<T, Op>{};
  } else {
    return no_reduction{};
  }
}

template <class T, class Op>
using reduction_t = decltype(reduction_of<T>(std::declval<const canonical_t<T, Op>&>()));

}  // namespace detail

/// Something that reduces elements of type `T`: a built-in operation that applies to them, or a
/// copyable functor that takes two and returns one. It must also be associative and pure.
template <class Op, class T>
concept operation = element<T> && std::copy_constructible<Op> &&
                    !std::same_as<detail::reduction_t<T, Op>, detail::no_reduction> &&
                    (detail::built_in_operation<detail::canonical_t<T, Op>> ||
                     detail::combines<detail::canonical_t<T, Op>, T>);

}  // namespace plenum
