#pragma once

#include <plenum/core/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

// `Ends` names what a reduce-copy reads and writes: `source(i)` for i < `sources()`, in the order
// of the fold, and `destination(i)` for i < `destinations()`. A destination may be a source.
// `terms()` is the number of ranks whose values the sources hold.

namespace plenum::detail {

/// Calls `put(offset, values)` for each `Pack` of the `count` values that `get(i)` gives. A fixed
/// pack that is read before it is written is what compilers vectorise at -O2, whatever may alias.
template <std::size_t Pack, class Get, class Put>
void for_each_pack(std::size_t count, Get get, Put put) {
  using value = decltype(get(0));
  for (std::size_t first = 0; first < count; first += Pack) {
    const auto gather = [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::array<value, Pack>{get(first + I)...};
    };
    put(first * sizeof(value), gather(std::make_index_sequence<Pack>()));
  }
}

/// Reduces `count` elements, in whole `Pack`s and no more than `Most`, from `first` on. It takes
/// one source after another, and with two it touches no memory but theirs and the destinations'.
template <std::size_t Pack, std::size_t Most, class Reduction, class Ends>
void reduce_copy_block(const Reduction& reduction, const Ends& ends, std::size_t first,
                       std::size_t count) {
  using element = typename Reduction::element;
  const std::size_t offset = first * sizeof(element);
  const int sources = ends.sources();
  const int ranks = ends.terms();
  raw_array<typename Reduction::accumulator, Most, cache_line> totals;

  const auto total = [&totals](std::size_t i) { return totals.get(i); };
  const auto source = [&](int rank) {
    return [from = ends.source(rank) + offset](std::size_t i) {
      return Reduction::lift(load_as<element>(from + i * sizeof(element)));
    };
  };
  const auto combined = [&](auto left, auto right) {
    return [&reduction, left, right](std::size_t i) -> typename Reduction::accumulator {
      const auto a = left(i);
      const auto b = right(i);
      return reduction.op(a, b);
    };
  };
  const auto keep = [&](auto terms) {
    for_each_pack<Pack>(count, terms, [&totals](std::size_t at, const auto& values) {
      store_as(totals.bytes() + at, values);
    });
  };
  [[maybe_unused]] const auto deliver = [&](auto terms) {
    constexpr std::size_t size = sizeof(Reduction::finish(terms(0), 0));
    std::byte* const front = ends.destination(0) + first * size;
    std::byte* const back = ends.destination(ends.destinations() - 1) + first * size;
    for_each_pack<Pack>(
        count, [terms, ranks](std::size_t i) { return Reduction::finish(terms(i), ranks); },
        [front, back](std::size_t at, const auto& values) {
          store_as(front + at, values);
          store_as(back + at, values);
        });
    for (int next = 1; next < ends.destinations() - 1; ++next) {
      std::memcpy(ends.destination(next) + first * size, front, count * size);
    }
  };

  [[maybe_unused]] const auto deliver_prefix = [&](int rank) {
    std::byte* const to = ends.destination(rank) + offset;
    for_each_pack<Pack>(
        count, [total, rank](std::size_t i) { return Reduction::finish(total(i), rank + 1); },
        [to](std::size_t at, const auto& values) { store_as(to + at, values); });
  };

  if constexpr (seeded<Reduction>) {
    // A source is read before its own destination is written, since they may be one.
    decltype(totals) next_totals;
    keep([seed = reduction.seed()](std::size_t /*i*/) { return seed; });
    for (int next = 0; next < sources - 1; ++next) {
      for_each_pack<Pack>(count, combined(total, source(next)),
                          [&next_totals](std::size_t at, const auto& values) {
                            store_as(next_totals.bytes() + at, values);
                          });
      deliver_prefix(next);
      std::memcpy(totals.bytes(), next_totals.bytes(), count * sizeof(total(0)));
    }
    deliver_prefix(sources - 1);
  } else if constexpr (prefix<Reduction>) {
    for (int next = 0; next < sources; ++next) {
      next == 0 ? keep(source(0)) : keep(combined(total, source(next)));
      deliver_prefix(next);
    }
  } else if (sources == 1) {
    deliver(source(0));
  } else if (sources == 2) {
    deliver(combined(source(0), source(1)));
  } else {
    keep(combined(source(0), source(1)));
    for (int next = 2; next < sources - 1; ++next) keep(combined(total, source(next)));
    deliver(combined(total, source(sources - 1)));
  }
}

/// Reduces elements [`first`, `last`) of every source into every destination.
template <class Reduction, class Ends>
void host_reduce_copy(const Reduction& reduction, const Ends& ends, std::size_t first,
                      std::size_t last) {
  constexpr std::size_t pack = ceil_div(32, sizeof(typename Reduction::element));
  constexpr std::size_t block =
      ceil_div(2 * kibibyte, pack * sizeof(typename Reduction::accumulator)) * pack;
  while (last - first >= pack) {
    const std::size_t count = lesser(block, (last - first) / pack * pack);
    reduce_copy_block<pack, block>(reduction, ends, first, count);
    first += count;
  }
  if constexpr (pack > 1) {
    if (first < last) reduce_copy_block<1, pack>(reduction, ends, first, last - first);
  }
}

}  // namespace plenum::detail
