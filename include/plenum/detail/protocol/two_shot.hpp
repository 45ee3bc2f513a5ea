#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>

// The two-shot protocol, for large messages. Between two barriers, every rank works on one slice:
// it reduces some ranks' inputs into some ranks' outputs. If the ranks cannot map each other's
// buffers, the call is staged: the same happens round by round in their staging buffers.

namespace plenum::detail {

/// A stripe's part in one round: up to `most` elements from `offset` on in every slice.
struct two_shot_round {
  std::size_t offset;
  std::size_t most;
  unsigned stripe;
  unsigned stripes;

  /// Where a staging buffer holds the piece that `rank` works on, in elements.
  PLENUM_HOST_DEVICE std::size_t staging_offset(int rank) const {
    return (static_cast<std::size_t>(rank) * stripes + stripe) * most;
  }
};

/// How a job's slices divide into rounds. A job that is not staged has one round.
struct staging {
  std::size_t slice = 0;        ///< The elements in the longest slice.
  std::size_t piece = 0;        ///< The elements of each slice that a stripe stages in a round.
  std::byte* buffer = nullptr;  ///< This rank's staging buffer, or null.

  /// Makes the job use the staging buffer of `bytes` at `mine`. Each stripe needs a piece there for
  /// each of `ranks`. Returns how many of `stripes` there is room for.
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
    buffer = mine;
    return stripes;
  }

  PLENUM_HOST_DEVICE bool staged() const { return buffer != nullptr; }

  PLENUM_HOST_DEVICE std::size_t rounds(unsigned stripes) const {
    return staged() && slice != 0 ? ceil_div(slice, piece * stripes) : 1;
  }
};

/// Describes a collective to the two-shot protocol, as a choice of slices.
template <class T, class Team, class Reduction>
concept job =
    std::derived_from<T, staging> &&
    requires(const T& job, Team& team, const Reduction& reduction, two_shot_round round, int rank) {
      // This rank's buffers.
      { job.own(rank) } -> std::same_as<rank_buffers>;
      // The parts of this rank's input and output that the work of `rank` reads and writes.
      { job.given(rank) } -> std::same_as<segment>;
      { job.taken(rank) } -> std::same_as<segment>;
      // Does this rank's work in one round. The last argument is the number of ranks.
      { job.work(team, reduction, round, rank, rank) } -> std::same_as<bool>;
    };

/// Copies the pieces that the peers work on into this rank's staging buffer if `inward`, and
/// otherwise copies their results out of it.
PLENUM_EITHER_SIDE
template <team Team, class Job>
PLENUM_HOST_DEVICE void stage_copy(const stripe<Team>& my_stripe, const Job& job,
                                   const two_shot_round& round, std::size_t element_bytes,
                                   bool inward) {
  const rank_buffers mine = job.own(my_stripe.island().rank);
  PLENUM_NO_UNROLL
  for (int peer = 0; peer < my_stripe.island().ranks; ++peer) {
    const segment part =
        (inward ? job.given(peer) : job.taken(peer)).window(round.offset, round.most);
    if (peer == my_stripe.island().rank || part.length == 0) continue;
    const std::size_t place = part.offset * element_bytes;
    std::byte* const staged = job.buffer + round.staging_offset(peer) * element_bytes;
    my_stripe.team().copy(inward ? staged : mine.output + place,
                          inward ? mine.input + place : staged, part.length * element_bytes);
  }
}

/// Runs this stripe's part of the job. `arrived` says that every rank is already known to be in the
/// call with its input ready.
PLENUM_EITHER_SIDE
template <team Team, class Reduction, job<Team, Reduction> Job>
PLENUM_HOST_DEVICE bool run_two_shot(stripe<Team>& my_stripe, const Job& job,
                                     const Reduction& reduction, bool arrived) {
  constexpr std::size_t size = sizeof(typename Reduction::element);
  Team& team = my_stripe.team();
  const island_view& island = my_stripe.island();
  const std::uint32_t entered = my_stripe.step() + 1;
  const bool staged = job.staged();

  // Without staging, the stripes share the whole slice. With it, each keeps to its own pieces,
  // because a stripe's barrier does not order the copies of other stripes.
  two_shot_round round{staged ? team.stripe() * job.piece : 0, staged ? job.piece : job.slice,
                       team.stripe(), team.stripes()};
  const std::size_t stride = staged ? team.stripes() * job.piece : job.slice;
  std::size_t done = 0;
  do {
    if (staged) stage_copy(my_stripe, job, round, size, true);
    bool ok = (arrived && !staged) || my_stripe.exchange();
    if (ok) {
      team.all_present();
      ok = job.work(team, reduction, round, island.rank, island.ranks) && my_stripe.exchange();
    }
    if (!ok) {
      my_stripe.poison_flags();
      const std::size_t most_bytes = job.slice * static_cast<std::size_t>(island.ranks) * size;
      if (!staged && !arrived) my_stripe.quiesce_peers(entered, most_bytes);
      return false;
    }
    if (staged) {
      stage_copy(my_stripe, job, round, size, false);
      team.sync();
    }
    round.offset += stride;
    done += stride;
  } while (done < job.slice);
  return true;
}

}  // namespace plenum::detail
