#pragma once

#include <plenum/bootstrap/local_rendezvous.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/call_queue.hpp>
#include <plenum/communicator/host_rendezvous.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/offered.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/table.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace plenum::detail {

/// One rank's part in a `split`: it learns who shares its colour, and meets them. If `Distant`,
/// they may be in other processes.
template <bool Distant>
class splitting {
 public:
  /// `parent` is a host rank.
  splitting(rank_state& parent, int color, int key) : parent_(parent), family_(parent) {
    refuse_in_group("split", "give each rank a thread for it");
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
    const roster& job = parent_.island().roster();
    const auto size = static_cast<int>(members_.size());
    const auto rank = static_cast<int>(std::find(members_.begin(), members_.end(), job.rank()) -
                                       members_.begin());
    const bool is_local = std::all_of(members_.begin(), members_.end(),
                                      [&](int peer) { return job.in_my_process(peer); });
    const bool leads = size != 0 && rank == 0;

    std::shared_ptr<local_rendezvous::desk> desk;
    try {
      share_desk(desk, leads && is_local, size != 0 && is_local);
      if constexpr (Distant) {
        const rendezvous::addresses& hosts = parent_.island().hosts();
        const auto places = family_.all_gather(
            leads && !is_local ? reunion<Distant>::open(job.key(), hosts) : reunion<Distant>());
        if (!is_local) {
          return places[members_.front()].attend(job.key(), hosts, rank, size, settings, join);
        }
      }
      if (desk) local_rendezvous::attend(*desk, rank, size, join);
    } catch (...) {
      // The others may have got past the parent's last call.
      if (desk) local_rendezvous::give_up(*desk);
      throw;
    }
  }

 private:
  void share_desk(std::shared_ptr<local_rendezvous::desk>& desk, bool makes, bool takes) {
    const offered own(makes ? std::make_shared<local_rendezvous::desk>() : nullptr);
    const auto all = family_.all_gather(own.get());
    // If the leader's is gone, the parent has failed, and the barrier throws.
    if (takes) desk = all[members_.front()].copy().value_or(nullptr);
    family_.barrier();
  }

  rank_state& parent_;
  host_rendezvous family_;
  std::vector<int> members_;
};

}  // namespace plenum::detail
