#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

namespace plenum::detail {

[[noreturn]] inline void throw_left_out(int rank) {
  throw error(errc::timeout,
              concat("rank ", rank,
                     " was silent or did not call shrink() within the timeout, and "
                     "the others have gone on without it"),
              {rank});
}

/// One rank's part in a `shrink` among the threads of one process. The first rank that finds nobody
/// left to wait for invites all waiting ranks to a new rendezvous.
class local_shrink {
 public:
  static void run(error_state& state, const membership& survivors, const join_function& join) {
    const std::unique_ptr<invitation> mine = local_shrink(state, survivors).await_invitation();
    try {
      local_rendezvous::run_rank(*mine->shared, mine->rank, mine->size, join);
    } catch (...) {
      local_rendezvous::abort(*mine->shared);
      throw;
    }
  }

 private:
  enum shrink_state : int { absent, asking, invited, left_out };

  struct invitation {
    std::shared_ptr<local_rendezvous::shared_state> shared;
    int rank;
    int size;
  };

  local_shrink(error_state& state, const membership& survivors)
      : state_(state), status_block_(state.status_block()), survivors_(survivors) {}

  std::unique_ptr<invitation> await_invitation() const {
    rank_status& mine = state_.mine();
    mine.membership_id = survivors_.membership_id();
    if (!advance(mine, absent, asking)) throw_left_out(state_.peer_table().rank());
    const deadline began = after({});
    std::atomic<bool>& is_deciding = status_block_.status_of(0).is_deciding;
    poll_until(deadline::max(), [&] {
      if (is_deciding.exchange(true)) return false;
      if (mine.shrink_state == asking) decide(has_passed(began + state_.timeout()));
      is_deciding = false;
      return mine.shrink_state == invited;
    });
    std::unique_ptr<invitation> given(static_cast<invitation*>(mine.invitation));
    mine.shrink_state = absent;
    return given;
  }

  static bool advance(rank_status& rank, int from, int to) {
    return rank.shrink_state.compare_exchange_strong(from, to);
  }

  void decide(bool is_overdue) const noexcept {
    std::vector<rank_status*> members;
    std::vector<rank_status*> awaited;
    for (int island_rank = 0; island_rank < state_.peer_table().size(); ++island_rank) {
      rank_status& next = status_block_.status_of(island_rank);
      if (next.shrink_state == asking && next.membership_id == survivors_.membership_id()) {
        members.push_back(&next);
      } else if (survivors_.has(island_rank) && next.shrink_state != left_out && !next.left) {
        awaited.push_back(&next);
      }
    }
    if (!awaited.empty() && !is_overdue) return;
    for (rank_status* const next : awaited) {
      if (!advance(*next, absent, left_out) && next->shrink_state == asking &&
          next->membership_id == survivors_.membership_id()) {
        members.insert(std::upper_bound(members.begin(), members.end(), next), next);
      }
    }
    invite(members);
  }

  static void invite(const std::vector<rank_status*>& members) noexcept {
    const auto shared = std::make_shared<local_rendezvous::shared_state>();
    for (int rank = 0; rank_status* const next : members) {
      next->invitation =
          std::make_unique<invitation>(invitation{shared, rank++, static_cast<int>(members.size())})
              .release();
      next->shrink_state = invited;
    }
  }

  error_state& state_;
  const status_block& status_block_;
  const membership& survivors_;
};

}  // namespace plenum::detail
