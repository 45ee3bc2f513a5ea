#pragma once

#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/detail/enqueue/host_rendezvous.hpp>
#include <plenum/detail/util/offered.hpp>

#include <algorithm>
#include <memory>
#include <vector>

namespace plenum::detail {

/// The ranks of a `split` that pass the same color as this one. All ranks of the parent construct
/// it together, and then all call `join`.
class split_part {
 public:
  /// `parent` is a host rank.
  split_part(rank_state& parent, int color, int key) : job_(parent.peers()), parent_ranks_(parent) {
    require_no_group("split", "give each rank a thread for it");
    parent.await_async_calls();
    struct choice {
      int color;
      int key;
    };
    const table<choice> all = parent_ranks_.all_gather(choice{color, key});
    for (int rank = 0; rank < all.size() && color >= 0; ++rank) {
      if (all[rank].color == color) members_.push_back(rank);
    }
    std::sort(members_.begin(), members_.end(), [&](int a, int b) {
      return all[a].key != all[b].key ? all[a].key < all[b].key : a < b;
    });
  }

  rendezvous& parent_ranks() noexcept { return parent_ranks_; }

  /// The parent's number for each rank of the part.
  const std::vector<int>& members() const noexcept { return members_; }

  /// The parent's number for the part's rank 0.
  int leader() const { return members_.front(); }

  /// 0 if this rank joins no part.
  int size() const noexcept { return static_cast<int>(members_.size()); }

  int rank() const {
    return static_cast<int>(std::find(members_.begin(), members_.end(), job_.rank()) -
                            members_.begin());
  }

  bool is_in_this_process() const {
    return std::all_of(members_.begin(), members_.end(),
                       [&](int peer) { return job_.in_my_process(peer); });
  }

  /// Runs `join` if the part is all in this process. Before that, every rank of the parent runs
  /// `join_other_processes()`, which serves the other parts.
  template <class JoinOthers>
  void join(const join_function& join, const JoinOthers& join_other_processes) {
    std::shared_ptr<local_rendezvous::shared_state> state;
    try {
      share_state(state);
      join_other_processes();
      if (state) local_rendezvous::run_rank(*state, rank(), size(), join);
    } catch (...) {
      // The others may be past the parent's last call, and so not see its failure.
      if (state) local_rendezvous::abort(*state);
      throw;
    }
  }

 private:
  void share_state(std::shared_ptr<local_rendezvous::shared_state>& state) {
    const bool takes_part = size() != 0 && is_in_this_process();
    const offered own(takes_part && rank() == 0 ? std::make_shared<local_rendezvous::shared_state>()
                                                : nullptr);
    const auto all = parent_ranks_.all_gather(own.get());
    // If the leader's offer is gone, the parent has failed, and the barrier throws.
    if (takes_part) state = all[leader()].copy().value_or(nullptr);
    parent_ranks_.barrier();
  }

  const peer_table& job_;
  host_rendezvous parent_ranks_;
  std::vector<int> members_;
};

}  // namespace plenum::detail
