#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The length in elements of each of `ranks` slices. A slice's bytes are a multiple of `granule`,
/// which is a power of two.
constexpr std::size_t uniform_slice(std::size_t count, int ranks, std::size_t element_bytes,
                                    std::size_t granule) {
  return round_up(ceil_div(count, static_cast<std::size_t>(ranks)),
                  elements_to_fill(granule, element_bytes));
}

/// Whether the first `sources` inputs and `destinations` outputs are all equal modulo 16.
PLENUM_HOST_DEVICE inline bool are_coaligned(const rank_buffers* pointers, int sources,
                                             int destinations) {
  const std::uintptr_t first = address_of(pointers[0].output);
  std::uintptr_t differences = 0;
  PLENUM_NO_UNROLL
  for (int i = 0; i < sources || i < destinations; ++i) {
    if (i < sources) differences |= address_of(pointers[i].input) ^ first;
    if (i < destinations) differences |= address_of(pointers[i].output) ^ first;
  }
  return differences % 16 == 0;
}

/// The `Pointers` to one slice of every rank's buffers. The slice of rank `own` has an offset of
/// its own, because with staging only that rank's entry is a caller's buffer.
struct slice_pointers {
  const rank_buffers* buffers;
  int ranks;
  bool is_coaligned;
  int own = nobody;
  std::size_t own_offset = 0;  ///< Also where the slice begins in the call, for the hooks.
  std::size_t source_offset = 0;
  std::size_t destination_offset = 0;

  PLENUM_HOST_DEVICE int sources() const { return ranks; }
  PLENUM_HOST_DEVICE int terms() const { return ranks; }
  PLENUM_HOST_DEVICE int destinations() const { return ranks; }
  PLENUM_HOST_DEVICE bool coaligned() const { return is_coaligned; }
  PLENUM_HOST_DEVICE int own_source() const { return own; }
  PLENUM_HOST_DEVICE int own_destination() const { return own; }
  PLENUM_HOST_DEVICE const std::byte* source(int rank) const {
    return buffers[rank].input + (rank == own ? own_offset : source_offset);
  }
  PLENUM_HOST_DEVICE std::byte* destination(int rank) const {
    return buffers[rank].output + (rank == own ? own_offset : destination_offset);
  }
};

/// The job of an all-reduce, whose slices follow from a formula: each rank reduces one from all
/// inputs into all outputs.
struct uniform_job : staging {
  rank_buffers mine;
  std::size_t count = 0;

  /// An entry for each rank, which the team shares. In place it starts as every rank's buffers, and
  /// with an offer as this rank's buffers in the address space of each peer.
  rank_buffers* pointers = nullptr;
  bool coaligned = true;  ///< Whether all `pointers` are equal modulo 16.

  static uniform_job plan(rank_buffers mine, int ranks, std::size_t count,
                          std::size_t element_bytes, std::size_t granule) {
    return {{uniform_slice(count, ranks, element_bytes, granule)}, mine, count};
  }

  PLENUM_HOST_DEVICE rank_buffers own() const { return mine; }
  PLENUM_HOST_DEVICE rank_buffers offered_to(int peer) const { return pointers[peer]; }
  PLENUM_HOST_DEVICE segment given(int rank) const {
    return segment{0, count}.window(static_cast<std::size_t>(rank) * slice, slice);
  }
  PLENUM_HOST_DEVICE segment taken(int rank) const { return given(rank); }

  PLENUM_HOST_DEVICE void bind_peer(int peer, rank_buffers found, std::size_t /*size*/) const {
    pointers[peer] = found;
  }
  PLENUM_HOST_DEVICE void bind_own(int rank, std::size_t /*size*/) const { pointers[rank] = mine; }
  PLENUM_HOST_DEVICE void find_alignment(int ranks) {
    coaligned = are_coaligned(pointers, ranks, ranks);
  }

  PLENUM_EITHER_SIDE
  template <loop_team Team, class Reduction>
  PLENUM_HOST_DEVICE bool work(Team& team, const Reduction& reduction, const two_shot_round& round,
                               int rank, int ranks) const {
    const segment part = given(rank).window(round.offset, round.most);
    const std::size_t offset = part.offset * sizeof(typename Reduction::element);
    const slice_pointers all{pointers,
                             ranks,
                             coaligned,
                             rank,
                             offset,
                             staged() ? round.source_offset : offset,
                             staged() ? round.destination_offset : offset};
    return team.reduce_copy(reduction, all, part.length, !staged());
  }
};

}  // namespace plenum::detail
