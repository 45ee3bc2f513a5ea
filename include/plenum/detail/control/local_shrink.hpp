#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/control/agreement.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/stopwatch.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace plenum::detail {

/// One rank's part in a `shrink` among the threads of one process. The first rank that finds nobody
/// left to wait for invites all waiting ranks to a new rendezvous, if they are a majority.
class local_shrink {
 public:
  static void run(error_state& state, const rank_set& survivors, const join_function& join) {
    const std::unique_ptr<invitation> mine = local_shrink(state, survivors).await_invitation();
    if (mine->refusal) throw error(*mine->refusal);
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
    std::optional<error> refusal;
  };

  local_shrink(error_state& state, const rank_set& survivors)
      : state_(state), status_block_(state.status_block()), survivors_(survivors) {}

  std::unique_ptr<invitation> await_invitation() const {
    rank_status& mine = state_.mine();
    mine.survivors_digest = digest_;
    if (!advance(mine, absent, asking)) throw left_out_error(state_.peer_table().rank());
    stopwatch waited;
    std::atomic<bool>& is_deciding = status_block_.status_of(0).is_deciding;
    poll_until(deadline::max(), [&] {
      if (is_deciding.exchange(true)) return false;
      if (mine.shrink_state == asking) decide(waited.elapsed() > state_.timeout());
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

  bool is_asking(const rank_status& rank) const {
    return rank.shrink_state == asking && rank.survivors_digest == digest_;
  }

  /// A rank that is left out learns so from the status block, and so can never form a second side.
  void decide(bool is_overdue) const noexcept {
    rank_set members;
    rank_set voters;
    for (const int rank : survivors_.list()) {
      const rank_status& next = status_block_.status_of(rank);
      if (is_asking(next)) members.add(rank);
      if (next.shrink_state != left_out && (!next.left || next.may_outlive)) voters.add(rank);
    }
    const std::vector<int> awaited = (voters - members).list();
    const auto has_left = [&](int rank) { return status_block_.status_of(rank).left.load(); };
    if (!is_overdue && !std::ranges::all_of(awaited, has_left)) return;
    if (!is_majority(members, voters)) return invite(members, minority_error(members, voters));
    for (const int rank : awaited) {
      rank_status& next = status_block_.status_of(rank);
      if (!advance(next, absent, left_out) && is_asking(next)) members.add(rank);
    }
    invite(members, std::nullopt);
  }

  void invite(const rank_set& members, const std::optional<error>& refusal) const noexcept {
    const auto shared = std::make_shared<local_rendezvous::shared_state>();
    for (int rank = 0; const int member : members.list()) {
      rank_status& next = status_block_.status_of(member);
      next.invitation =
          std::make_unique<invitation>(invitation{shared, rank++, members.count(), refusal})
              .release();
      next.shrink_state = invited;
    }
  }

  error_state& state_;
  const status_block& status_block_;
  const rank_set& survivors_;
  std::uint64_t digest_ = digest(survivors_.bytes());
};

}  // namespace plenum::detail
