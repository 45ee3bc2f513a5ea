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
  /// Source and destination number i of this rank's work. They need not belong to rank i.
  rank_buffers ends;
  peer_extents uses;  ///< The parts of this rank's buffers that the work of rank i uses.
};

/// The parameters that are common to all peers. Those of each peer are in its `work_item`.
struct table_params : staging {
  rank_buffers mine;
  int sources = 0;
  int destinations = 0;

  /// Which source and destination lie in `mine`. With staging, the others are staging buffers.
  int own_source = nobody;
  int own_destination = nobody;

  /// Whether source i is copied to destination i alone, for the length of its `uses.taken`.
  bool is_pairwise = false;
  bool coaligned = true;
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

  const rank_buffers* pointers;  ///< A copy of the items' pointers, where it is quick to read.

  PLENUM_HOST_DEVICE rank_buffers own(int /*rank*/) const { return mine; }
  PLENUM_HOST_DEVICE segment given(int peer) const { return uses(peer).given; }
  PLENUM_HOST_DEVICE segment taken(int peer) const {
    return is_pairwise ? segment{} : uses(peer).taken;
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
    PLENUM_HOST_DEVICE const std::byte* source(int i) const {
      return job.pointers[i].input + offset(i == job.own_source);
    }
    PLENUM_HOST_DEVICE std::byte* destination(int i) const {
      return job.pointers[i].output + offset(job.is_pairwise || i == job.own_destination);
    }

    /// Each rank starts with another peer, which spreads the load.
    PLENUM_HOST_DEVICE int first_copy() const { return job.is_pairwise ? rank : 0; }
    PLENUM_HOST_DEVICE std::size_t length(int which = 0) const {
      const peer_extents used = job.uses(job.is_pairwise ? which : rank);
      const bool by_output = job.is_pairwise || used.given.length == 0;
      return (by_output ? used.taken : used.given).window(round.offset, round.most).length;
    }

    PLENUM_HOST_DEVICE std::size_t offset(bool is_own) const {
      return (is_own || !job.staged() ? round.offset : round.staging_offset(rank)) * size;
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

/// Cuts a call into the work of each rank.
class partitioner {
 public:
  enum class cut {
    /// All ranks have work, and no byte crosses a link more often than it must.
    balanced,
    /// Each rank fetches its own result, and writes nowhere else.
    pulled,
  };

  partitioner(const call_extents& extents, cut how, std::size_t element_bytes, std::size_t granule)
      : extents_(extents), size_(element_bytes), slice_(extents.longest()) {
    const pattern& kind = extents.pattern();
    // A pushed block would reach every rank, also those that a scan leaves out.
    if (how == cut::pulled || kind.splits_input || (kind.is_scan && !kind.folds)) return;
    role_ = kind.splits_output ? role::pushes : role::slices;
    if (role_ == role::slices) {
      slice_ = uniform_slice(slice_, extents.ranks(), element_bytes, granule);
    }
  }

  /// Fills `items` with the work of `rank`. If `staged`, the peers' entries of `all` are their
  /// staging buffers.
  table_params plan(int rank, const rank_buffers* all, bool staged, work_item* items) const {
    table_params params{{slice_}, all[rank]};
    params.is_pairwise = role_ == role::pulls && !extents_.pattern().folds;
    const auto place = [&](int peer, segment part) {
      return staged && peer != rank ? 0 : part.offset * size_;
    };
    for (int peer = 0; peer < extents_.ranks(); ++peer) {
      items[peer].uses = {read(rank, peer), written(rank, peer)};
      if (params.is_pairwise || reads(peer, rank)) {
        if (peer == rank) params.own_source = params.sources;
        items[params.sources++].ends.input = all[peer].input + place(peer, read(peer, rank));
      }
      if (params.is_pairwise) {
        items[peer].uses.taken = extents_.received(rank, peer);
        items[peer].ends.output = params.mine.output + items[peer].uses.taken.offset * size_;
      } else if (writes(peer, rank)) {
        // A scan stores after each source, so a rank that pulls one keeps the last store.
        const int owner = role_ == role::pulls ? rank : peer;
        if (peer == rank) params.own_destination = params.destinations;
        items[params.destinations++].ends.output =
            all[owner].output + place(owner, written(owner, rank));
      }
    }
    if (params.is_pairwise) params.destinations = 1;
    params.coaligned = is_coaligned(params, items);
    return params;
  }

  /// The most elements that the work of any rank may write to one destination.
  std::size_t heaviest() const {
    const pattern& kind = extents_.pattern();
    const bool from_all = role_ == role::pulls && kind.splits_output;
    return slice_ * static_cast<std::size_t>(from_all ? extents_.ranks() : 1);
  }

  /// The elements that the work of `rank` reads from its peers and writes to them.
  std::size_t remote_elements(int rank) const {
    std::size_t total = 0;
    for (int peer = 0; peer < extents_.ranks(); ++peer) {
      if (peer != rank) total += read(peer, rank).length + written(peer, rank).length;
    }
    return total;
  }

 private:
  /// A rank fetches its own result, writes its own input to all, or works on one slice for all.
  enum class role { pulls, pushes, slices };

  bool reads(int peer, int worker) const {
    if (role_ == role::pulls) return extents_.connects(peer, worker);
    return role_ == role::pushes ? peer == worker : extents_.has_input(peer);
  }

  bool writes(int peer, int worker) const {
    if (role_ != role::pulls) return extents_.has_output(peer);
    return extents_.has_output(worker) &&
           (extents_.pattern().is_scan ? peer <= worker : peer == worker);
  }

  segment slice_of(int worker) const {
    return segment{0, extents_.longest()}.window(static_cast<std::size_t>(worker) * slice_, slice_);
  }

  /// The part of the input of `peer` that the work of `worker` reads.
  segment read(int peer, int worker) const {
    if (!reads(peer, worker)) return {};
    if (role_ == role::slices) return slice_of(worker);
    return role_ == role::pulls ? extents_.sent(peer, worker) : extents_.input_block(peer, 0);
  }

  segment written(int peer, int worker) const {
    if (role_ == role::pulls) return peer == worker ? extents_.received(peer, peer) : segment{};
    if (!writes(peer, worker)) return {};
    return role_ == role::slices ? slice_of(worker) : extents_.received(peer, worker);
  }

  static bool is_coaligned(const table_params& params, const work_item* items) {
    const std::uintptr_t first = address_of(items[0].ends.output);
    std::uintptr_t differences = 0;
    for (int i = 0; i < params.sources; ++i) differences |= address_of(items[i].ends.input) ^ first;
    for (int i = 0; i < params.destinations; ++i) {
      differences |= address_of(items[i].ends.output) ^ first;
    }
    return differences % 16 == 0;
  }

  const call_extents& extents_;
  std::size_t size_;
  std::size_t slice_;
  role role_ = role::pulls;
};

}  // namespace plenum::detail
