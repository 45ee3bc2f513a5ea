#pragma once

#include <cstdint>

namespace plenum::detail {

/// Names a built-in element type in a signature.
enum class element_code : std::uint8_t {
  user,
  boolean,
  byte,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  fp8_e4m3,
  fp8_e5m2,
  half,
  half2,
  bfloat16,
  bfloat162,
  float32,
  float64,
  long_double,
  complex64,
  complex128,
};

/// Names a built-in operation in a signature.
enum class operation_code : std::uint8_t {
  user,
  sum,
  product,
  minimum,
  maximum,
  mean,
  bit_and,
  bit_or,
  bit_xor,
  logical_and,
  logical_or,
};

}  // namespace plenum::detail
