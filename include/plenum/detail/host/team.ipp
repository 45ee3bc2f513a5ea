#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/fault/diagnose.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/host/team.hpp>
#include <plenum/detail/topology/peer_table.hpp>

namespace plenum::detail {

void thread_team::report_departure(int name) const {
  error_state& errors = backoff_.error_state();
  errors.fail(departure_error(errors.peer_table().rank_named(name)));
}

void thread_team::report_misuse(misuse fault) const {
  error_state& errors = backoff_.error_state();
  const int rank = errors.peer_table().rank();
  errors.fail({errc::invalid_usage, concat("rank ", rank, " ", describe(fault)), {rank}});
}

void thread_team::report_mismatch(int name) const {
  error_state& errors = backoff_.error_state();
  const int peer = errors.peer_table().rank_named(name);
  errors.diagnose_and_fail({errc::mismatch, concat("rank ", peer, " is in another call"), {peer}});
}

}  // namespace plenum::detail
