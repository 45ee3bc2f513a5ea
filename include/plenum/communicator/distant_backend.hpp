#pragma once

#include <plenum/algorithm/fold.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/host_backend.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/networked_host_rank.hpp>
#include <plenum/communicator/process_host_rank.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/core/config.hpp>
#include <plenum/memory/space.hpp>

#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

template <>
struct distant_backend<host_space> : backend<host_space> {
  static std::shared_ptr<rank_state> join(std::shared_ptr<island> members, rendezvous& world) {
    const roster& job = members->roster();
    if (!job.one_island()) return std::make_shared<networked_host_rank>(members, world);
    if (job.island_is_one_process()) return backend::join(std::move(members), world);
    return std::make_shared<process_host_rank>(std::move(members), world);
  }

  PLENUM_ON_DEMAND
  static stats carry(std::span<const issued_call> messages) {
    if (messages.front().rank->island().roster().one_island()) return backend::carry(messages);
    check_own_messages(messages);
    return networked_host_rank::carry(messages);
  }

  template <class Reduction>
  static const void* fold() {
    static constexpr host_fold_function entry_point = host_fold<Reduction>;
    return static_cast<const void*>(&entry_point);
  }
};

}  // namespace plenum::detail
