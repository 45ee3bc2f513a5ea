#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/codes.hpp>
#include <plenum/op/element.hpp>

#include <concepts>
#include <type_traits>

namespace plenum {
namespace detail {

/// Arithmetic in this type wraps, and is not promoted to a signed `int`.
template <class T>
using wrapping = std::common_type_t<unsigned_of<sizeof(T)>, unsigned>;

/// IEEE 754's `minimum` and `maximum`: a NaN wins, and -0 is less than +0.
template <bool Least, class Float>
PLENUM_HOST_DEVICE Float ieee_extremum(Float a, Float b) {
  using bits = unsigned_of<sizeof(Float)>;
  const auto a_bits = load_as<bits>(&a);
  const auto b_bits = load_as<bits>(&b);
  const bits tie = Least ? a_bits | b_bits : a_bits & b_bits;
  const bool a_is_nan = a != a;  // NOLINT(misc-redundant-expression)
  const bool a_is_beyond = Least ? a < b : b < a;
  const bits winner = (a_is_nan | a_is_beyond) ? a_bits : b_bits;
  const bits result = a == b ? tie : winner;
  return load_as<Float>(&result);
}

struct sum_op {
  static constexpr operation_code code = operation_code::sum;

  PLENUM_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x + x; }
  PLENUM_HOST_DEVICE T operator()(const T& a, const T& b) const {
    if constexpr (integer<T>) {
      return static_cast<T>(static_cast<wrapping<T>>(a) + static_cast<wrapping<T>>(b));
    } else {
      return static_cast<T>(a + b);
    }
  }
};

struct product_op {
  static constexpr operation_code code = operation_code::product;

  PLENUM_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x * x; }
  PLENUM_HOST_DEVICE T operator()(const T& a, const T& b) const {
    if constexpr (integer<T>) {
      return static_cast<T>(static_cast<wrapping<T>>(a) * static_cast<wrapping<T>>(b));
    } else {
      return static_cast<T>(a * b);
    }
  }
};

template <bool Least>
struct extremum_op {
  static constexpr operation_code code = Least ? operation_code::minimum : operation_code::maximum;

  PLENUM_EITHER_SIDE
  template <class T>
    requires requires(const T& x) { x < x; }
  PLENUM_HOST_DEVICE T operator()(const T& a, const T& b) const {
    if constexpr (one_of<T, float, double>) {
      return ieee_extremum<Least>(a, b);
    } else if constexpr (std::floating_point<T>) {
      const bool b_wins_tie = (__builtin_signbit(b) != 0) == Least;  // of -0 and +0
      const bool b_is_beyond = Least ? b < a : a < b;
      const bool b_is_nan = b != b;  // NOLINT(misc-redundant-expression)
      return b_is_nan || b_is_beyond || (a == b && b_wins_tie) ? b : a;
    } else {
      const bool b_is_beyond = Least ? b < a : a < b;
      return b_is_beyond ? b : a;
    }
  }
};

using minimum_op = extremum_op<true>;
using maximum_op = extremum_op<false>;

/// A sum followed by a division, so it has no call operator.
struct mean_op {
  static constexpr operation_code code = operation_code::mean;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator.
#define PLENUM_DEFINE_OPERATION(name, symbol)                       \
  struct name##_op {                                                \
    static constexpr operation_code code = operation_code::name;    \
    PLENUM_EITHER_SIDE                                              \
    template <class T>                                              \
      requires requires(const T& x) { static_cast<T>(x symbol x); } \
    PLENUM_HOST_DEVICE T operator()(const T& a, const T& b) const { \
      return static_cast<T>(a symbol b);                            \
    }                                                               \
  }
// NOLINTEND(bugprone-macro-parentheses)

PLENUM_DEFINE_OPERATION(bit_and, &);
PLENUM_DEFINE_OPERATION(bit_or, |);
PLENUM_DEFINE_OPERATION(bit_xor, ^);
PLENUM_DEFINE_OPERATION(logical_and, &&);
PLENUM_DEFINE_OPERATION(logical_or, ||);

#undef PLENUM_DEFINE_OPERATION

template <class Op>
concept built_in_operation =
    one_of<Op, sum_op, product_op, minimum_op, maximum_op, mean_op, bit_and_op, bit_or_op,
           bit_xor_op, logical_and_op, logical_or_op>;

template <class Op>
concept logical_operation = one_of<Op, logical_and_op, logical_or_op>;

template <class Op>
struct commutative_op {
  Op op;
};

}  // namespace detail

/// `a + b`. Integers wrap, signed ones too.
PLENUM_CONSTANT detail::sum_op sum;
/// `a * b`. Integers wrap, signed ones too.
PLENUM_CONSTANT detail::product_op product;
/// The least value. A NaN on any rank gives NaN, and -0 is less than +0.
PLENUM_CONSTANT detail::minimum_op minimum;
/// The greatest value. A NaN on any rank gives NaN, and +0 is greater than -0.
PLENUM_CONSTANT detail::maximum_op maximum;
/// The sum divided by the number of its terms. For integers it never overflows, and rounds to zero.
PLENUM_CONSTANT detail::mean_op mean;
/// `a & b`.
PLENUM_CONSTANT detail::bit_and_op bit_and;
/// `a | b`.
PLENUM_CONSTANT detail::bit_or_op bit_or;
/// `a ^ b`.
PLENUM_CONSTANT detail::bit_xor_op bit_xor;
/// `a && b`, as 0 or 1.
PLENUM_CONSTANT detail::logical_and_op logical_and;
/// `a || b`, as 0 or 1.
PLENUM_CONSTANT detail::logical_or_op logical_or;

/// Declares that `op(a, b)` equals `op(b, a)`, which lets a collective combine ranks out of order.
PLENUM_EITHER_SIDE
template <class Op>
PLENUM_HOST_DEVICE constexpr detail::commutative_op<Op> commutative(Op op) {
  return {static_cast<Op&&>(op)};
}

}  // namespace plenum
