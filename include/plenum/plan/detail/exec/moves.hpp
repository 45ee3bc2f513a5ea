#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/operation.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>

#include <cstddef>
#include <cstdint>
#include <type_traits>

// The loops of a plan. Those over packets never wait: each thread goes on from its `cursor`, and
// returns the source that has not arrived, or `nobody`.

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

  /// A word of a source. A plain one is as good as a packet that has arrived.
  PLENUM_EITHER_SIDE
  template <class Team>
  PLENUM_HOST_DEVICE packet read(int i, std::size_t word) const {
    if (i < int{move.packet_sources}) {
      return Team::template load<false>(reinterpret_cast<const packet*>(source(i)) + word);
    }
    const std::byte* const from = source(i) + word * sizeof(std::uint32_t);
    return make_packet(
        flag, is_aligned(from) ? read_element<std::uint32_t>(from) : load_as<std::uint32_t>(from));
  }

  /// Writes a word to the destinations from number `first` on.
  PLENUM_EITHER_SIDE
  template <class Team>
  PLENUM_HOST_DEVICE void write(int first, std::size_t word, std::uint32_t value) const {
    const int plain = move.destinations - move.packet_destinations;
    PLENUM_NO_UNROLL
    for (int i = first; i < first + destinations(); ++i) {
      if (move.is_fenced && (i == first || i == plain)) Team::fence();
      if (i >= plain) {
        Team::template store<false>(reinterpret_cast<packet*>(destination(i)) + word,
                                    make_packet(flag, value));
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

/// A word among those of all sources of a move, which stand one source after another.
struct word_place {
  int source = 0;
  std::size_t word = 0;

  PLENUM_HOST_DEVICE void skip(std::size_t words, const move_pointers& ends) {
    word += words;
    PLENUM_NO_UNROLL
    for (; word >= ends.words() && source < ends.sources(); ++source) word -= ends.words();
  }
};

/// A thread takes several words at a time, so that their latencies overlap.
PLENUM_EITHER_SIDE
template <class Team>
PLENUM_HOST_DEVICE int copy_packets(const Team& team, const move_pointers& ends,
                                    std::size_t& cursor) {
  constexpr std::size_t batch = 4;
  word_place next;
  for (next.skip(cursor + team.thread(), ends); next.source < ends.sources();) {
    word_place places[batch];
    packet found[batch] = {};
    PLENUM_UNROLL
    for (std::size_t j = 0; j < batch; ++j, next.skip(team.threads(), ends)) {
      places[j] = next;
      if (next.source < ends.sources()) found[j] = ends.read<Team>(next.source, next.word);
    }
    PLENUM_UNROLL
    for (std::size_t j = 0; j < batch; ++j) {
      const int source = places[j].source;
      if (source < ends.sources() && step_of(found[j]) != ends.flag) return source;
    }
    PLENUM_UNROLL
    for (std::size_t j = 0; j < batch; ++j) {
      const auto [source, word] = places[j];
      if (source < ends.sources()) ends.write<Team>(source, word, payload_of(found[j]));
    }
    cursor += batch * team.threads();
  }
  return nobody;
}

/// Reads a unit of each source from `first` on, as far as `found` reaches.
PLENUM_EITHER_SIDE
template <class Team, std::size_t Batch, std::size_t Packets>
PLENUM_HOST_DEVICE void read_units(const move_pointers& ends, int first, std::size_t unit,
                                   packet (&found)[Batch][Packets]) {
  PLENUM_UNROLL
  for (int j = 0; j < int{Batch}; ++j) {
    if (first + j >= ends.sources()) continue;
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Packets; ++i) {
      found[j][i] = ends.read<Team>(first + j, unit * Packets + i);
    }
  }
}

PLENUM_EITHER_SIDE
template <class Reduction, class Team>
PLENUM_HOST_DEVICE int fold_packet_unit(const move_pointers& ends, std::size_t unit) {
  using element = typename Reduction::element;
  constexpr std::size_t elements = unit_shape::of(sizeof(element)).elements;
  constexpr std::size_t packets = unit_shape::of(sizeof(element)).packets;
  constexpr int batch = static_cast<int>(ceil_div(Team::batch, packets));
  raw_array<element, elements, sizeof(std::uint32_t)> values{};
  raw_array<typename Reduction::accumulator, elements> totals{};

  PLENUM_NO_UNROLL
  for (int first = 0; first < ends.sources(); first += batch) {
    packet found[std::size_t{batch}][packets] = {};
    read_units<Team>(ends, first, unit, found);
    PLENUM_UNROLL
    for (int j = 0; j < batch; ++j) {
      if (first + j >= ends.sources()) break;
      PLENUM_UNROLL
      for (std::size_t i = 0; i < packets; ++i) {
        if (step_of(found[j][i]) != ends.flag) return first + j;
        values.words[i] = payload_of(found[j][i]);
      }
      PLENUM_UNROLL
      for (std::size_t i = 0; i < elements; ++i) {
        const auto term = Reduction::lift(values.get(i));
        totals.set(i, first + j == 0 ? term : Team::combine(Reduction().op, totals.get(i), term));
      }
    }
  }
  PLENUM_UNROLL
  for (std::size_t i = 0; i < elements; ++i) {
    values.set(i, Reduction::finish(totals.get(i), ends.sources()));
  }
  PLENUM_UNROLL
  for (std::size_t i = 0; i < packets; ++i) {
    ends.write<Team>(0, unit * packets + i, values.words[i]);
  }
  return nobody;
}

/// All of the interpreter that depends on the element type. A call has checked that the type has
/// the reductions which its plan uses.
template <class Sum, class Min, class Max>
struct plan_folder {
  static constexpr bool has[3] = {!std::is_same_v<Sum, no_reduction>,
                                  !std::is_same_v<Min, no_reduction>,
                                  !std::is_same_v<Max, no_reduction>};

  template <class Team>
  PLENUM_HOST_DEVICE static int fold(const Team& team, const move_pointers& ends,
                                     std::size_t& cursor) {
    if (ends.move.fold == plan_fold::sum) return fold_by<Sum>(team, ends, cursor);
    if (ends.move.fold == plan_fold::min) return fold_by<Min>(team, ends, cursor);
    return fold_by<Max>(team, ends, cursor);
  }

 private:
  PLENUM_EITHER_SIDE
  template <class Reduction, class Team>
  PLENUM_HOST_DEVICE static int fold_by(const Team& team, const move_pointers& ends,
                                        std::size_t& cursor) {
    if constexpr (!std::is_same_v<Reduction, no_reduction>) {
      constexpr std::size_t size = sizeof(typename Reduction::element);
      if (ends.move.packet_sources == 0) {
        team.reduce_copy(Reduction(), ends, ends.bytes / size, false);
        return nobody;
      }
      const std::size_t units = ends.words() / unit_shape::of(size).packets;
      for (; cursor + team.thread() < units; cursor += team.threads()) {
        const int missing = fold_packet_unit<Reduction, Team>(ends, cursor + team.thread());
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
