#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/shm/island.hpp>

#include <exception>

namespace plenum::detail {

/// Whether a transport's error says nothing about the peer, as a lack of descriptors does.
inline bool is_own_fault(const std::exception& cause) {
  const auto* const ours = dynamic_cast<const error*>(&cause);
  return ours != nullptr && (ours->code() == errc::system || ours->code() == errc::invalid_usage);
}

/// Fails the communicator because the transport to `peer` has thrown `cause`.
inline void report_broken_link(island& members, int peer, const std::exception& cause) {
  const peer_table& job = members.peer_table();
  if (is_own_fault(cause)) {
    return members.error_state().fail(
        {static_cast<errc>(static_cast<const error&>(cause).code().value()),
         concat("rank ", job.rank(), ": ", cause.what()),
         {job.rank()}});
  }
  // The peer may have closed the connection because a third rank failed, so ask for a diagnosis.
  const error local_error(errc::peer_lost,
                          concat("rank ", job.rank(), " lost rank ", peer, " over ",
                                 job.transport(job.network_index(peer)).name, ": ", cause.what()),
                          {peer});
  members.error_state().diagnose_and_fail(local_error);
  members.error_state().fail(local_error);
}

}  // namespace plenum::detail
