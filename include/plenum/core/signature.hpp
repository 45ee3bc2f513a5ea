#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/core/error.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace plenum::detail {

enum class collective_code : std::uint8_t { barrier, all_reduce, share };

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

enum class operation_code : std::uint8_t {
  user,
  user_commutative,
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

/// All that the ranks of a call must agree on.
struct signature {
  std::uint64_t count = 0;
  std::uint32_t element_bytes = 0;
  std::uint32_t operation_bytes = 0;  ///< Of a user's functor.
  std::int32_t max_blocks = 0;
  collective_code collective = collective_code::barrier;
  element_code element = element_code::user;
  operation_code operation = operation_code::user;
  plenum::algorithm algorithm = plenum::algorithm::automatic;
  bool reproducible = false;
  bool captured = false;

  std::size_t bytes() const { return count * element_bytes; }
  bool commutes() const { return operation != operation_code::user; }

  friend bool operator==(const signature&, const signature&) = default;
};

inline std::string name_element(const signature& call) {
  constexpr std::string_view names[] = {
      "",         "bool",        "byte",           "int8",           "uint8",     "int16",
      "uint16",   "int32",       "uint32",         "int64",          "uint64",    "fp8_e4m3",
      "fp8_e5m2", "half",        "half2",          "bfloat16",       "bfloat162", "float",
      "double",   "long double", "complex<float>", "complex<double>"};
  if (call.element == element_code::user) return concat("a type of ", call.element_bytes, " bytes");
  return std::string(names[static_cast<std::size_t>(call.element)]);
}

inline std::string name_operation(const signature& call) {
  constexpr std::string_view names[] = {"a functor",   "a commutative functor",
                                        "sum",         "product",
                                        "minimum",     "maximum",
                                        "mean",        "bit_and",
                                        "bit_or",      "bit_xor",
                                        "logical_and", "logical_or"};
  std::string name(names[static_cast<std::size_t>(call.operation)]);
  if (call.operation_bytes != 0) name += concat(" of ", call.operation_bytes, " bytes");
  return name;
}

/// The call much as its caller wrote it: "all_reduce(1024 x float, sum)".
inline std::string to_string(const signature& call) {
  if (call.collective == collective_code::share) return "buffer() or register_memory()";
  std::string text = "barrier(";
  if (call.collective == collective_code::all_reduce) {
    text = concat("all_reduce(", call.count, " x ", name_element(call), ", ", name_operation(call));
    if (call.reproducible) text += ", reproducible";
    if (call.algorithm != algorithm::automatic) {
      text += concat(", algorithm::", plenum::to_string(call.algorithm));
    }
    if (call.max_blocks != 0) text += concat(", max_blocks{", call.max_blocks, "}");
  }
  return text + (call.captured ? ") in a graph capture" : ")");
}

}  // namespace plenum::detail
