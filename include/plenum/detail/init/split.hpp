#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/detail/enqueue/host_rendezvous.hpp>
#include <plenum/detail/util/offered.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace plenum::detail {

/// One rank's part in a `split`: it learns who shares its colour, and meets them. If
/// `MultiProcess`, they may be in other processes.
template <bool MultiProcess>
class splitting {
 public:
  /// `parent` is a host rank.
  splitting(rank_state& parent, int color, int key) : parent_(parent), family_(parent) {
    require_no_group("split", "give each rank a thread for it");
    parent.catch_up();
    struct choice {
      int color;
      int key;
    };
    const table<choice> all = family_.all_gather(choice{color, key});
    for (int rank = 0; rank < all.size() && color >= 0; ++rank) {
      if (all[rank].color == color) members_.push_back(rank);
    }
    std::sort(members_.begin(), members_.end(), [&](int a, int b) {
      return all[a].key != all[b].key ? all[a].key < all[b].key : a < b;
    });
  }

  /// Runs `join` unless this rank has opted out.
  void join(const options& settings, const join_function& join) {
    const peer_table& job = parent_.island().peer_table();
    const auto size = static_cast<int>(members_.size());
    const auto rank = static_cast<int>(std::find(members_.begin(), members_.end(), job.rank()) -
                                       members_.begin());
    const bool is_local = std::all_of(members_.begin(), members_.end(),
                                      [&](int peer) { return job.in_my_process(peer); });
    const bool leads = size != 0 && rank == 0;

    std::shared_ptr<local_rendezvous::shared_state> shared_state;
    try {
      share_state(shared_state, leads && is_local, size != 0 && is_local);
      if constexpr (MultiProcess) {
        const rendezvous::addresses& hosts = parent_.island().hosts();
        const auto places = family_.all_gather(
            leads && !is_local ? child_rendezvous<MultiProcess>::open(job.key(), hosts)
                               : child_rendezvous<MultiProcess>());
        if (!is_local) {
          return places[members_.front()].attend(job.key(), hosts, rank, size, settings, join);
        }
      }
      if (shared_state) local_rendezvous::attend(*shared_state, rank, size, join);
    } catch (...) {
      // The others may have got past the parent's last call.
      if (shared_state) local_rendezvous::give_up(*shared_state);
      throw;
    }
  }

 private:
  void share_state(std::shared_ptr<local_rendezvous::shared_state>& shared_state, bool makes,
                   bool takes) {
    const offered own(makes ? std::make_shared<local_rendezvous::shared_state>() : nullptr);
    const auto all = family_.all_gather(own.get());
    // If the leader's is gone, the parent has failed, and the barrier throws.
    if (takes) shared_state = all[members_.front()].copy().value_or(nullptr);
    family_.barrier();
  }

  rank_state& parent_;
  host_rendezvous family_;
  std::vector<int> members_;
};

}  // namespace plenum::detail
