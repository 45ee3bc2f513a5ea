#pragma once

// The steps of joining that all kinds of communicator share.

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/engine.hpp>
#include <plenum/detail/host/ring_link.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/topology/tuning_file.hpp>
#include <plenum/detail/trace/logger.hpp>

#include <cstddef>
#include <memory>

namespace plenum::detail {

inline peer_table gather_peers(rendezvous& world, const options& settings,
                               transport_list transports, bool on_device) {
  const tuning_file tuned = tuning_file::from_environment();
  return {world, peer_info::mine(settings, transports, on_device, tuned), transports, tuned};
}

inline std::shared_ptr<island> make_host_island(rendezvous& world, const options& settings,
                                                transport_list transports) {
  return std::make_shared<island>(world, gather_peers(world, settings, transports, false), settings,
                                  allocate_host, false);
}

/// A rank without engines, which a child of `fork` does not destroy.
inline std::shared_ptr<rank_state> make_rank(const std::shared_ptr<island>& members,
                                             rendezvous& world, std::size_t message_bytes) {
  return kept_from_children(std::make_shared<rank_state>(members, world, message_bytes));
}

inline std::shared_ptr<rank_state> make_host_rank(const std::shared_ptr<island>& members,
                                                  rendezvous& world) {
  std::shared_ptr<rank_state> rank =
      make_rank(members, world, ring_link::bytes(members->island_size()));
  host_engine::attach_to(*rank, world);
  return rank;
}

/// Runs `make_ranks(made)`, and returns `made` once all ranks have got that far. If it throws, the
/// peers that already wait in shared memory hear why before anything that it has made is destroyed.
template <class MakeRanks>
joined_rank complete_join(island& members, rendezvous& world, const MakeRanks& make_ranks) {
  joined_rank made;
  try {
    make_ranks(made);
  } catch (const error& cause) {
    // The peers must not take this rank's lack of memory or descriptors for their own.
    const int rank = members.peer_table().rank();
    const bool is_own = cause.code() == errc::system && cause.ranks().empty();
    members.error_state().fail(
        is_own ? error(errc::system, concat("rank ", rank, ": ", cause.what()), {rank}) : cause);
    throw;
  }
  world.finish();
  const logger& log = members.error_state().log();
  if (log.shows(logger::level::setup)) log.write(made.rank.describe());
  return made;
}

}  // namespace plenum::detail
