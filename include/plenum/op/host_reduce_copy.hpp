#pragma once

#include <plenum/core/bytes.hpp>
#include <plenum/op/host_streaming.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <cstring>
#include <utility>

// `Ends` names what a reduce-copy reads and writes: `source(i)` for i < `sources()`, in the order
// of the fold, and `destination(i)` for i < `destinations()`. A destination may be a source.
// `terms()` is the number of ranks whose values the sources hold.

namespace plenum::detail {

/// Writes the `count` values that `get(i)` gives to each of `to`, and asks for its lines `ahead`. A
/// fixed pack that is read before it is written is what compilers vectorise at -O2, whatever may
/// alias.
template <std::size_t Pack, class Get, class... Pointers>
void store_packs(std::size_t count, std::size_t ahead, Get get, Pointers... to) {
  using value = decltype(get(0));
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    for (std::size_t first = 0; first < count; first += Pack) {
      const value pack[] = {get(first + I)...};
      const auto put = [&pack, ahead](std::byte* place) {
        prefetch(place, ahead);
        (store_as(place + I * sizeof(value), pack[I]), ...);
      };
      (put(to + first * sizeof(value)), ...);
    }
  }(std::make_index_sequence<Pack>());
}

/// How the results of a block reach memory.
struct delivery {
  std::size_t ahead = 0;  ///< The bytes by which to prefetch the destinations.
  bool streams = false;
};

/// Reduces `count` elements, in whole `Pack`s and no more than `Most`, from `first` on. It takes
/// one source after another, and with two it touches no memory but theirs and the destinations'.
template <std::size_t Pack, std::size_t Most, class Reduction, class Ends>
void reduce_copy_block(const Reduction& reduction, const Ends& ends, std::size_t first,
                       std::size_t count, delivery way) {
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
  const auto keep = [&](auto terms) { store_packs<Pack>(count, 0, terms, totals.bytes()); };
  [[maybe_unused]] const auto deliver = [&](auto terms) {
    constexpr std::size_t size = sizeof(Reduction::finish(terms(0), 0));
    static_assert(size <= sizeof(total(0)), "results take the place of their totals");
    const auto place = [&](int i) { return ends.destination(i) + first * size; };
    std::byte* const front = way.streams ? totals.bytes() : place(0);
    store_packs<Pack>(
        count, way.ahead,
        [terms, ranks](std::size_t i) { return Reduction::finish(terms(i), ranks); }, front,
        way.streams ? front : place(ends.destinations() - 1));
    for (int next = 0; way.streams && next < ends.destinations(); ++next) {
      streaming_stores::copy(place(next), front, count * size);
    }
    for (int next = 1; !way.streams && next < ends.destinations() - 1; ++next) {
      std::memcpy(place(next), front, count * size);
    }
  };
  [[maybe_unused]] const auto deliver_prefix = [&](int rank) {
    store_packs<Pack>(
        count, way.ahead,
        [total, rank](std::size_t i) { return Reduction::finish(total(i), rank + 1); },
        ends.destination(rank) + offset);
  };

  if constexpr (seeded<Reduction>) {
    // A source is read before its own destination is written, since they may be one.
    decltype(totals) next_totals;
    keep([seed = reduction.seed()](std::size_t /*i*/) { return seed; });
    for (int next = 0; next < sources - 1; ++next) {
      store_packs<Pack>(count, 0, combined(total, source(next)), next_totals.bytes());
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

/// Reduces elements [`first`, `last`) of every source into every destination. If it `streams`,
/// the caller holds `streaming_stores`.
template <class Reduction, class Ends>
void host_reduce_copy(const Reduction& reduction, const Ends& ends, std::size_t first,
                      std::size_t last, bool streams = false) {
  constexpr std::size_t size = sizeof(typename Reduction::element);
  constexpr std::size_t pack = ceil_div(32, size);
  constexpr std::size_t block =
      ceil_div(2 * kibibyte, pack * sizeof(typename Reduction::accumulator)) * pack;
  // Reads and streaming stores overlap only if they take short turns.
  constexpr std::size_t short_block = round_up(ceil_div(block, 2), pack);
  constexpr std::size_t write_ahead = 512;
  constexpr std::size_t read_ahead = 2 * kibibyte;
  while (last - first >= pack) {
    const std::size_t count = lesser(streams ? short_block : block, (last - first) / pack * pack);
    for (int next = 0; streams && next < ends.sources(); ++next) {
      prefetch(ends.source(next) + first * size, read_ahead, count * size);
    }
    // What lies past the end may be another rank's to write.
    const bool looks_ahead = !streams && (last - first - count) * size >= write_ahead;
    reduce_copy_block<pack, block>(reduction, ends, first, count,
                                   {looks_ahead ? write_ahead : 0, streams});
    first += count;
  }
  if constexpr (pack > 1) {
    if (first < last) reduce_copy_block<1, pack>(reduction, ends, first, last - first, {});
  }
}

}  // namespace plenum::detail
