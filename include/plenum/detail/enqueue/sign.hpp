#pragma once

#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/call/user_types.hpp>
#include <plenum/detail/enqueue/type_identity.hpp>
#include <plenum/detail/enqueue/value_digest.hpp>
#include <plenum/op/element.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/op/known_functors.hpp>

#include <cstdint>
#include <string>
#include <type_traits>

// Puts a call's element type, operation and initial value into its signature.

namespace plenum::detail {

/// The name of a user's type. A built-in type is identified by its code instead, because several
/// C++ types may share one code.
template <class T, bool IsUsers>
std::string name_if_users() {
  if constexpr (IsUsers) {
    return type_name<T>();
  } else {
    return {};
  }
}

template <class T, class Op>
std::uint32_t user_types_digest() {
  static const std::uint32_t number =
      user_types::add(name_if_users<T, element_code_of<T>() == element_code::user>(),
                      name_if_users<Op, !built_in_operation<Op>>());
  return number;
}

/// Fills in the part of a signature that follows from the element type and the operation. If `op`
/// wraps another operation, as in a call on a range, the wrapped operation and `T::value` are used.
template <class T, class Op = sum_op>
void sign_types(signature& call, const Op& op = {}) {
  if constexpr (requires { op.plenum_wrapped(); }) {
    sign_types<decltype(T::value)>(call, op.plenum_wrapped());
  } else {
    using canonical_op = canonical_t<T, Op>;
    call.element = element_code_of<T>();
    if constexpr (built_in_operation<canonical_op>) call.operation = canonical_op::code;
    if constexpr (!built_in_operation<canonical_op> || element_code_of<T>() == element_code::user) {
      std::uint64_t number = user_types_digest<std::remove_cv_t<T>, canonical_op>();
      if (const std::uint64_t value = value_identity<std::remove_cv_t<T>>(canonical<T>(op))) {
        number = (number + value) % user_types::mask + 1;
      }
      call.user_types = number & user_types::mask;
      call.declared_commutative = declared_commutative<Op>;
    }
  }
  call.element_bytes = sizeof(T);
}

/// The digest by which ranks compare an initial value. It is never 0, which means no value.
template <class T>
std::int32_t sign_init(const T& init) {
  return static_cast<std::int32_t>(value_digest(init) % INT32_MAX) + 1;
}

}  // namespace plenum::detail
