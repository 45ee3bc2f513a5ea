#pragma once

#include <plenum/core/config.hpp>

#include <cstddef>
#include <utility>

namespace plenum {

/// One row of an all-reduce, as the functor of `after_rows` gets it.
template <class T, class Out = T>
struct row {
  /// Its number in the call.
  std::size_t index;

  /// How many elements it has.
  std::size_t size;

  /// Its results. If `Out` is `T`, they are in the call's output, and so this equals `out`.
  const T* sums;

  /// Its part of the call's output.
  Out* out;
};

namespace detail {

template <class Function>
struct row_hook {
  std::size_t length;
  Function function;
};

}  // namespace detail

/// An option of `all_reduce`: call `function(block, row)` on each `row` of `length` results on this
/// rank. The call's output may then have another element type than its input.
///
/// All threads of a block make that call together. They are 512 on the device, and one on the host.
/// Take `block` as `const auto&`. It has the constant `threads`, the caller's number `thread()`, a
/// barrier `sync()`, and `reduce(value, op)`, which gives every thread the reduction of all values.
template <class Function>
constexpr detail::row_hook<Function> after_rows(std::size_t length, Function function) {
  return {length, std::move(function)};
}

}  // namespace plenum
