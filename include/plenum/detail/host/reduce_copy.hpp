#pragma once

#include <plenum/detail/host/streaming_stores.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstring>
#include <utility>

// `Pointers` names what a reduce-copy reads and writes: `source(i)` for i < `sources()`, in the
// order of the fold, and `destination(i)` for i < `destinations()`. A destination may be a source.
// `terms()` is the number of ranks whose values the sources hold.

namespace plenum::detail {

/// Writes the `count` values `get(i)` to each of `to`, and prefetches `ahead` bytes further on. It
/// reads a pack of fixed size before it writes any of it, because compilers vectorise that at -O2
/// even if the pointers may alias.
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

/// Whether a reduction adds `float`s or `double`s as they are.
template <class Reduction, class Number = typename Reduction::element>
concept adds_reals = (std::same_as<Number, float> || std::same_as<Number, double>) &&
                     std::same_as<Number, typename Reduction::accumulator> &&
                     std::same_as<decltype(Reduction::op), sum_op>;

/// Sums `bytes` of all sources in runs of `sizeof...(I)` 16-byte vectors. A run reads every source,
/// so that the processor fetches their cache lines in parallel. The vectors are explicit because
/// compilers do not reliably vectorise such a loop.
template <class Number, class Pointers, std::size_t... I>
void add_in_registers(std::byte* totals, const Pointers& pointers, std::size_t offset,
                      std::size_t bytes, std::index_sequence<I...> /*run*/) {
  // NOLINTNEXTLINE(modernize-use-using): an alias may lose the attributes.
  typedef Number vector __attribute__((vector_size(16), aligned(1), may_alias));
  for (std::size_t at = 0; at < bytes; at += sizeof...(I) * sizeof(vector)) {
    const auto run_of = [&](int rank) { return pointers.source(rank) + offset + at; };
    const std::byte* run = run_of(0);
    vector sums[] = {reinterpret_cast<const vector*>(run)[I]...};
    for (int next = 1; next < pointers.sources(); ++next) {
      run = run_of(next);
      ((sums[I] += reinterpret_cast<const vector*>(run)[I]), ...);
    }
    ((reinterpret_cast<vector*>(totals + at)[I] = sums[I]), ...);
  }
}

/// How the results of a block reach memory.
struct store_policy {
  std::size_t ahead = 0;  ///< The bytes by which to prefetch the destinations.
  bool streams = false;
};

/// Reduces `count` elements from `first` on. `count` is a multiple of `Pack`, and at most `Most`.
/// It takes one source after another. With two sources it needs no temporary storage.
template <std::size_t Pack, std::size_t Most, class Reduction, class Pointers>
struct block_reducer {
  using element = typename Reduction::element;
  using accumulator = typename Reduction::accumulator;
  using block = raw_array<accumulator, Most, cache_line>;

  const Reduction& reduction;
  const Pointers& pointers;
  std::size_t first;
  std::size_t count;
  store_policy policy;

  void run() const {
    block totals;
    const int last = pointers.sources() - 1;
    if constexpr (seeded<Reduction>) {
      // A source is read before its own destination is written, since the two may be the same.
      block temp_storage;
      block* before = &totals;
      block* after = &temp_storage;
      keep(totals, [seed = reduction.seed()](std::size_t /*i*/) { return seed; });
      for (int next = 0; next <= last; ++next, std::swap(before, after)) {
        if (next != last) keep(*after, combined(held(*before), source(next)));
        store_prefix(held(*before), next, *before);
      }
    } else if constexpr (prefix<Reduction>) {
      block temp_storage;
      for (int next = 0; next <= last; ++next) {
        next == 0 ? keep(totals, source(0)) : keep(totals, combined(held(totals), source(next)));
        store_prefix(held(totals), next, temp_storage);
      }
    } else if (last == 0) {
      store_results(source(0), totals);
    } else if (last == 1) {
      store_results(combined(source(0), source(1)), totals);
    } else {
      fold_many(totals);
    }
  }

 private:
  static constexpr std::size_t result_size =
      sizeof(Reduction::finish(std::declval<const accumulator&>(), 0));
  static_assert(result_size <= sizeof(accumulator), "results take the place of their totals");

  // Each `terms` below is a function from an index to an accumulator.

