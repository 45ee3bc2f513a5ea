#pragma once

#include <plenum/detail/device/between_processes.cuh>
#include <plenum/detail/device/gpu_probe.cuh>
#include <plenum/detail/device/kernels/net.cuh>
#include <plenum/detail/device/shared_gpu/time_sliced.cuh>
#include <plenum/detail/init/in_process.cuh>
#include <plenum/detail/init/multi_process.hpp>
#include <plenum/detail/net/engine.cuh>
#include <plenum/detail/topology/gpu_topology.hpp>

#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

template <>
struct multi_process_backend<device_space> : backend<device_space> {
  static std::shared_ptr<rank_state> join(const std::shared_ptr<island>& members,
                                          rendezvous& world) {
    rendezvous& local_peers = members->among(world);
    const topology machine = verified(probe_topology(local_peers, *members), local_peers, *members);
    std::shared_ptr<device_rank> rank = join_island(members, local_peers, machine);
    if (machine.whole_job) return rank;
    return std::make_shared<networked_device_rank>(std::move(rank), world, machine.peer_access);
  }

  static stats carry(std::span<const issued_call> messages) {
    if (messages.front().rank->island().peer_table().one_island()) return backend::carry(messages);
    check_own_messages(messages);
    return networked_device_rank::carry(messages);
  }

  template <class Reduction>
  static const void* fold() {
    return reinterpret_cast<const void*>(&fold_kernel<Reduction>);
  }

 private:
  static std::shared_ptr<device_rank> join_island(const std::shared_ptr<island>& members,
                                                  rendezvous& local_peers,
                                                  const topology& machine) {
    if (machine.one_process()) return std::make_shared<device_rank>(members, local_peers, machine);
    if (machine.time_sliced() && members->settings().launch == launch::automatic &&
        machine.peer_access) {
      return std::make_shared<time_sliced_rank>(members, local_peers, machine);
    }
    return std::make_shared<process_device_rank>(members, local_peers, machine);
  }
};

}  // namespace plenum::detail
