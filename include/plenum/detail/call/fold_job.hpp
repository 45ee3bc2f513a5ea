#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/offered_data.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// What a vector holds. Accumulators are partial results, which may be wider than the elements.
enum class holding { elements, accumulators };

/// The vectors that a fold reads, in order: at `first + i * stride`, or at `first + table[i]`,
/// unless they are `offered`.
struct operands {
  const std::uintptr_t* table = nullptr;
  std::uintptr_t first = 0;
  std::uintptr_t stride = 0;
  int count = 1;
  offered_data offered = {};

  PLENUM_HOST_DEVICE static operands row(const std::byte* first, std::size_t stride, int count) {
    return {nullptr, address_of(first), stride, count};
  }
  PLENUM_HOST_DEVICE static operands pair(const std::byte* left, const std::byte* right) {
    return row(left, address_of(right) - address_of(left), 2);
  }

  /// No vectors. The fold then yields the initial value of an exclusive scan.
  static operands seed() { return row(nullptr, 0, 0); }

  PLENUM_HOST_DEVICE const std::byte* operator[](int i) const {
    const std::uintptr_t start =
        table != nullptr ? table[i] : static_cast<std::uintptr_t>(i) * stride;
    return offered.of(i, start + first);
  }
};

/// One step of a reduction: combines several vectors, element by element, into one.
struct fold_job {
  operands from;
  holding from_holds = holding::elements;
  std::byte* to = nullptr;  ///< May be one of the operands, if both hold the same type.
  holding to_holds = holding::elements;
  std::size_t count = 0;
  int ranks = 0;  ///< The number of ranks in the call, by which a mean divides.

  PLENUM_HOST_DEVICE int sources() const { return from.count; }
  int terms() const { return ranks; }
  PLENUM_HOST_DEVICE static int destinations() { return 1; }
  PLENUM_HOST_DEVICE const std::byte* source(int i) const { return from[i]; }
  PLENUM_HOST_DEVICE std::byte* destination(int /*i*/) const { return to; }
};

}  // namespace plenum::detail
