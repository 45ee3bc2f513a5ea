#pragma once

#include <plenum/communicator/island.hpp>
#include <plenum/core/error.hpp>

#include <exception>

namespace plenum::detail {

/// Fails the communicator for what the message transport to `peer` has thrown.
inline void blame_link(island& members, int peer, const std::exception& cause) {
  const roster& job = members.roster();
  const auto* const ours = dynamic_cast<const error*>(&cause);
  if (ours != nullptr && (ours->code() == errc::system || ours->code() == errc::invalid_usage)) {
    return members.health().fail({static_cast<errc>(ours->code().value()),
                                  concat("rank ", job.rank(), ": ", cause.what()),
                                  {job.rank()}});
  }
  // The peer may have hung up because of a third rank.
  const error suspicion(errc::peer_lost,
                        concat("rank ", job.rank(), " lost rank ", peer, " over ",
                               job.transport(job.message_route(peer)).name, ": ", cause.what()),
                        {peer});
  members.health().suspect(suspicion);
  members.health().fail(suspicion);
}

}  // namespace plenum::detail
