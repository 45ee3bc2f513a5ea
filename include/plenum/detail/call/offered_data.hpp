#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// Data that each rank of an island has at `offset` of its input. A rank either offers that input
/// for the others to read in place, or stages the data in its scratch buffer.
struct offered_data {
  /// The input of each island rank, or 0 if it stages. Null if all do.
  const std::uintptr_t* inputs = nullptr;
  std::size_t offset = 0;

  /// Where the data of `island_rank` is, given where it would be `staged`.
  PLENUM_HOST_DEVICE const std::byte* of(int island_rank, std::uintptr_t staged) const {
    const std::uintptr_t input = inputs != nullptr ? inputs[island_rank] : 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<const std::byte*>(input != 0 ? input + offset : staged);
  }
};

/// A copy of such data from the island rank `owner`.
struct fetch_job {
  single_copy staged;
  offered_data offered;
  int owner;

  PLENUM_HOST_DEVICE single_copy resolve() const {
    return {staged.to, offered.of(owner, address_of(staged.from)), staged.bytes};
  }
};

}  // namespace plenum::detail
