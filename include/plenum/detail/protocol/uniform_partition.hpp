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

/// The `Pointers` to one slice of every rank's buffers. The slice of rank `own` has an offset of
/// its own, because with staging only that rank's entry is a caller's buffer.
struct slice_pointers {
  const rank_buffers* buffers;
  int ranks;
  bool is_coaligned;
  int own = nobody;
  std::size_t own_offset = 0;
  std::size_t peer_offset = 0;

  PLENUM_HOST_DEVICE int sources() const { return ranks; }
  PLENUM_HOST_DEVICE int terms() const { return ranks; }
  PLENUM_HOST_DEVICE int destinations() const { return ranks; }
  PLENUM_HOST_DEVICE bool coaligned() const { return is_coaligned; }
  PLENUM_HOST_DEVICE const std::byte* source(int rank) const {
    return buffers[rank].input + offset(rank);
  }
  PLENUM_HOST_DEVICE std::byte* destination(int rank) const {
    return buffers[rank].output + offset(rank);
  }
  PLENUM_HOST_DEVICE std::size_t offset(int rank) const {
    return rank == own ? own_offset : peer_offset;
  }
};

/// The job of an all-reduce, whose slices follow from a formula: each rank reduces one from all
/// inputs into all outputs.
struct uniform_job : staging {
  /// Every rank's buffers. With staging, the peers' entries are their staging buffers.
  const rank_buffers* buffers = nullptr;
  std::size_t count = 0;
  bool coaligned = true;  ///< Whether all addresses are equal modulo 16.

  static uniform_job plan(const rank_buffers* all, int ranks, std::size_t count,
                          std::size_t element_bytes, std::size_t granule) {
    std::uintptr_t differences = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      differences |= address_of(all[rank].input) ^ address_of(all[0].output);
      differences |= address_of(all[rank].output) ^ address_of(all[0].output);
    }
    return {
        {uniform_slice(count, ranks, element_bytes, granule)}, all, count, differences % 16 == 0};
  }

  PLENUM_HOST_DEVICE rank_buffers own(int rank) const { return buffers[rank]; }
  PLENUM_HOST_DEVICE segment given(int rank) const {
    return segment{0, count}.window(static_cast<std::size_t>(rank) * slice, slice);
  }
  PLENUM_HOST_DEVICE segment taken(int rank) const { return given(rank); }

  PLENUM_EITHER_SIDE
  template <loop_team Team, class Reduction>
  PLENUM_HOST_DEVICE bool work(Team& team, const Reduction& reduction, const two_shot_round& round,
                               int rank, int ranks) const {
    constexpr std::size_t size = sizeof(typename Reduction::element);
    const segment part = given(rank).window(round.offset, round.most);
    const slice_pointers pointers{buffers,
                                  ranks,
                                  coaligned,
                                  rank,
                                  part.offset * size,
                                  (staged() ? round.staging_offset(rank) : part.offset) * size};
    return team.reduce_copy(reduction, pointers, part.length, !staged());
  }
};

}  // namespace plenum::detail
