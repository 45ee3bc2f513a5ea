#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/protocol/two_shot.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// A rank's entry for one peer in its list.
struct work_item {
  rank_buffers ends;  ///< A source and a destination of this rank's work, not always the peer's.
  peer_extents uses;  ///< What the peer's work uses of this rank's buffers.
};

/// What a list does not say.
struct table_params : staging {
  rank_buffers mine;
  int sources = 0;
  int destinations = 0;

  /// Which source and destination are in `mine`. When staged, the rest are scratch areas.
  int own_source = nobody;
  int own_destination = nobody;

  /// Whether the work copies each source to the destination of its entry, as much as `uses.taken`.
  bool apart = false;
  bool coaligned = true;
};

/// `List` gives the `work_item` for a peer.
template <class List>
struct table_extents {
  List list;

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE peer_extents uses(int peer) const { return list[peer].uses; }
};

/// The job of any collective.
template <class List>
struct table_job : table_params, table_extents<List> {
  using table_extents<List>::uses;

  const rank_buffers* ends;  ///< A copy of the list's, where they are quickest to read.

  PLENUM_HOST_DEVICE rank_buffers own(int /*rank*/) const { return mine; }
  PLENUM_HOST_DEVICE segment given(int peer) const { return uses(peer).given; }
  PLENUM_HOST_DEVICE segment taken(int peer) const { return apart ? segment{} : uses(peer).taken; }

  /// A round's `Pointers` for a reduction, and its `Copies` for a copy.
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
      return job.ends[i].input + offset(i == job.own_source);
    }
    PLENUM_HOST_DEVICE std::byte* destination(int i) const {
      return job.ends[i].output + offset(job.apart || i == job.own_destination);
    }

    /// Each rank starts with another peer, which spreads the load.
    PLENUM_HOST_DEVICE int first_copy() const { return job.apart ? rank : 0; }
    PLENUM_HOST_DEVICE std::size_t length(int which = 0) const {
      const peer_extents used = job.uses(job.apart ? which : rank);
      const bool by_output = job.apart || used.given.length == 0;
      return (by_output ? used.taken : used.given).window(round.offset, round.most).length;
    }

    PLENUM_HOST_DEVICE std::size_t offset(bool is_own) const {
      return (is_own || !job.staged() ? round.offset : round.scratch_place(rank)) * size;
    }
  };

  PLENUM_EITHER_SIDE
  template <class Team, class Reduction>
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
    /// So that all ranks have work, and no byte crosses a link more often than it must.
    balanced,
    /// So that each rank fetches its own result, and writes nowhere else.
    pulled,
  };

  partitioner(const call_extents& flow, cut how, std::size_t element_bytes, std::size_t granule)
      : flow_(flow), size_(element_bytes), slice_(flow.longest()) {
    const pattern& kind = flow.pattern();
    // A pushed block would reach every rank, also those that a scan leaves out.
    if (how == cut::pulled || kind.splits_input || (kind.is_scan && !kind.folds)) return;
    role_ = kind.splits_output ? role::pushes : role::slices;
    if (role_ == role::slices) slice_ = uniform_slice(slice_, flow.ranks(), element_bytes, granule);
  }

  /// Lists the work of `rank`. If `staged`, its peers' entries of `all` are their scratch areas.
  table_params plan(int rank, const rank_buffers* all, bool staged, work_item* list) const {
    table_params shape{{slice_}, all[rank]};
    shape.apart = role_ == role::pulls && !flow_.pattern().folds;
    const auto place = [&](int peer, segment part) {
      return staged && peer != rank ? 0 : part.offset * size_;
    };
    for (int peer = 0; peer < flow_.ranks(); ++peer) {
      list[peer].uses = {read(rank, peer), written(rank, peer)};
      if (shape.apart || reads(peer, rank)) {
        if (peer == rank) shape.own_source = shape.sources;
        list[shape.sources++].ends.input = all[peer].input + place(peer, read(peer, rank));
      }
      if (shape.apart) {
        list[peer].uses.taken = flow_.received(rank, peer);
        list[peer].ends.output = shape.mine.output + list[peer].uses.taken.offset * size_;
      } else if (writes(peer, rank)) {
        // A scan writes after each source, so a rank that pulls one keeps the last.
        const int owner = role_ == role::pulls ? rank : peer;
        if (peer == rank) shape.own_destination = shape.destinations;
        list[shape.destinations++].ends.output =
            all[owner].output + place(owner, written(owner, rank));
      }
    }
    if (shape.apart) shape.destinations = 1;
    shape.coaligned = is_coaligned(shape, list);
    return shape;
  }

  /// The most elements that the work of any rank may write to one destination.
  std::size_t heaviest() const {
    const pattern& kind = flow_.pattern();
    const bool from_all = role_ == role::pulls && kind.splits_output;
    return slice_ * static_cast<std::size_t>(from_all ? flow_.ranks() : 1);
  }

  /// The elements that the work of `rank` reads from its peers and writes to them.
  std::size_t remote_elements(int rank) const {
    std::size_t total = 0;
    for (int peer = 0; peer < flow_.ranks(); ++peer) {
      if (peer != rank) total += read(peer, rank).length + written(peer, rank).length;
    }
    return total;
  }

 private:
  enum class role { pulls, pushes, slices };

  bool reads(int peer, int worker) const {
    if (role_ == role::pulls) return flow_.connects(peer, worker);
    return role_ == role::pushes ? peer == worker : flow_.has_input(peer);
  }

  bool writes(int peer, int worker) const {
    if (role_ != role::pulls) return flow_.has_output(peer);
    return flow_.has_output(worker) && (flow_.pattern().is_scan ? peer <= worker : peer == worker);
  }

  segment slice_of(int worker) const {
    return segment{0, flow_.longest()}.window(static_cast<std::size_t>(worker) * slice_, slice_);
  }

  /// The part of the input of `peer` that the work of `worker` reads.
  segment read(int peer, int worker) const {
    if (!reads(peer, worker)) return {};
    if (role_ == role::slices) return slice_of(worker);
    return role_ == role::pulls ? flow_.sent(peer, worker) : flow_.input_block(peer, 0);
  }

  segment written(int peer, int worker) const {
    if (role_ == role::pulls) return peer == worker ? flow_.received(peer, peer) : segment{};
    if (!writes(peer, worker)) return {};
    return role_ == role::slices ? slice_of(worker) : flow_.received(peer, worker);
  }

  static bool is_coaligned(const table_params& shape, const work_item* list) {
    const std::uintptr_t first = address_of(list[0].ends.output);
    std::uintptr_t differences = 0;
    for (int i = 0; i < shape.sources; ++i) differences |= address_of(list[i].ends.input) ^ first;
    for (int i = 0; i < shape.destinations; ++i) {
      differences |= address_of(list[i].ends.output) ^ first;
    }
    return differences % 16 == 0;
  }

  const call_extents& flow_;
  std::size_t size_;
  std::size_t slice_;
  role role_ = role::pulls;
};

}  // namespace plenum::detail
