#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// An entry of the table that describes a rank's work. There is one for each rank of the island.
struct work_item {
  /// In place: source and destination number i of this rank's work, which need not belong to rank
  /// i. With an offer: the parts that rank i `uses`, in that rank's address space.
  rank_buffers ends;
  peer_extents uses;  ///< The parts of this rank's buffers that the work of rank i uses.
};

/// The parameters that are common to all peers. Those of each peer are in its `work_item`.
struct table_params : staging {
  rank_buffers mine;
  int sources = 0;
  int destinations = 0;

  /// The sources belong to consecutive ranks from this one on, and so do the destinations.
  int first_source = 0;
  int first_destination = 0;

  /// Which source and destination lie in `mine`. With staging, the others are staging buffers.
  int own_source = nobody;
  int own_destination = nobody;

  /// Whether source i is copied to destination i alone, for the length of its `uses.taken`.
  bool is_pairwise = false;
  bool coaligned = true;

  /// Whether this is a `_v` call whose counts the host has not compared. `slice` is then only this
  /// rank's longest block.
  bool has_own_counts = false;
};

/// `items[peer]` gives the `work_item` for a peer.
template <class Table>
struct table_extents {
  Table items;

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE peer_extents uses(int peer) const { return items[peer].uses; }
};

/// The job of any collective, whose slices come from a table.
template <class Table>
struct table_job : table_params, table_extents<Table> {
  using table_extents<Table>::uses;

  rank_buffers* pointers;  ///< A copy of the items' `ends`, which the team shares.

  PLENUM_HOST_DEVICE rank_buffers own() const { return mine; }
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE rank_buffers offered_to(int peer) const { return this->items[peer].ends; }
  PLENUM_HOST_DEVICE segment given(int peer) const { return uses(peer).given; }
  PLENUM_HOST_DEVICE segment taken(int peer) const {
    return is_pairwise ? segment{} : uses(peer).taken;
  }

  PLENUM_HOST_DEVICE void bind_peer(int peer, rank_buffers found, std::size_t size) const {
    if (peer >= first_source && peer - first_source < sources) {
      pointers[peer - first_source].input = found.input;
    }
    if (is_pairwise) {
      pointers[peer].output = mine.output + uses(peer).taken.offset * size;
    } else if (peer >= first_destination && peer - first_destination < destinations) {
      pointers[peer - first_destination].output = found.output;
    }
  }
  PLENUM_HOST_DEVICE void bind_own(int rank, std::size_t size) const {
    const peer_extents used = uses(rank);
    bind_peer(rank, {mine.input + used.given.offset * size, mine.output + used.taken.offset * size},
              size);
  }
  PLENUM_HOST_DEVICE void find_alignment(int /*ranks*/) {
    coaligned = are_coaligned(pointers, sources, destinations);
  }

  /// One round of the job, as the `Pointers` of a reduction and as the `Copies` of a copy.
  struct view {
    const table_job& job;
    const two_shot_round& round;
    int rank;
    std::size_t size;

    PLENUM_HOST_DEVICE int sources() const { return job.sources; }
    PLENUM_HOST_DEVICE int terms() const { return job.sources; }
    PLENUM_HOST_DEVICE int destinations() const { return job.destinations; }
    PLENUM_HOST_DEVICE bool coaligned() const { return job.coaligned; }
    PLENUM_HOST_DEVICE int own_source() const { return job.own_source; }
    PLENUM_HOST_DEVICE int own_destination() const { return job.own_destination; }
    PLENUM_HOST_DEVICE const std::byte* source(int i) const {
      return job.pointers[i].input + offset(i == job.own_source, round.source_offset);
    }
    PLENUM_HOST_DEVICE std::byte* destination(int i) const {
      return job.pointers[i].output +
             offset(job.is_pairwise || i == job.own_destination, round.destination_offset);
    }

    /// Each rank starts with another peer, which spreads the load.
    PLENUM_HOST_DEVICE int first_copy() const { return job.is_pairwise ? rank : 0; }
    PLENUM_HOST_DEVICE std::size_t length(int which = 0) const {
      const peer_extents used = job.uses(job.is_pairwise ? which : rank);
      const bool by_output = job.is_pairwise || used.given.length == 0;
      return (by_output ? used.taken : used.given).window(round.offset, round.most).length;
    }

    PLENUM_HOST_DEVICE std::size_t offset(bool is_own, std::size_t in_slot) const {
      return is_own || !job.staged() ? round.offset * size : in_slot;
    }
  };

  PLENUM_EITHER_SIDE
  template <loop_team Team, class Reduction>
  PLENUM_HOST_DEVICE bool work(Team& team, const Reduction& reduction, const two_shot_round& round,
                               int rank, int /*ranks*/) const {
    const view all{*this, round, rank, sizeof(typename Reduction::element)};
    if constexpr (std::same_as<Reduction, byte_copy>) {
      return team.move(all, !staged());
    } else {
      return team.reduce_copy(reduction, all, all.length(), !staged());
    }
  }
};

/// The first step of a job that `has_own_counts`. Checks that each peer sends what this rank
/// expects, and finds the longest block of all ranks, which decides the number of rounds.
PLENUM_EITHER_SIDE
template <team Team, class Table>
PLENUM_HOST_DEVICE bool compare_counts(stripe<Team>& my_stripe, table_job<Table>& job,
                                       std::size_t part_bytes) {
  struct counts {
    std::size_t sent;
    std::size_t longest;
  };
  const int rank = my_stripe.island().rank;
  my_stripe.arrive(false, [&] {
    my_stripe.for_each_peer(
        [&](int peer) { my_stripe.send_header(peer, counts{job.given(peer).length, job.slice}); });
  });
  bool ok = my_stripe.await_arrivals(false) == stripe<Team>::offers::alike;
  std::size_t longest = job.slice;
  PLENUM_NO_UNROLL
  for (int peer = 0; ok && peer < my_stripe.island().ranks; ++peer) {
    if (peer == rank) continue;
    const auto theirs = my_stripe.template header_from<counts>(peer);
    const std::size_t expected = job.uses(job.is_pairwise ? peer : rank).taken.length;
    ok = theirs.sent == expected;
    if (!ok) my_stripe.team().report_length(peer, theirs.sent * part_bytes, expected * part_bytes);
    if (longest < theirs.longest) longest = theirs.longest;
  }
  if (!ok) my_stripe.poison_flags();
  job.divide(longest, my_stripe.team().stripes());
  return ok;
}

}  // namespace plenum::detail
