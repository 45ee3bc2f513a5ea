#pragma once

#include <plenum/bootstrap/local_rendezvous.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/board.hpp>
#include <plenum/communicator/health.hpp>
#include <plenum/communicator/party.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/error.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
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

/// One rank's part in a `shrink` among the threads of a process. The first that finds no other left
/// to wait for invites all that ask.
PLENUM_ON_DEMAND
class local_shrink {
 public:
  static void run(health& state, const guest_list& guests, const join_function& join) {
    const std::unique_ptr<invitation> mine = local_shrink(state, guests).await_invitation();
    try {
      local_rendezvous::attend(*mine->desk, mine->rank, mine->size, join);
    } catch (...) {
      local_rendezvous::give_up(*mine->desk);
      throw;
    }
  }

 private:
  enum standing : int { absent, asking, invited, left_out };

  struct invitation {
    std::shared_ptr<local_rendezvous::desk> desk;
    int rank;
    int size;
  };

  local_shrink(health& state, const guest_list& guests)
      : state_(state), board_(state.board()), guests_(guests) {}

  std::unique_ptr<invitation> await_invitation() const {
    presence& mine = state_.mine();
    mine.party = guests_.party();
    if (!advance(mine, absent, asking)) throw_left_out(state_.roster().rank());
    const deadline began = after({});
    std::atomic<bool>& is_deciding = board_.presence_of(0).is_deciding;
    nap_until(deadline::max(), [&] {
      if (is_deciding.exchange(true)) return false;
      if (mine.standing == asking) decide(has_passed(began + state_.timeout()));
      is_deciding = false;
      return mine.standing == invited;
    });
    std::unique_ptr<invitation> given(static_cast<invitation*>(mine.invitation));
    mine.standing = absent;
    return given;
  }

  static bool advance(presence& rank, int from, int to) {
    return rank.standing.compare_exchange_strong(from, to);
  }

  void decide(bool is_overdue) const noexcept {
    std::vector<presence*> members;
    std::vector<presence*> awaited;
    for (int seat = 0; seat < state_.roster().size(); ++seat) {
      presence& next = board_.presence_of(seat);
      if (next.standing == asking && next.party == guests_.party()) {
        members.push_back(&next);
      } else if (guests_.has(seat) && next.standing != left_out && !next.left) {
        awaited.push_back(&next);
      }
    }
    if (!awaited.empty() && !is_overdue) return;
    for (presence* const next : awaited) {
      if (!advance(*next, absent, left_out) && next->standing == asking &&
          next->party == guests_.party()) {
        members.insert(std::upper_bound(members.begin(), members.end(), next), next);
      }
    }
    invite(members);
  }

  static void invite(const std::vector<presence*>& members) noexcept {
    const auto desk = std::make_shared<local_rendezvous::desk>();
    for (int rank = 0; presence* const next : members) {
      next->invitation =
          std::make_unique<invitation>(invitation{desk, rank++, static_cast<int>(members.size())})
              .release();
      next->standing = invited;
    }
  }

  health& state_;
  const board& board_;
  const guest_list& guests_;
};

}  // namespace plenum::detail
