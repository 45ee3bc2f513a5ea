#pragma once

#include <plenum/detail/device/shared_gpu/time_sliced.cuh>
#include <plenum/detail/init/join.cuh>
#include <plenum/detail/init/multi_process.cuh>
#include <plenum/detail/net/engine.cuh>

#include <memory>
#include <utility>

namespace plenum::detail {

joined_rank initializer<device_space, true>::join(rendezvous& world, const options& settings,
                                                  transport_list transports) {
  using host_side = initializer<host_space, true>;
  const std::shared_ptr<island> members = make_device_island(world, settings, transports);
  joined_rank joined = complete_join(*members, world, [&](joined_rank& made) {
    host_side::start_monitor(*members, world);
    rendezvous& local_peers = members->among(world);
    topology machine =
        verify_peer_access(probe_topology(local_peers, *members), local_peers, *members);
    const bool kernels_wait = machine.whole_job || probe_other_islands(machine, world, *members);
    const std::shared_ptr<rank_state> rank = make_device_rank(members, world, machine);
    made.rank = rank_handle(rank);
    if (time_sliced_launcher::applies(machine, settings)) {
      collective_launcher& launcher = rank->gpu().launcher();
      launcher.shared_gpu() = std::make_unique<time_sliced_launcher>(launcher, local_peers);
    }
    if (!machine.whole_job) {
      rank->attach(std::make_unique<device_net_engine>(*rank, world, kernels_wait));
    }
    made.host_side = host_side::make_rank(members, world);
  });
  return host_side::confirm(std::move(joined), world);
}

}  // namespace plenum::detail
