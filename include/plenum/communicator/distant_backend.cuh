#pragma once

#include <plenum/algorithm/guarded_kernels.cuh>
#include <plenum/communicator/device_backend.cuh>
#include <plenum/communicator/distant_backend.hpp>
#include <plenum/communicator/networked_device_rank.cuh>
#include <plenum/communicator/process_device_rank.cuh>
#include <plenum/communicator/survey.cuh>
#include <plenum/communicator/time_sliced_rank.cuh>
#include <plenum/communicator/topology.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/light_span.hpp>

#include <memory>
#include <utility>

namespace plenum::detail {

template <>
struct distant_backend<device_space> : backend<device_space> {
  static std::shared_ptr<rank_state> join(const std::shared_ptr<island>& members,
                                          rendezvous& world) {
    rendezvous& mates = members->among(world);
    const topology machine = verified(survey(mates, *members), mates, *members);
    std::shared_ptr<device_rank> rank = join_island(members, mates, machine);
    if (machine.whole_job) return rank;
    return std::make_shared<networked_device_rank>(std::move(rank), world, machine.peer_access);
  }

  PLENUM_ON_DEMAND
  static stats carry(light_span<const issued_call> messages) {
    if (messages.front().rank->island().roster().one_island()) return backend::carry(messages);
    check_own_messages(messages);
    return networked_device_rank::carry(messages);
  }

  template <class Reduction>
  static const void* fold() {
    return reinterpret_cast<const void*>(&fold_kernel<Reduction>);
  }

 private:
  static std::shared_ptr<device_rank> join_island(const std::shared_ptr<island>& members,
                                                  rendezvous& mates, const topology& machine) {
    if (machine.one_process()) return std::make_shared<device_rank>(members, mates, machine);
    if (machine.time_sliced() && members->settings().launch == launch::automatic &&
        machine.peer_access) {
      return std::make_shared<time_sliced_rank>(members, mates, machine);
    }
    return std::make_shared<process_device_rank>(members, mates, machine);
  }
};

}  // namespace plenum::detail
