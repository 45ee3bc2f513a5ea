#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/call/user_types.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace plenum::detail {

std::string name_collective(const signature& call) {
  const collective_text* const known = digest_table<collective_text>::find(call.collective.bits());
  return concat(
      known != nullptr ? known->name : concat("a collective with digest ", call.collective.bits()),
      call.irregular ? "_v" : "");
}

std::string name_element(const signature& call) {
  constexpr std::string_view names[] = {
      "",         "bool",        "byte",           "int8",           "uint8",     "int16",
      "uint16",   "int32",       "uint32",         "int64",          "uint64",    "fp8_e4m3",
      "fp8_e5m2", "half",        "half2",          "bfloat16",       "bfloat162", "float",
      "double",   "long double", "complex<float>", "complex<double>"};
  if (call.element != element_code::user) {
    return std::string(names[static_cast<std::size_t>(call.element)]);
  }
  if (const user_types* const known = digest_table<user_types>::find(call.user_types)) {
    return known->element;
  }
  return concat("a type of ", call.element_bytes, " bytes with digest ", call.user_types);
}

std::string name_operation(const signature& call) {
  constexpr std::string_view names[] = {"",        "sum",         "product",   "minimum",
                                        "maximum", "mean",        "bit_and",   "bit_or",
                                        "bit_xor", "logical_and", "logical_or"};
  std::string name(names[static_cast<std::size_t>(call.operation)]);
  if (!call.is_built_in()) {
    const user_types* const known = digest_table<user_types>::find(call.user_types);
    name = known != nullptr ? known->functor : concat("a functor with digest ", call.user_types);
  }
  return call.declared_commutative != 0 ? concat("commutative(", name, ")") : name;
}

inline std::string name_arguments(const signature& call) {
  const pattern& kind = call.pattern();
  const bool has_count = !call.irregular && call.collective.work != island_work::device_counts &&
                         (call.collective.work != island_work::none || call.count != 0);
  std::string text = concat(has_count ? concat(call.count, " x ") : "", name_element(call));
  if (call.irregular && call.count != 0) text += concat(", counts with digest ", call.count);
  if (kind.has_root()) text += concat(", root ", call.root);
  if (kind.folds) text += concat(", ", name_operation(call));
  if (call.collective.work == island_work::message) {
    text += call.any_tag ? ", any_tag" : concat(", tag{", call.root, "}");
  }
  const collective_text* const known = digest_table<collective_text>::find(call.collective.bits());
  if (known != nullptr && !known->digested.empty()) {
    text += concat(", ", known->digested, " with digest ", static_cast<std::uint32_t>(call.root));
  }
  if (kind.folds && !kind.has_root() && call.root != 0) {
    text += concat(", an init with digest ", call.root);
  } else if (kind.has_init) {
    text += ", no init";
  }
  if (call.narrowed) text += ", as the wire format of floats";
  if (call.reproducible) text += ", reproducible";
  if (call.scaled) {
    text += concat(", wire<scaled<", call.has_fp8_codes ? "fp8_e4m3" : "int8", ">>");
  } else if (call.algorithm != algorithm::automatic) {
    text += concat(", algorithm::", plenum::to_string(call.algorithm));
  }
  if (call.max_blocks != 0) text += concat(", max_blocks{", call.max_blocks, "}");
  return text;
}

std::string to_string(const signature& call) {
  return concat(name_collective(call), "(", call.element_bytes == 0 ? "" : name_arguments(call),
                call.captured ? ") in a graph capture" : ")");
}

}  // namespace plenum::detail
