#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/team.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <cstdint>

// The LL (low-latency) encoding, which collectives, channels and plans share. Data travels 32 bits
// at a time, each word in one packet with a flag. A receiver that sees the flag has the word too,
// so neither side needs a fence.

namespace plenum::detail {

/// A pack is the fewest elements that fill whole packets.
struct pack_shape {
  std::size_t elements;
  std::size_t packets;

  PLENUM_HOST_DEVICE static constexpr pack_shape of(std::size_t element_bytes) {
    const std::size_t elements = elements_to_fill(sizeof(std::uint32_t), element_bytes);
    return {elements, elements * element_bytes / sizeof(std::uint32_t)};
  }

  /// Larger packs would not fit the smallest slot, or a thread's registers.
  PLENUM_HOST_DEVICE constexpr bool fits() const { return packets <= ll_shape::least_data_packets; }
};

/// Reads up to four bytes from an address of any alignment.
PLENUM_HOST_DEVICE inline std::uint32_t read_word(const std::byte* from, std::size_t bytes) {
  if (bytes == sizeof(std::uint32_t) && address_of(from) % sizeof(std::uint32_t) == 0) {
    return read_element<std::uint32_t>(from);
  }
  std::uint32_t word = 0;
  PLENUM_UNROLL
  for (unsigned i = 0; i < sizeof(word); ++i) {
    if (i < bytes) word |= static_cast<std::uint32_t>(from[i]) << 8 * i;
  }
  return word;
}

PLENUM_HOST_DEVICE inline void write_word(std::byte* to, std::size_t bytes, std::uint32_t word) {
  if (bytes == sizeof(word) && address_of(to) % sizeof(word) == 0) return write_element(to, word);
  PLENUM_UNROLL
  for (unsigned i = 0; i < sizeof(word); ++i) {
    if (i < bytes) to[i] = static_cast<std::byte>(word >> 8 * i);
  }
}

namespace ll {

/// `Count` values of `T`, padded to whole `words` of 32 bits.
template <class T, std::size_t Count = 1>
using payload = raw_array<T, Count, sizeof(std::uint32_t)>;

template <class Payload>
inline constexpr std::size_t packets_in = sizeof(Payload) / sizeof(std::uint32_t);

template <class T>
using pack = payload<T, pack_shape::of(sizeof(T)).elements>;

/// Sends `data` under `flag`, in packets that lie `stride` apart.
PLENUM_EITHER_SIDE
template <team Team, class Payload>
PLENUM_HOST_DEVICE void store(packet* to, std::uint32_t flag, const Payload& data,
                              unsigned stride = 1) {
  PLENUM_UNROLL
  for (std::size_t i = 0; i < packets_in<Payload>; ++i) {
    Team::template store<false>(to + i * stride, make_packet(flag, data.words[i]));
  }
}

/// Loads one packet, whatever its flag. Lambdas call this and not the team, because they cannot be
/// marked `PLENUM_EITHER_SIDE`.
PLENUM_EITHER_SIDE
template <team Team>
PLENUM_HOST_DEVICE packet load(const packet* from) {
  return Team::template load<false>(from);
}

/// Reads a batch of payloads, where `read(j, i)` gives packet `i` of payload `j`. Returns
/// `name(j)` for the first payload that lacks `flag`, or `nobody` if all have arrived. All loads
/// start before any result is used, so that their latencies overlap.
template <class Payload, std::size_t Batch, class Read, class Name>
PLENUM_HOST_DEVICE int try_load(Payload (&data)[Batch], std::uint32_t flag, const Read& read,
                                const Name& name) {
  packet found[Batch][packets_in<Payload>];
  PLENUM_UNROLL
  for (int j = 0; j < int{Batch}; ++j) {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < packets_in<Payload>; ++i) found[j][i] = read(j, i);
  }
  int missing = nobody;
  PLENUM_UNROLL
  for (int j = int{Batch} - 1; j >= 0; --j) {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < packets_in<Payload>; ++i) {
      if (flag_of(found[j][i]) != flag) missing = name(j);
      data[j].words[i] = payload_of(found[j][i]);
    }
  }
  return missing;
}

/// Reads one payload from consecutive packets. False if it has not all arrived under `flag`.
template <team Team, class Payload>
PLENUM_HOST_DEVICE bool try_load(const packet* from, std::uint32_t flag, Payload& data) {
  bool has_arrived = true;
  PLENUM_UNROLL
  for (std::size_t i = 0; i < packets_in<Payload>; ++i) {
    const packet found = load<Team>(from + i);
    data.words[i] = payload_of(found);
    has_arrived = has_arrived && flag_of(found) == flag;
  }
  return has_arrived;
}

/// Sets the first `Count` of `totals` to the reduction's seed, if it has one.
PLENUM_EITHER_SIDE
template <std::size_t Count, class Totals, class Reduction>
PLENUM_HOST_DEVICE void seed_totals(Totals& totals, const Reduction& reduction) {
  if constexpr (seeded<Reduction>) {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Count; ++i) totals.set(i, reduction.seed());
  }
}

/// Folds the first `valid` elements, at least one, of a pack from each of `sources`, from left to
/// right, and passes the results to `put(i, element)`. `fetch(first, terms)` fills an array with
/// the packs from source `first` on. If it returns false, so does the fold.
PLENUM_EITHER_SIDE
template <team Team, class Reduction, class Fetch, class Put>
PLENUM_HOST_DEVICE bool fold(const Reduction& reduction, int sources, std::size_t valid,
                             const Fetch& fetch, const Put& put) {
  constexpr pack_shape shape = pack_shape::of(sizeof(typename Reduction::element));
  constexpr int batch_size = static_cast<int>(ceil_div(Team::batch, shape.packets));
  const auto is_past = [valid](std::size_t i) { return i != 0 && i >= valid; };
  const int terms_folded = sources + int{seeded<Reduction>};
  raw_array<typename Reduction::accumulator, shape.elements> totals{};
  seed_totals<shape.elements>(totals, reduction);
  PLENUM_NO_UNROLL
  for (int first = 0; first < sources; first += batch_size) {
    pack<typename Reduction::element> terms[std::size_t{batch_size}] = {};
    if (!fetch(first, terms)) return false;
    PLENUM_UNROLL
    for (int j = 0; j < batch_size; ++j) {
      if (first + j >= sources) break;
      const bool is_first = !seeded<Reduction> && j == 0 && first == 0;
      PLENUM_UNROLL
      for (std::size_t i = 0; i < shape.elements; ++i) {
        if (is_past(i)) break;
        const auto term = Reduction::lift(terms[j].get(i));
        totals.set(i, is_first ? term : Team::combine(reduction.op, totals.get(i), term));
      }
    }
  }
  PLENUM_UNROLL
  for (std::size_t i = 0; i < shape.elements; ++i) {
    if (is_past(i)) break;
    put(i, Reduction::finish(totals.get(i), terms_folded));
  }
  return true;
}

}  // namespace ll
}  // namespace plenum::detail
