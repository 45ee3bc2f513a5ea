#pragma once

#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/table_job.hpp>
#include <plenum/detail/protocol/uniform_partition.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// Cuts a call into the work of each rank.
class partitioner {
 public:
  enum class cut {
    /// All ranks have work, and no byte crosses a link more often than it must.
    balanced,
    /// The same, but a root takes no slice. Its link then carries the vector only once.
    spares_root,
    /// Each rank fetches its own result, and writes nowhere else.
    pulled,
  };

  partitioner(const call_extents& extents, cut how, std::size_t element_bytes, std::size_t granule)
      : extents_(extents), size_(element_bytes), slice_(extents.longest()) {
    const pattern& kind = extents.pattern();
    // A pushed block would reach every rank, also those that a scan leaves out.
    if (how == cut::pulled || kind.splits_input || (kind.is_scan && !kind.folds)) return;
    role_ = kind.splits_output ? role::pushes : role::slices;
    if (role_ != role::slices) return;
    if (how == cut::spares_root && kind.has_root() && extents.ranks() > 1) idle_ = extents.root();
    slice_ =
        uniform_slice(slice_, extents.ranks() - (idle_ == nobody ? 0 : 1), element_bytes, granule);
  }

  /// Fills the `uses` of `items` for `rank`, which takes only the extents of that rank.
  table_params plan(int rank, rank_buffers mine, work_item* items) const {
    table_params params{{slice_}, mine};
    params.pushes_inputs = role_ != role::pushes;
    params.pushes_results = role_ != role::pulls;
    params.only_sends = role_ != role::slices && extents_.only_sends(rank);
    params.is_pairwise = role_ == role::pulls && !extents_.pattern().folds;
    for (int peer = 0; peer < extents_.ranks(); ++peer) {
      items[peer].uses = {read(rank, peer),
                          params.is_pairwise ? extents_.received(rank, peer) : written(rank, peer)};
      if (is_source(params, peer, rank)) {
        if (peer == rank) params.own_source = params.sources;
        if (params.sources++ == 0) params.first_source = peer;
      }
      if (!params.is_pairwise && writes(peer, rank)) {
        if (peer == rank) params.own_destination = params.destinations;
        if (params.destinations++ == 0) params.first_destination = peer;
      }
    }
    if (params.is_pairwise) params.destinations = 1;
    return params;
  }

  /// Plans a call in place on the buffers of `all` ranks. If `are_blocks`, a peer's entry holds
  /// only what that peer sends to `rank`.
  table_params plan_in_place(int rank, const rank_buffers* all, work_item* items,
                             bool are_blocks = false) const {
    table_params params = plan(rank, all[rank], items);
    const auto place = [&](int peer, segment part) {
      return are_blocks && peer != rank ? 0 : part.offset * size_;
    };
    for (int i = 0; i < params.sources; ++i) {
      const int peer = params.first_source + i;
      items[i].ends.input = all[peer].input + place(peer, read(peer, rank));
      if (params.is_pairwise) {
        items[i].ends.output = params.mine.output + items[i].uses.taken.offset * size_;
      }
    }
    for (int i = 0; !params.is_pairwise && i < params.destinations; ++i) {
      // A scan stores after each source, so a rank that pulls one keeps the last store.
      const int owner = role_ == role::pulls ? rank : params.first_destination + i;
      items[i].ends.output = all[owner].output + place(owner, written(owner, rank));
    }
    params.coaligned = is_coaligned(params, items);
    return params;
  }

  /// Adds the offers to planned `items`. `mapped` has this rank's buffers as each peer maps them.
  void offer(const rank_buffers* mapped, work_item* items) const {
    for (int peer = 0; peer < extents_.ranks(); ++peer) {
      const auto [given, taken] = items[peer].uses;
      items[peer].ends = {mapped[peer].input + given.offset * size_,
                          mapped[peer].output + taken.offset * size_};
    }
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
      if (peer == rank) continue;
      // A rank that pulls may know only its own extents.
      total += role_ == role::pulls ? extents_.received(rank, peer).length
                                    : read(peer, rank).length + written(peer, rank).length;
    }
    return total;
  }

 private:
  /// A rank fetches its own result, writes its own input to all, or works on one slice for all.
  enum class role { pulls, pushes, slices };

  bool is_source(const table_params& params, int peer, int worker) const {
    return params.is_pairwise || reads(peer, worker);
  }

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
    if (worker == idle_) return {};
    const auto index =
        static_cast<std::size_t>(idle_ != nobody && worker > idle_ ? worker - 1 : worker);
    return segment{0, extents_.longest()}.window(index * slice_, slice_);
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
  int idle_ = nobody;  ///< A rank that has no slice.
};

}  // namespace plenum::detail
