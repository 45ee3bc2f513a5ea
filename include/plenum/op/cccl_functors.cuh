#pragma once

#include <plenum/op/known_functors.hpp>

#include <cuda/functional>
#include <cuda/std/functional>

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
// clang-format on

}  // namespace plenum::detail
