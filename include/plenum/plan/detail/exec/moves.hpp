#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/ll.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/operation.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>

#include <cstddef>
#include <cstdint>
#include <type_traits>

// The loops of a plan. Those over packets never wait: each thread resumes at its `cursor`, and
// returns the index of a source that has not arrived, or `nobody` when it is done.

namespace plenum::detail {

/// A move with its addresses, as `Pointers` and as `Copies`.
struct move_pointers {
  const plan_instruction& move;
  std::byte* const* addresses;
  std::size_t bytes;
  std::uint32_t flag;
  bool is_coaligned;

  PLENUM_HOST_DEVICE int sources() const { return move.sources; }
  PLENUM_HOST_DEVICE int terms() const { return move.sources; }
  PLENUM_HOST_DEVICE int destinations() const { return move.is_paired ? 1 : move.destinations; }
  PLENUM_HOST_DEVICE const std::byte* source(int i) const { return addresses[i]; }
  PLENUM_HOST_DEVICE std::byte* destination(int i) const { return addresses[move.sources + i]; }
  PLENUM_HOST_DEVICE std::size_t length(int /*which*/) const { return bytes; }
  PLENUM_HOST_DEVICE bool coaligned() const { return is_coaligned; }
  PLENUM_HOST_DEVICE static int first_copy() { return 0; }

  PLENUM_HOST_DEVICE std::size_t words() const { return bytes / sizeof(std::uint32_t); }

  /// A word of source `i` as a packet. Plain data, and a source past the last, count as having
  /// arrived.
  PLENUM_EITHER_SIDE
  template <team Team>
  PLENUM_HOST_DEVICE packet read(int i, std::size_t word) const {
    if (i >= sources()) return make_packet(flag, 0);
    if (i < int{move.packet_sources}) {
      return ll::load<Team>(reinterpret_cast<const packet*>(source(i)) + word);
    }
    const std::byte* const from = source(i) + word * sizeof(std::uint32_t);
    return make_packet(
        flag, is_aligned(from) ? read_element<std::uint32_t>(from) : load_as<std::uint32_t>(from));
  }

  /// Writes a word to the destinations from number `first` on.
  PLENUM_EITHER_SIDE
  template <team Team>
  PLENUM_HOST_DEVICE void write(int first, std::size_t word, std::uint32_t value) const {
    const int plain = move.destinations - move.packet_destinations;
    PLENUM_NO_UNROLL
    for (int i = first; i < first + destinations(); ++i) {
      if (move.is_fenced && (i == first || i == plain)) Team::fence();
      if (i >= plain) {
        ll::store<Team>(reinterpret_cast<packet*>(destination(i)) + word, flag,
                        ll::payload<std::uint32_t>{{value}});
        continue;
      }
      std::byte* const to = destination(i) + word * sizeof(value);
      is_aligned(to) ? write_element(to, value) : store_as(to, value);
    }
  }

 private:
  PLENUM_HOST_DEVICE static bool is_aligned(const std::byte* word) {
    return address_of(word) % sizeof(std::uint32_t) == 0;
  }
};

/// A position in the concatenation of all sources of a move.
struct word_place {
  int source = 0;
  std::size_t word = 0;

