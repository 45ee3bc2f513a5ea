#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/call/collective.hpp>
#include <plenum/op/codes.hpp>
#include <plenum/op/scaled.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>

namespace plenum::detail {

/// Everything that the ranks of a call must agree on. It crosses shared memory and the network as
/// bytes, so it has no padding.
struct signature {
  /// The elements in one block. In a `_v` call it is 0, or a digest of the counts.
  std::uint64_t count = 0;
  std::uint32_t element_bytes = 0;
  std::uint32_t user_types : 31 =
      0;  ///< A digest of them; 0 if element and operation are built in.
  std::uint32_t declared_commutative : 1 = 0;  ///< Never set where both are built in.
  std::int32_t max_blocks = 0;
  /// The root. Calls without one keep a message's tag here, or a digest of an initial value or of
  /// what `collective::digested` names.
  std::int32_t root = 0;
  collective_id collective = {};
  element_code element = element_code::user;
  operation_code operation = operation_code::user;
  plenum::algorithm algorithm = plenum::algorithm::automatic;
  bool reproducible : 1 = false;
  bool captured : 1 = false;
  bool irregular : 1 = false;  ///< A `_v` call: each pair of ranks has its own count.
  bool narrowed : 1 = false;   ///< The elements are the wire format of floats.
  bool any_tag : 1 = false;    ///< A receive that selects every tag.
  bool scaled : 1 = false;     ///< The elements travel as a `scaled_tile`.
  bool has_fp8_codes : 1 = false;
  std::uint8_t unused : 1 = 0;

  const detail::pattern& pattern() const { return collective.pattern; }

  /// Of one block, as it travels.
  std::size_t bytes() const {
    if (!scaled) return count * element_bytes;
    return ceil_div(count, scaled_tile::values) * sizeof(scaled_tile);
  }

  /// What one pair of ranks must agree on, if `length` bytes go from one to the other.
  signature block_of(std::size_t length) const {
    signature block = *this;
    block.count = length / element_bytes;
    return block;
  }

  bool is_built_in() const { return operation != operation_code::user; }

  /// A built-in operation on a user's type calls that type's operator, which may not commute.
  bool commutes() const {
    return declared_commutative != 0 || (is_built_in() && element != element_code::user);
  }

  /// What stands for the call in a kernel's flags. It leaves out how the rank issues the call, and
  /// the block limit of a message, since ranks may differ in those. The lowest bit is clear, and
  /// the rest is neither all zeros nor all ones.
  std::uint32_t digest() const noexcept {
    signature compared = *this;
    compared.captured = false;
    if (collective.work == island_work::message) compared.max_blocks = 0;
    std::uint64_t words[4];
    std::memcpy(words, &compared, sizeof(words));
    std::uint64_t hash = 0;
    for (const std::uint64_t word : words) {
      hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
      hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9U;
      hash ^= hash >> 32;
    }
    return 2 * static_cast<std::uint32_t>(1 + hash % 0x7ffffffeU);
  }

  /// Whether bytes that have come over a network can be a signature.
  bool is_sound() const noexcept {
    return unused == 0 && !collective.pattern.unused &&
           collective.work <= island_work::own_algorithm && element <= element_code::complex128 &&
           operation <= operation_code::logical_or;
  }

  /// Compilers would compare the bit-fields one by one.
  friend bool operator==(const signature& a, const signature& b) noexcept {
    return std::memcmp(&a, &b, sizeof(a)) == 0;
  }
};
static_assert(sizeof(signature) == 32 && std::has_unique_object_representations_v<signature>);

/// "all_gather_v"
PLENUM_DECL std::string name_collective(const signature& call);
PLENUM_DECL std::string name_element(const signature& call);
PLENUM_DECL std::string name_operation(const signature& call);

/// The call much as its caller wrote it: "all_reduce(1024 x float, sum)".
PLENUM_DECL std::string to_string(const signature& call);

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/call/signature.ipp>
#endif
