#pragma once

#include <plenum/algorithm/lane.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>

#include <cstddef>
#include <cstdint>

// The all-reduce for large messages. Between two exchanges of flags, every rank reduces one slice
// from all inputs into all outputs. Where ranks cannot reach each other's buffers, the same happens
// round by round in their scratch areas.

namespace plenum::detail {

struct rank_buffers {
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
};

struct direct_job {
  /// When staged, the peers' entries are their scratch areas.
  const rank_buffers* buffers = nullptr;
  std::size_t count = 0;
  std::size_t slice = 0;         ///< The elements that each rank reduces.
  std::size_t piece = 0;         ///< The elements of each slice that a lane stages in a round.
  std::byte* scratch = nullptr;  ///< This rank's, if staged.
  bool congruent = true;         ///< Whether all addresses are equal modulo 16.

  /// Cuts `count` elements into slices of whole `granule`s of bytes, a power of two.
  void plan(const rank_buffers* all, int ranks, std::size_t elements, std::size_t element_bytes,
            std::size_t granule) {
    buffers = all;
    count = elements;
    slice = round_up(ceil_div(count, static_cast<std::size_t>(ranks)),
                     elements_to_fill(granule, element_bytes));
    piece = 0;
    scratch = nullptr;
    std::uintptr_t differences = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      differences |= address_of(all[rank].input) ^ address_of(all[0].output);
      differences |= address_of(all[rank].output) ^ address_of(all[0].output);
    }
    congruent = differences % 16 == 0;
  }

  /// Makes a planned job go through `bytes` of scratch at `mine`, and returns how many of `lanes`
  /// it has room for.
  unsigned stage(std::byte* mine, std::size_t bytes, int ranks, unsigned lanes,
                 std::size_t element_bytes, std::size_t granule) {
    const std::size_t room = bytes / static_cast<std::size_t>(ranks) / element_bytes;
    std::size_t step = elements_to_fill(granule, element_bytes);
    if (room < step) step = elements_to_fill(16, element_bytes);
    if (room < step) {
      throw error(errc::invalid_usage,
                  concat("options.scratch_bytes is too small for elements of ", element_bytes,
                         " bytes on ", ranks, " ranks; raise it to ",
                         step * element_bytes * static_cast<std::size_t>(ranks)));
    }
    lanes = static_cast<unsigned>(lesser(lanes, room / step));
    piece = lesser(room / lanes / step * step, round_up(ceil_div(slice, lanes), step));
    scratch = mine;
    return lanes;
  }

  PLENUM_HOST_DEVICE bool staged() const { return scratch != nullptr; }

  PLENUM_HOST_DEVICE std::size_t rounds(unsigned lanes) const {
    return staged() ? ceil_div(slice, piece * lanes) : 1;
  }

  /// How many elements there are, up to `most`, from place `offset` in the slice of `rank` on.
  PLENUM_HOST_DEVICE std::size_t length(int rank, std::size_t offset, std::size_t most) const {
    const std::size_t end = lesser(start(rank) + slice, count);
    const std::size_t first = start(rank) + offset;
    return first < end ? lesser(most, end - first) : 0;
  }

  PLENUM_HOST_DEVICE std::size_t start(int rank) const {
    return static_cast<std::size_t>(rank) * slice;
  }
};

/// The same place in every rank's buffers. That of rank `own` may lie elsewhere than its peers'.
struct slice_ends {
  const direct_job& job;
  int ranks;
  int own;
  std::size_t own_offset;
  std::size_t peer_offset;

  PLENUM_HOST_DEVICE int sources() const { return ranks; }
  PLENUM_HOST_DEVICE int terms() const { return ranks; }
  PLENUM_HOST_DEVICE int destinations() const { return ranks; }
  PLENUM_HOST_DEVICE bool congruent() const { return job.congruent; }
  PLENUM_HOST_DEVICE const std::byte* source(int rank) const {
    return job.buffers[rank].input + offset(rank);
  }
  PLENUM_HOST_DEVICE std::byte* destination(int rank) const {
    return job.buffers[rank].output + offset(rank);
  }
  PLENUM_HOST_DEVICE std::size_t offset(int rank) const {
    return rank == own ? own_offset : peer_offset;
  }
};

/// A lane's part in one round: the elements from `offset` on in every slice.
struct direct_round {
  std::size_t offset;
  std::size_t most;
  unsigned lane;
  unsigned lanes;

  /// Where in a scratch area the piece for `rank` to reduce lies, in elements.
  PLENUM_HOST_DEVICE std::size_t scratch_place(int rank) const {
    return (static_cast<std::size_t>(rank) * lanes + lane) * most;
  }
};

/// Copies the pieces that the peers reduce into this rank's scratch, or their results out of it.
PLENUM_EITHER_SIDE
template <class Team>
PLENUM_HOST_DEVICE void shuttle(const lane<Team>& line, const direct_job& job,
                                const direct_round& round, std::size_t element_bytes, bool inward) {
  const rank_buffers mine = job.buffers[line.island().rank];
  PLENUM_NO_UNROLL
  for (int peer = 0; peer < line.island().ranks; ++peer) {
    const std::size_t bytes = job.length(peer, round.offset, round.most) * element_bytes;
    if (peer == line.island().rank || bytes == 0) continue;
    const std::size_t place = (job.start(peer) + round.offset) * element_bytes;
    std::byte* const staged = job.scratch + round.scratch_place(peer) * element_bytes;
    line.team().copy(inward ? staged : mine.output + place, inward ? mine.input + place : staged,
                     bytes);
  }
}

/// Runs this lane's part. If `arrived`, every rank is known to be in the call with its input ready.
PLENUM_EITHER_SIDE
template <class Team, class Reduction>
PLENUM_HOST_DEVICE bool all_reduce_direct(lane<Team>& line, const direct_job& job,
                                          const Reduction& reduction, bool arrived) {
  constexpr std::size_t size = sizeof(typename Reduction::element);
  Team& team = line.team();
  const int rank = line.island().rank;
  const std::uint32_t entered = line.step() + 1;
  const bool staged = job.staged();

  // In place, the lanes take turns through the whole slice. Staged, each keeps to its own pieces,
  // because a lane's flags vouch for no other lane's copies.
  direct_round round{staged ? team.lane() * job.piece : 0, staged ? job.piece : job.slice,
                     team.lane(), team.lanes()};
  const std::size_t stride = staged ? team.lanes() * job.piece : job.slice;
  std::size_t done = 0;
  do {
    if (staged) shuttle(line, job, round, size, true);
    const std::size_t own = job.start(rank) + round.offset;
    const slice_ends ends{job, line.island().ranks, rank, own * size,
                          (staged ? round.scratch_place(rank) : own) * size};
    bool ok = (arrived && !staged) || line.exchange();
    if (ok) {
      team.all_present();
      ok = team.reduce_copy(reduction, ends, job.length(rank, round.offset, round.most), !staged) &&
           line.exchange();
    }
    if (!ok) {
      line.withdraw();
      if (!staged && !arrived) line.outwait_peers(entered, job.count * size);
      return false;
    }
    if (staged) {
      shuttle(line, job, round, size, false);
      team.sync();
    }
    round.offset += stride;
    done += stride;
  } while (done < job.slice);
  return true;
}

}  // namespace plenum::detail
