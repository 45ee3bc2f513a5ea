#pragma once

#include <plenum/op/known_functors.hpp>

#include <cuda/functional>
#include <cuda/std/functional>

#include <type_traits>

namespace plenum::detail {

// Thrust's and CUB's functors are these under other names.
// clang-format off
template <class T> struct known_functor<cuda::std::plus<T>> : stands_for<sum_op, T> {};
template <class T> struct known_functor<cuda::std::multiplies<T>> : stands_for<product_op, T> {};
template <class T> struct known_functor<cuda::minimum<T>> : stands_for<minimum_op, T> {};
template <class T> struct known_functor<cuda::maximum<T>> : stands_for<maximum_op, T> {};
template <class T> struct known_functor<cuda::std::bit_and<T>> : stands_for<bit_and_op, T> {};
template <class T> struct known_functor<cuda::std::bit_or<T>> : stands_for<bit_or_op, T> {};
template <class T> struct known_functor<cuda::std::bit_xor<T>> : stands_for<bit_xor_op, T> {};
template <class T> struct known_functor<cuda::std::logical_and<T>> : stands_for<logical_and_op, T> {};
template <class T> struct known_functor<cuda::std::logical_or<T>> : stands_for<logical_or_op, T> {};

/// The reverse mapping: CCCL's functor for a built-in operation.
template <class Op> struct cccl_functor;
template <> struct cccl_functor<sum_op> { using type = cuda::std::plus<>; };
template <> struct cccl_functor<product_op> { using type = cuda::std::multiplies<>; };
template <> struct cccl_functor<minimum_op> { using type = cuda::minimum<>; };
template <> struct cccl_functor<maximum_op> { using type = cuda::maximum<>; };
template <> struct cccl_functor<bit_and_op> { using type = cuda::std::bit_and<>; };
template <> struct cccl_functor<bit_or_op> { using type = cuda::std::bit_or<>; };
template <> struct cccl_functor<bit_xor_op> { using type = cuda::std::bit_xor<>; };
template <> struct cccl_functor<logical_and_op> { using type = cuda::std::logical_and<>; };
template <> struct cccl_functor<logical_or_op> { using type = cuda::std::logical_or<>; };
// clang-format on

/// Whether CCCL's functor gives the same bits as `Op` on `T`, in any order. On floats it does not:
/// sums depend on the order, and `cuda::minimum` treats NaN and -0 differently.
template <class Op, class T>
concept exact_operation = built_in_operation<Op> && integer<T>;

/// The type in which CCCL's functor gets its operands. It is at least as wide as `int`, and unless
/// the operation compares it is unsigned, so that overflow wraps.
template <class Op, class T>
using cccl_operand =
    std::conditional_t<one_of<Op, minimum_op, maximum_op>, decltype(+T()), wrapping<T>>;

}  // namespace plenum::detail
