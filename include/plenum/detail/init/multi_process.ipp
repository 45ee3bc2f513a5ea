#pragma once

#include <plenum/detail/control/lineage.hpp>
#include <plenum/detail/control/monitor.hpp>
#include <plenum/detail/fault/membership.hpp>
#include <plenum/detail/init/join.hpp>
#include <plenum/detail/init/multi_process.hpp>
#include <plenum/detail/init/regroup.hpp>
#include <plenum/detail/net/engine.hpp>

#include <memory>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The threads of one island need none, since they see each other in the status block.
void initializer<host_space, true>::start_monitor(island& members, rendezvous& world) {
  lineage* const origin = world.lineage();
  if (origin != nullptr) {
    origin->child = members.weak_from_this();
    members.error_state().mine().may_outlive = origin->made_by != lineage::kind::split;
  }
  if (members.peer_table().one_island() && members.peer_table().island_is_one_process()) return;
  members.set_monitor(std::make_shared<monitor>(members, origin));
  members.monitor()->link_up(world);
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
  joined_rank joined = complete_join(*members, world, [&](joined_rank& made) {
    start_monitor(*members, world);
    made.rank = make_rank(members, world);
  });
  return confirm(std::move(joined), world);
}

joined_rank initializer<host_space, true>::confirm(joined_rank made, rendezvous& world) {
  confirm_growth(*(made.host_side ? made.host_side : made.rank).state(), world.lineage());
  return made;
}

void initializer<host_space, true>::split(rank_state& parent, int color, int key,
                                          const options& settings, const join_function& join) {
  split_processes(parent, color, key, settings, join);
}

void initializer<host_space, true>::shrink(rank_state& parent, const std::vector<int>& without,
                                           const options& settings, const join_function& join) {
  if (parent.island().monitor() == nullptr) {
    return initializer<host_space, false>::shrink(parent, without, settings, join);
  }
  require_no_group("shrink", "give each rank a thread for it");
  shrink_processes(parent, survivors_of(without, parent.rank(), parent.size()), settings, join);
}

void initializer<host_space, true>::grow(rank_state& parent, int size,
                                         const std::function<void(const join_function&)>& meet,
                                         const join_function& join) {
  grow_processes(parent, size, meet, join);
}

}  // namespace plenum::detail
