#pragma once

#include <plenum/core/bytes.hpp>

#include <cstddef>
#include <cstring>

// `Ends` names what a reduce-copy reads and writes: `source(i)` for i < `sources()`, in the order
// of the fold, and `destination(i)` for i < `destinations()`. A destination may be a source.

namespace plenum::detail {

/// Reduces `Count` elements from `first` on. A fixed count and local totals are what lets a
/// compiler vectorise the loops at -O2, whatever the alignment.
template <std::size_t Count, class Reduction, class Ends>
void reduce_copy_block(const Reduction& reduction, const Ends& ends, std::size_t first) {
  using element = typename Reduction::element;
  const std::size_t offset = first * sizeof(element);
  const auto lifted = [](const std::byte* source, std::size_t i) {
    return Reduction::lift(load_as<element>(source + i * sizeof(element)));
  };

  raw_array<typename Reduction::accumulator, Count, cache_line> totals;
  const std::byte* const left = ends.source(0) + offset;
  if (ends.sources() == 1) {
    for (std::size_t i = 0; i < Count; ++i) totals.set(i, lifted(left, i));
  } else {
    const std::byte* const right = ends.source(1) + offset;
    for (std::size_t i = 0; i < Count; ++i) {
      const auto a = lifted(left, i);
      const auto b = lifted(right, i);
      totals.set(i, reduction.op(a, b));
    }
  }
  for (int next = 2; next < ends.sources(); ++next) {
    const std::byte* const right = ends.source(next) + offset;
    for (std::size_t i = 0; i < Count; ++i) {
      const auto a = totals.get(i);
      const auto b = lifted(right, i);
      totals.set(i, reduction.op(a, b));
    }
  }

  raw_array<element, Count, cache_line> results;
  for (std::size_t i = 0; i < Count; ++i) {
    results.set(i, Reduction::finish(totals.get(i), ends.sources()));
  }
  for (int next = 0; next < ends.destinations(); ++next) {
    std::memcpy(ends.destination(next) + offset, results.bytes, sizeof(results.bytes));
  }
}

/// Reduces elements [`first`, `last`) of every source into every destination.
template <class Reduction, class Ends>
void host_reduce_copy(const Reduction& reduction, const Ends& ends, std::size_t first,
                      std::size_t last) {
  constexpr std::size_t size = sizeof(typename Reduction::element);
  constexpr std::size_t block = ceil_div(4 * cache_line, size);
  for (; first + block <= last; first += block) reduce_copy_block<block>(reduction, ends, first);
  for (; first < last; ++first) reduce_copy_block<1>(reduction, ends, first);
}

}  // namespace plenum::detail
