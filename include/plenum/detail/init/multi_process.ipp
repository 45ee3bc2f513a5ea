#pragma once

#include <plenum/detail/bootstrap/child_rendezvous.hpp>
#include <plenum/detail/bootstrap/local_rendezvous.hpp>
#include <plenum/detail/control/local_shrink.hpp>
#include <plenum/detail/control/monitor.hpp>
#include <plenum/detail/init/join.hpp>
#include <plenum/detail/init/multi_process.hpp>
#include <plenum/detail/init/split.hpp>
#include <plenum/detail/net/engine.hpp>
#include <plenum/detail/trace/logger.hpp>

#include <memory>
#include <vector>

namespace plenum::detail {

/// The threads of one island need none, since they see each other in the status block.
void initializer<host_space, true>::start_monitor(island& members, rendezvous& world) {
  if (members.peer_table().one_island() && members.peer_table().island_is_one_process()) return;
  members.set_monitor(std::make_shared<monitor>(members, world));
  members.monitor()->await_links(world);
}

rank_handle initializer<host_space, true>::make_rank(const std::shared_ptr<island>& members,
                                                     rendezvous& world) {
  const std::shared_ptr<rank_state> rank = make_host_rank(members, world);
  if (!rank->peers().one_island()) rank->attach(std::make_unique<host_net_engine>(*rank, world));
  return rank_handle(rank);
}

joined_rank initializer<host_space, true>::join(rendezvous& world, const options& settings,
                                                transport_list transports) {
  const std::shared_ptr<island> members = make_host_island(world, settings, transports);
  return complete_join(*members, world, [&](joined_rank& made) {
    start_monitor(*members, world);
    made.rank = make_rank(members, world);
  });
}

void initializer<host_space, true>::split(rank_state& parent, int color, int key,
                                          const options& settings, const join_function& join) {
  split_part part(parent, color, key);
  part.join(join, [&] {
    const secret& job_key = parent.peers().key();
    const rendezvous::addresses& hosts = parent.island().hosts();
    const bool spans_processes = !part.is_in_this_process();
    const auto servers = part.parent_ranks().all_gather(spans_processes && part.rank() == 0
                                                            ? child_rendezvous::open(job_key, hosts)
                                                            : child_rendezvous());
    if (spans_processes) {
      servers[part.leader()].run(job_key, hosts, part.rank(), part.size(), settings, join);
    }
  });
}

void initializer<host_space, true>::shrink(rank_state& parent, const std::vector<int>& without,
                                           const options& settings, const join_function& join) {
  monitor* const control = parent.island().monitor();
  if (control == nullptr) {
    return initializer<host_space, false>::shrink(parent, without, settings, join);
  }
  require_no_group("shrink", "give each rank a thread for it");
  const membership survivors(without, parent.rank(), parent.size());

  shrink_decision decision = control->cast_vote(shrink_vote::stage::asking, 0, survivors);
  // An attempt normally fails only because one more rank has died, which bounds their number.
  for (int attempts_left = parent.peers().size() + 2;
       decision.action == shrink_decision::order::join;) {
    shrink_vote::stage reached = shrink_vote::stage::built;
    try {
      // A rank that is left alone may have lost its network, so it does not use one.
      decision.size == 1 ? local_rendezvous::run_alone(join)
                         : decision.server.run(parent.peers().key(), parent.island().hosts(),
                                               decision.rank, decision.size, settings, join);
    } catch (const error& cause) {
      const bool may_pass = cause.code() == errc::peer_lost || cause.code() == errc::timeout ||
                            cause.code() == errc::unreachable;
      if (!may_pass || --attempts_left == 0) throw;
      parent.error_state().log().write(concat("shrink tries again: ", cause.what()));
      reached = shrink_vote::stage::asking;
    }
    decision = control->cast_vote(reached, decision.invitation, survivors);
  }
  if (decision.action != shrink_decision::order::keep) throw_left_out(parent.peers().rank());
}

}  // namespace plenum::detail
