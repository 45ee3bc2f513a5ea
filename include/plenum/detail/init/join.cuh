#pragma once

// The steps of joining that all device communicators share.

#include <plenum/detail/device/engine.cuh>
#include <plenum/detail/device/gpu_probe.cuh>
#include <plenum/detail/device/peer_access_test.cuh>
#include <plenum/detail/device/shared_gpu/colocated.cuh>
#include <plenum/detail/init/join.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/memory/device_memory.cuh>

#include <memory>
#include <utility>

namespace plenum::detail {

/// Chooses this rank's GPU, and makes it the current one.
inline std::shared_ptr<island> make_device_island(rendezvous& world, const options& settings,
                                                  transport_list transports) {
  peer_table job = gather_peers(world, settings, transports, true);
  const int device = choose_device(world, settings, job);
  check(cudaSetDevice(device), "select a GPU");
  auto members = std::make_shared<island>(world, std::move(job), settings, allocate_pinned, true);
  members->gpus() = world.all_gather(device);
  return members;
}

inline std::shared_ptr<rank_state> make_device_rank(const std::shared_ptr<island>& members,
                                                    rendezvous& world, const topology& machine) {
  std::shared_ptr<rank_state> rank =
      make_rank(members, world, mailboxes::bytes(members->island_size()));
  device_engine::attach_to(*rank, members->among(world), machine);
  if (machine.whole_job &&
      colocated_launcher::applies(machine, rank->gpu().site().chosen(), rank->island_rank())) {
    collective_launcher& launcher = rank->gpu().launcher();
    launcher.shared_gpu() = std::make_unique<colocated_launcher>(launcher, machine);
  }
  return rank;
}

}  // namespace plenum::detail
