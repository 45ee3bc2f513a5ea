#pragma once

// How ranks in several processes meet again, to make a communicator from the one that they have.

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/child_rendezvous.hpp>
#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/control/lineage.hpp>
#include <plenum/detail/control/monitor.hpp>
#include <plenum/detail/init/split.hpp>
#include <plenum/detail/trace/logger.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/rank_set.hpp>

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <vector>

namespace plenum::detail {

/// `join` for a communicator that descends from another. Only a `shrink` goes on if that fails.
inline join_function descending(lineage& origin, const join_function& join) {
  join_function made = [&origin, &join](rendezvous& world) {
    world.lineage() = &origin;
    join(world);
  };
  if (origin.made_by != lineage::kind::shrink) {
    made.interrupt = [&origin] { origin.parent.error_state().throw_if_failed(); };
  }
  return made;
}

/// Until now the new rank did not count as gone when it ended, since it might have gone on in the
/// parent instead.
inline void keep_child(const lineage& origin) {
  if (const auto child = origin.child.lock()) child->error_state().mine().may_outlive = false;
}

/// Whether another rank's end or absence may be behind `cause`.
inline bool may_be_a_loss(const error& cause) {
  return cause.code() == errc::peer_lost || cause.code() == errc::timeout ||
         cause.code() == errc::unreachable;
}

/// Throws the error of a `split` whose part has failed to join, in the ranks of the parent.
[[noreturn]] inline void throw_for_parent(const error& cause, const lineage& origin) {
  // After a death the parent fails too, and its error is the same on all ranks.
  error_state& errors = origin.parent.error_state();
  if (cause.code() == errc::peer_lost || cause.code() == errc::unreachable ||
      cause.code() == errc::aborted) {
    poll_until(after(std::chrono::seconds(1)), [&] { return errors.failed(); });
  }
  errors.throw_if_failed();
  rank_set blamed;
  for (int rank = 0; const int in_parent : origin.ranks) {
    if (std::ranges::count(cause.ranks(), rank++) != 0) blamed.add(in_parent);
  }
  if (blamed.empty()) throw error(cause);
  throw error(static_cast<errc>(cause.code().value()),
              concat("split failed because of ", name_ranks(blamed.list()),
                     "; in the numbers of the new communicator: ", cause.what()),
              blamed.list());
}

inline void split_processes(rank_state& parent, int color, int key, const options& settings,
                            const join_function& join) {
  split_part part(parent, color, key);
  lineage origin{lineage::kind::split, parent.island(), part.members()};
  const join_function join_part = descending(origin, join);
  part.join(join_part, [&] {
    const secret& job_key = parent.peers().key();
    const rendezvous::addresses& hosts = parent.island().hosts();
    const bool spans_processes = !part.is_in_this_process();
    std::shared_ptr<const void> lease;
    const auto servers = part.parent_ranks().all_gather(
        spans_processes && part.rank() == 0
            ? child_rendezvous::open(job_key, hosts, parent.peers().one_host(), lease)
            : child_rendezvous());
    if (!spans_processes) return;
    try {
      servers[part.leader()].run(job_key, hosts, part.rank(), part.size(), settings, join_part);
    } catch (const error& cause) {
      throw_for_parent(cause, origin);
    }
  });
}

inline void shrink_processes(rank_state& parent, const rank_set& survivors, const options& settings,
                             const join_function& join) {
  monitor& control = *parent.island().monitor();
  lineage origin{lineage::kind::shrink, parent.island()};
  shrink_decision decision = control.cast_vote(shrink_vote::stage::asking, survivors);
  // An attempt normally fails only because one more rank has died, which bounds their number.
  for (int attempts_left = parent.size() + 2; decision.action == shrink_decision::order::join;) {
    shrink_vote::stage reached = shrink_vote::stage::built;
    origin.ranks = decision.ranks.list();
    try {
      // A rank that is left alone may have lost its network, so it does not use one.
      origin.ranks.size() == 1
          ? local_rendezvous::run_alone(descending(origin, join))
          : decision.server.run(parent.peers().key(), parent.island().hosts(),
                                (decision.ranks & rank_set::all(parent.rank())).count(),
                                decision.ranks.count(), settings, descending(origin, join));
    } catch (const error& cause) {
      if (!may_be_a_loss(cause) || --attempts_left == 0) {
        control.withdraw();
        throw;
      }
      parent.error_state().log().write(concat("shrink tries again: ", cause.what()));
      reached = shrink_vote::stage::asking;
    }
    decision = control.cast_vote(reached, survivors);
  }
  keep_child(origin);
}

/// `meet` runs its argument at the rendezvous of the old ranks and the new.
inline void grow_processes(rank_state& parent, int size,
                           const std::function<void(const join_function&)>& meet,
                           const join_function& join) {
  require_no_group("grow", "give each rank a thread for it");
  if (size < parent.size() || size > most_ranks) {
    throw_invalid_argument("a communicator of ", parent.size(), " ranks cannot grow to ", size,
                           "; pass the new total, up to ", most_ranks);
  }
  parent.await_async_calls();
  host_rendezvous(parent).barrier();  // finds a rank that has left, or makes another call
  lineage origin{lineage::kind::grow, parent.island()};
  try {
    meet(descending(origin, join));
  } catch (const error& cause) {
    // A death among the old ranks fails the parent, whose error names the rank in any case.
    if (cause.code() == errc::unreachable ||
        (cause.code() == errc::peer_lost && cause.ranks().empty())) {
      poll_until(after(std::chrono::seconds(1)), [&] { return parent.error_state().failed(); });
      parent.error_state().throw_if_failed();
    }
    throw;
  }
}

/// The last step of joining a grown communicator, for the old ranks and the new. A rank that gets
/// here keeps it. Until all are known to, a `shrink` of it also needs a majority of the old ranks.
inline void confirm_growth(rank_state& host, const lineage* origin) {
  const bool is_old = origin != nullptr && origin->made_by == lineage::kind::grow;
  bool outlived_before = false;
  if (is_old) {
    outlived_before = origin->parent.error_state().mine().may_outlive.exchange(true);
    keep_child(*origin);
  }
  if (monitor* const control = host.island().monitor();
      control != nullptr && control->has_grown()) {
    try {
      host_rendezvous(host).barrier();
    } catch (const error&) {
      return;  // The communicator has failed, which its first call reports.
    }
    control->end_growth();
  }
  if (is_old) origin->parent.error_state().mine().may_outlive = outlived_before;
}

}  // namespace plenum::detail