  PLENUM_HOST_DEVICE void skip(std::size_t words, const move_pointers& pointers) {
    word += words;
    PLENUM_NO_UNROLL
    for (; word >= pointers.words() && source < pointers.sources(); ++source) {
      word -= pointers.words();
    }
  }
};

/// Copies a move that reads or writes packets. A thread loads several words at a time, so that
/// their latencies overlap.
PLENUM_EITHER_SIDE
template <team Team>
PLENUM_HOST_DEVICE int copy_packets(const Team& team, const move_pointers& pointers,
                                    std::size_t& cursor) {
  constexpr std::size_t batch_size = 4;
  word_place next;
  for (next.skip(cursor + team.thread(), pointers); next.source < pointers.sources();) {
    word_place places[batch_size];
    PLENUM_UNROLL
    for (std::size_t j = 0; j < batch_size; ++j, next.skip(team.threads(), pointers)) {
      places[j] = next;
    }
    ll::payload<std::uint32_t> found[batch_size];
    const auto read = [&](int j, std::size_t /*i*/) {
      return pointers.read<Team>(places[j].source, places[j].word);
    };
    const int missing =
        ll::try_load(found, pointers.flag, read, [&](int j) { return places[j].source; });
    if (missing != nobody) return missing;
    PLENUM_UNROLL
    for (std::size_t j = 0; j < batch_size; ++j) {
      const auto [source, word] = places[j];
      if (source < pointers.sources()) pointers.write<Team>(source, word, found[j].words[0]);
    }
    cursor += batch_size * team.threads();
  }
  return nobody;
}

/// Reduces pack number `index` of all sources into all destinations.
template <class Reduction, team Team>
PLENUM_HOST_DEVICE int fold_pack(const move_pointers& pointers, std::size_t index) {
  using element = typename Reduction::element;
  constexpr std::size_t packets = ll::packets_in<ll::pack<element>>;
  int missing = nobody;
  const auto fetch = [&](int first, auto& terms) {
    const auto read = [&](int j, std::size_t i) {
      return pointers.read<Team>(first + j, index * packets + i);
    };
    missing = ll::try_load(terms, pointers.flag, read, [&](int j) { return first + j; });
    return missing == nobody;
  };
  ll::pack<element> results{};
  const auto put = [&](std::size_t i, const element& total) { results.set(i, total); };
  if (!ll::fold<Team>(Reduction(), pointers.sources(), pack_shape::of(sizeof(element)).elements,
                      fetch, put)) {
    return missing;
  }
  PLENUM_UNROLL
  for (std::size_t i = 0; i < packets; ++i) {
    pointers.write<Team>(0, index * packets + i, results.words[i]);
  }
  return nobody;
}

/// The only part of the interpreter that depends on the element type. `plan_call` has checked that
/// the type supports the reductions which the plan uses.
template <class Sum, class Min, class Max>
struct plan_folder {
  static constexpr bool has[3] = {!std::is_same_v<Sum, no_reduction>,
                                  !std::is_same_v<Min, no_reduction>,
                                  !std::is_same_v<Max, no_reduction>};

  template <team Team>
  PLENUM_HOST_DEVICE static int fold(const Team& team, const move_pointers& pointers,
                                     std::size_t& cursor) {
    if (pointers.move.fold == plan_fold::sum) return fold_by<Sum>(team, pointers, cursor);
    if (pointers.move.fold == plan_fold::min) return fold_by<Min>(team, pointers, cursor);
    return fold_by<Max>(team, pointers, cursor);
  }

 private:
  PLENUM_EITHER_SIDE
  template <class Reduction, team Team>
  PLENUM_HOST_DEVICE static int fold_by(const Team& team, const move_pointers& pointers,
                                        std::size_t& cursor) {
    if constexpr (!std::is_same_v<Reduction, no_reduction>) {
      constexpr std::size_t size = sizeof(typename Reduction::element);
      if (pointers.move.packet_sources == 0) {
        team.reduce_copy(Reduction(), pointers, pointers.bytes / size, false);
        return nobody;
      }
      const std::size_t packs = pointers.words() / pack_shape::of(size).packets;
      for (; cursor + team.thread() < packs; cursor += team.threads()) {
        const int missing = fold_pack<Reduction, Team>(pointers, cursor + team.thread());
        if (missing != nobody) return missing;
      }
    }
    return nobody;
  }
};

template <class T>
using plan_folder_for =
    plan_folder<reduction_t<T, sum_op>, reduction_t<T, minimum_op>, reduction_t<T, maximum_op>>;

}  // namespace plenum::detail