  static auto held(const block& totals) {
    return [&totals](std::size_t i) { return totals.get(i); };
  }

  auto source(int rank) const {
    return [from = pointers.source(rank) + first * sizeof(element)](std::size_t i) {
      return Reduction::lift(load_as<element>(from + i * sizeof(element)));
    };
  }

  auto combined(auto left, auto right) const {
    return [&op = reduction.op, left, right](std::size_t i) -> accumulator {
      const auto a = left(i);
      const auto b = right(i);
      return op(a, b);
    };
  }

  static auto finished(auto terms, int ranks) {
    return [terms, ranks](std::size_t i) { return Reduction::finish(terms(i), ranks); };
  }

  std::byte* place(int rank) const { return pointers.destination(rank) + first * result_size; }

  void keep(block& totals, auto terms) const { store_packs<Pack>(count, 0, terms, totals.bytes()); }

  void fold_many(block& totals) const {
    if constexpr (adds_reals<Reduction> && Pack > 1) {
      constexpr std::size_t vectors = 8;
      const std::size_t bytes = count * sizeof(element);
      // With fewer sources, the extra pass over the totals costs more than it saves.
      if (pointers.sources() > 5 && bytes % (16 * vectors) == 0) {
        add_in_registers<element>(totals.bytes(), pointers, first * sizeof(element), bytes,
                                  std::make_index_sequence<vectors>());
        return store_results(held(totals), totals);
      }
    }
    const int last = pointers.sources() - 1;
    keep(totals, combined(source(0), source(1)));
    for (int next = 2; next < last; ++next) keep(totals, combined(held(totals), source(next)));
    store_results(combined(held(totals), source(last)), totals);
  }

  void store_results(auto terms, block& room) const {
    const int last = pointers.destinations() - 1;
    std::byte* const front = policy.streams ? room.bytes() : place(0);
    store_packs<Pack>(count, policy.ahead, finished(terms, pointers.terms()), front,
                      policy.streams ? front : place(last));
    for (int next = 0; policy.streams && next <= last; ++next) {
      streaming_stores::copy(place(next), front, count * result_size);
    }
    for (int next = 1; !policy.streams && next < last; ++next) {
      std::memcpy(place(next), front, count * result_size);
    }
  }

  void store_prefix(auto terms, int rank, block& room) const {
    store_packs<Pack>(count, policy.ahead, finished(terms, rank + 1),
                      policy.streams ? room.bytes() : place(rank));
    if (policy.streams) streaming_stores::copy(place(rank), room.bytes(), count * result_size);
  }
};

/// Reduces elements [`first`, `last`) of every source into every destination. If `streams` is set,
/// the caller must hold a `streaming_stores` object.
template <class Reduction, class Pointers>
void host_reduce_copy(const Reduction& reduction, const Pointers& pointers, std::size_t first,
                      std::size_t last, bool streams = false) {
  constexpr std::size_t size = sizeof(typename Reduction::element);
  constexpr std::size_t pack = ceil_div(32, size);
  constexpr std::size_t block =
      ceil_div(2 * kibibyte, pack * sizeof(typename Reduction::accumulator)) * pack;
  // Reads and streaming stores overlap only if they alternate in short blocks.
  constexpr std::size_t short_block = round_up(ceil_div(block, 2), pack);
  constexpr std::size_t write_ahead = 512;
  constexpr std::size_t read_ahead = 2 * kibibyte;
  while (last - first >= pack) {
    const std::size_t count = lesser(streams ? short_block : block, (last - first) / pack * pack);
    for (int next = 0; streams && next < pointers.sources(); ++next) {
      prefetch(pointers.source(next) + first * size, read_ahead, count * size);
    }
    // Do not prefetch past the end, where another rank may be writing.
    const bool looks_ahead = !streams && (last - first - count) * size >= write_ahead;
    const store_policy policy{looks_ahead ? write_ahead : 0, streams};
    block_reducer<pack, block, Reduction, Pointers>{reduction, pointers, first, count, policy}
        .run();
    first += count;
  }
  if constexpr (pack > 1) {
    if (first < last) {
      block_reducer<1, pack, Reduction, Pointers>{reduction, pointers, first, last - first, {}}
          .run();
    }
  }
}

}  // namespace plenum::detail
