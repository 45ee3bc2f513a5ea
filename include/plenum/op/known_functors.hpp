#pragma once

#include <plenum/op/functors.hpp>

#include <algorithm>
#include <functional>
#include <type_traits>

namespace plenum::detail {

/// Maps another library's functor to the built-in operation that it stands for. The functor then
/// runs on the device, accumulates small floats in `float`, and matches a rank that passed the
/// built-in operation.
template <class Op>
struct known_functor {};

/// `Operand` is the one type that the functor takes, or `void` if it takes any.
template <class BuiltIn, class Operand>
struct stands_for {
  using built_in = BuiltIn;
  using operand = Operand;
};

// clang-format off
template <class T> struct known_functor<std::plus<T>> : stands_for<sum_op, T> {};
template <class T> struct known_functor<std::multiplies<T>> : stands_for<product_op, T> {};
template <class T> struct known_functor<std::bit_and<T>> : stands_for<bit_and_op, T> {};
template <class T> struct known_functor<std::bit_or<T>> : stands_for<bit_or_op, T> {};
template <class T> struct known_functor<std::bit_xor<T>> : stands_for<bit_xor_op, T> {};
template <class T> struct known_functor<std::logical_and<T>> : stands_for<logical_and_op, T> {};
template <class T> struct known_functor<std::logical_or<T>> : stands_for<logical_or_op, T> {};
template <> struct known_functor<std::remove_cv_t<decltype(std::ranges::min)>> : stands_for<minimum_op, void> {};
template <> struct known_functor<std::remove_cv_t<decltype(std::ranges::max)>> : stands_for<maximum_op, void> {};
// clang-format on

/// Replaces a known functor for the wrong element type, such as `std::plus<int>` on floats, which
/// would convert silently. It has no call operator, so the call is rejected.
struct mistyped_op {};

/// The functor that runs when a user passes `op` for elements of type `T`.
template <class T, class Op>
constexpr auto canonical(const Op& op) {
  if constexpr (requires { typename known_functor<Op>::built_in; }) {
    using known = known_functor<Op>;
    return std::conditional_t<one_of<typename known::operand, void, T>, typename known::built_in,
                              mistyped_op>{};
  } else {
    return op;
  }
}

template <class T, class Op>
constexpr auto canonical(const commutative_op<Op>& wrapped) {
  return canonical<T>(wrapped.op);
}

template <class T, class Op>
using canonical_t = decltype(canonical<T>(std::declval<const Op&>()));

template <class Op>
inline constexpr bool declared_commutative = false;

template <class Op>
inline constexpr bool declared_commutative<commutative_op<Op>> = true;

}  // namespace plenum::detail
