#pragma once

#include <plenum/interop/any_call.hpp>

namespace plenum::detail::nccl {

/// Whether the NCCL interface can ask for a reduction.
constexpr bool needs(data_type type, reduce_op op, bool is_scan) {
  using enum data_type;
  const bool is_integer = type == int8 || type == uint8 || (type >= int32 && type <= uint64);
  const bool is_real = type >= fp8_e4m3 && type <= float64;
  return !is_scan &&
         (op == reduce_op::mean ? is_real : op < reduce_op::mean && (is_integer || is_real));
}

}  // namespace plenum::detail::nccl
