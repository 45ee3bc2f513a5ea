#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

// The protocol for large messages. Between two exchanges of flags, every rank works on one slice:
// it reduces some ranks' inputs into some ranks' outputs. Where ranks cannot reach each other's
// buffers, the same happens round by round in their scratch areas.
//
// A collective is a choice of slices, which a job makes. A job is a `staging` with
//
//   own(rank)                                    this rank's buffers
//   given(peer), taken(peer)                     the parts of them that the peer's work uses
//   work(team, reduction, round, rank, ranks)    this rank's own work

namespace plenum::detail {

/// A lane's part in one round: the elements from `offset` on in every slice.
struct two_shot_round {
  std::size_t offset;
  std::size_t most;
  unsigned stripe;
  unsigned stripes;

  /// Where in a scratch area the piece for the work of `rank` lies, in elements.
  PLENUM_HOST_DEVICE std::size_t scratch_place(int rank) const {
    return (static_cast<std::size_t>(rank) * stripes + stripe) * most;
  }
};

/// How a job's slices fall into rounds. In place there is one.
struct staging {
  std::size_t slice = 0;         ///< The elements in the longest slice.
  std::size_t piece = 0;         ///< The elements of each slice that a lane stages in a round.
  std::byte* scratch = nullptr;  ///< This rank's, if staged.

  /// Makes the job go through `bytes` of scratch at `mine`, which hold a piece for each of `ranks`,
  /// and returns how many of `stripes` there is room for.
  unsigned stage(std::byte* mine, std::size_t bytes, int ranks, unsigned stripes,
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
    stripes = static_cast<unsigned>(lesser(stripes, room / step));
    piece = lesser(room / stripes / step * step,
                   round_up(std::max<std::size_t>(ceil_div(slice, stripes), 1), step));
    scratch = mine;
    return stripes;
  }

  PLENUM_HOST_DEVICE bool staged() const { return scratch != nullptr; }

  PLENUM_HOST_DEVICE std::size_t rounds(unsigned stripes) const {
    return staged() && slice != 0 ? ceil_div(slice, piece * stripes) : 1;
  }
};

/// Copies the pieces that the peers work on into this rank's scratch, or their results out of it.
PLENUM_EITHER_SIDE
template <class Team, class Job>
PLENUM_HOST_DEVICE void stage_copy(const stripe<Team>& line, const Job& job,
                                   const two_shot_round& round, std::size_t element_bytes,
                                   bool inward) {
  const rank_buffers mine = job.own(line.island().rank);
  PLENUM_NO_UNROLL
  for (int peer = 0; peer < line.island().ranks; ++peer) {
    const segment part =
        (inward ? job.given(peer) : job.taken(peer)).window(round.offset, round.most);
    if (peer == line.island().rank || part.length == 0) continue;
    const std::size_t place = part.offset * element_bytes;
    std::byte* const staged = job.scratch + round.scratch_place(peer) * element_bytes;
    line.team().copy(inward ? staged : mine.output + place, inward ? mine.input + place : staged,
                     part.length * element_bytes);
  }
}

/// Runs this lane's part. If `arrived`, every rank is known to be in the call with its input ready.
PLENUM_EITHER_SIDE
template <class Team, class Job, class Reduction>
PLENUM_HOST_DEVICE bool run_two_shot(stripe<Team>& line, const Job& job, const Reduction& reduction,
                                     bool arrived) {
  constexpr std::size_t size = sizeof(typename Reduction::element);
  Team& team = line.team();
  const island_view& island = line.island();
  const std::uint32_t entered = line.step() + 1;
  const bool staged = job.staged();

  // In place, the lanes take turns through the whole slice. Staged, each keeps to its own pieces,
  // because a lane's flags vouch for no other lane's copies.
  two_shot_round round{staged ? team.stripe() * job.piece : 0, staged ? job.piece : job.slice,
                       team.stripe(), team.stripes()};
  const std::size_t stride = staged ? team.stripes() * job.piece : job.slice;
  std::size_t done = 0;
  do {
    if (staged) stage_copy(line, job, round, size, true);
    bool ok = (arrived && !staged) || line.exchange();
    if (ok) {
      team.all_present();
      ok = job.work(team, reduction, round, island.rank, island.ranks) && line.exchange();
    }
    if (!ok) {
      line.poison_flags();
      const std::size_t most_bytes = job.slice * static_cast<std::size_t>(island.ranks) * size;
      if (!staged && !arrived) line.quiesce_peers(entered, most_bytes);
      return false;
    }
    if (staged) {
      stage_copy(line, job, round, size, false);
      team.sync();
    }
    round.offset += stride;
    done += stride;
  } while (done < job.slice);
  return true;
}

}  // namespace plenum::detail
