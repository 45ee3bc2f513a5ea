#pragma once

#include "support/job.hpp"

#include <plenum/detail/init/multi_process.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace rig {

using island_pointer = std::shared_ptr<plenum::detail::island>;

/// Runs `body(island, world, common)` on an island of `Space` that has a monitor but no engines.
/// `make_island` is that of the space, and `processes` is as for `run_processes`.
template <class Space, class MakeIsland>
std::vector<outcome> run_bare_island(
    const std::vector<int>& processes, const MakeIsland& make_island,
    const std::function<void(const island_pointer&, plenum::detail::rendezvous&, common&)>& body) {
  namespace detail = plenum::detail;
  return run_processes(processes, [&](int rank, common& shared) {
    island_pointer members;
    plenum::region for_barrier;
    const auto join = [&](detail::rendezvous& world) {
      members = make_island(
          world, job_options(),
          detail::transport_list(
              detail::transports_of<Space, plenum::transport::p2p, plenum::transport::ipc>, 2));
      detail::initializer<plenum::host_space, true>::start_monitor(*members, world);
      for_barrier = members->share_one(world, detail::allocate_host,
                                       detail::host_barrier::bytes(members->peer_table()));
      world.finish();
    };
    detail::bootstrap<plenum::unique_id>::run(
        id_of(rank, shared), rank, static_cast<int>(processes.size()), job_options(), join);
    detail::host_barrier world(std::move(for_barrier), members->backoff_wait());
    body(members, world, shared);
  });
}

}  // namespace rig
