#pragma once

#include <plenum/detail/init/in_process.cuh>
#include <plenum/detail/init/join.cuh>

#include <functional>
#include <memory>

namespace plenum::detail {

joined_rank initializer<device_space, false>::join(rendezvous& world, const options& settings,
                                                   transport_list transports,
                                                   const std::function<void(topology&)>& revise) {
  const std::shared_ptr<island> members = make_device_island(world, settings, transports);
  return complete_join(*members, world, [&](joined_rank& made) {
    topology machine = probe_topology(world, *members);
    if (revise) revise(machine);
    made.rank =
        rank_handle(make_device_rank(members, world, verify_peer_access(machine, world, *members)));
    made.host_side = rank_handle(make_host_rank(members, world));
  });
}

}  // namespace plenum::detail
