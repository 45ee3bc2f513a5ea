#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/call/user_types.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace plenum::detail {

enum class collective_code : std::uint8_t {
  barrier,
  share,
  channel,
  message,
  dispatch,
  plan,
  all_reduce,
  reduce,
  broadcast,
  inclusive_scan,
  exclusive_scan,
  reduce_scatter,
  all_gather,
  gather,
  scatter,
  all_to_all,
};

/// How a collective connects its ranks.
struct pattern {
  std::string_view name;
  bool folds = false;          ///< Whether a rank combines what it gets, or keeps each apart.
  bool from_root = false;      ///< Whether only the root has an input.
  bool to_root = false;        ///< Whether only the root has an output.
  bool splits_input = false;   ///< Whether an input has a block for each rank.
  bool splits_output = false;  ///< Whether an output has a block from each rank.
  bool is_scan = false;        ///< Whether a rank gets nothing from higher ones.

  constexpr bool has_root() const { return from_root || to_root; }
  constexpr bool has_blocks() const { return splits_input || splits_output; }
};

inline constexpr pattern patterns[] = {
    {.name = "barrier"},
    {.name = "buffer() or register_memory"},
    {.name = "channel"},
    {.name = "message"},
    {.name = "all_to_all_v with device counts", .splits_input = true, .splits_output = true},
    {.name = "execute"},
    {.name = "all_reduce", .folds = true},
    {.name = "reduce", .folds = true, .to_root = true},
    {.name = "broadcast", .from_root = true},
    {.name = "inclusive_scan", .folds = true, .is_scan = true},
    {.name = "exclusive_scan", .folds = true, .is_scan = true},
    {.name = "reduce_scatter", .folds = true, .splits_input = true},
    {.name = "all_gather", .splits_output = true},
    {.name = "gather", .to_root = true, .splits_output = true},
    {.name = "scatter", .from_root = true, .splits_input = true},
    {.name = "all_to_all", .splits_input = true, .splits_output = true},
};

constexpr const pattern& pattern_of(collective_code code) {
  return patterns[static_cast<std::size_t>(code)];
}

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
  std::uint64_t count = 0;  ///< Of a block. If irregular, 0 or a digest of the counts.
  std::uint32_t element_bytes = 0;
  std::uint32_t user_types : 31 = 0;  ///< Their digest; 0 if element and operation are built in.
  std::uint32_t declared_commutative : 1 = 0;  ///< Never set where both are built in.
  std::int32_t max_blocks = 0;
  /// Or a message's tag, or a digest of a plan, of a channel's options or of an initial value.
  std::int32_t root = 0;
  collective_code collective = collective_code::barrier;
  element_code element = element_code::user;
  operation_code operation = operation_code::user;
  plenum::algorithm algorithm = plenum::algorithm::automatic;
  bool reproducible = false;
  bool captured = false;
  bool irregular = false;  ///< Whether each pair of ranks has a count of its own.
  bool narrowed = false;   ///< Whether its elements stand for floats.

  const detail::pattern& pattern() const { return pattern_of(collective); }

  std::size_t bytes() const { return count * element_bytes; }
  /// What one pair of ranks must agree on, if `length` bytes go from one to the other.
  signature block_of(std::size_t length) const {
    signature block = *this;
    block.count = length / element_bytes;
    return block;
  }

  bool is_built_in() const { return operation != operation_code::user; }

  /// A user's type has its own operators, and the `*` of a matrix does not commute.
  bool commutes() const {
    return declared_commutative != 0 || (is_built_in() && element != element_code::user);
  }

  /// Whether bytes that have come over a network are a signature.
  bool is_sound() const noexcept {
    for (const bool* flag : {&reproducible, &captured, &irregular, &narrowed}) {
      if (*reinterpret_cast<const unsigned char*>(flag) > 1) return false;
    }
    return collective <= collective_code::all_to_all && element <= element_code::complex128 &&
           operation <= operation_code::logical_or;
  }

  friend bool operator==(const signature&, const signature&) = default;
};

inline std::string name_element(const signature& call) {
  constexpr std::string_view names[] = {
      "",         "bool",        "byte",           "int8",           "uint8",     "int16",
      "uint16",   "int32",       "uint32",         "int64",          "uint64",    "fp8_e4m3",
      "fp8_e5m2", "half",        "half2",          "bfloat16",       "bfloat162", "float",
      "double",   "long double", "complex<float>", "complex<double>"};
  if (call.element != element_code::user) {
    return std::string(names[static_cast<std::size_t>(call.element)]);
  }
  if (const user_types* const known = user_types::find(call.user_types)) return known->element();
  return concat("a type of ", call.element_bytes, " bytes with digest ", call.user_types);
}

inline std::string name_operation(const signature& call) {
  constexpr std::string_view names[] = {"",        "sum",         "product",   "minimum",
                                        "maximum", "mean",        "bit_and",   "bit_or",
                                        "bit_xor", "logical_and", "logical_or"};
  std::string name(names[static_cast<std::size_t>(call.operation)]);
  if (!call.is_built_in()) {
    const user_types* const known = user_types::find(call.user_types);
    name = known != nullptr ? known->functor() : concat("a functor with digest ", call.user_types);
  }
  return call.declared_commutative != 0 ? concat("commutative(", name, ")") : name;
}

inline std::string name_arguments(const signature& call) {
  const bool has_count = !call.irregular && call.collective != collective_code::dispatch;
  std::string text = concat(!has_count ? "" : concat(call.count, " x "), name_element(call));
  if (call.irregular && call.count != 0) text += concat(", counts with digest ", call.count);
  if (call.pattern().has_root()) text += concat(", root ", call.root);
  if (call.pattern().folds) text += concat(", ", name_operation(call));
  if (call.collective == collective_code::message) text += concat(", tag{", call.root, "}");
  if (call.collective == collective_code::plan || call.collective == collective_code::channel) {
    text += concat(call.collective == collective_code::plan ? ", a plan" : ", options",
                   " with digest ", static_cast<std::uint32_t>(call.root));
  }
  if (call.pattern().folds && !call.pattern().has_root() && call.root != 0) {
    text += concat(", an init with digest ", call.root);
  } else if (call.collective == collective_code::exclusive_scan) {
    text += ", no init";
  }
  if (call.narrowed) text += ", as the wire format of floats";
  if (call.reproducible) text += ", reproducible";
  if (call.algorithm != algorithm::automatic) {
    text += concat(", algorithm::", plenum::to_string(call.algorithm));
  }
  if (call.max_blocks != 0) text += concat(", max_blocks{", call.max_blocks, "}");
  return text;
}

/// The call much as its caller wrote it: "all_reduce(1024 x float, sum)".
inline std::string to_string(const signature& call) {
  const bool has_arguments =
      call.collective != collective_code::barrier && call.collective != collective_code::share;
  return concat(call.pattern().name, call.irregular ? "_v(" : "(",
                has_arguments ? name_arguments(call) : "",
                call.captured ? ") in a graph capture" : ")");
}

}  // namespace plenum::detail
