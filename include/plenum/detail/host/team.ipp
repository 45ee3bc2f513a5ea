#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/host/team.hpp>

namespace plenum::detail {

void thread_team::report_departure(int name) const {
  backoff_.error_state().fail(departure_error(backoff_.rank_named(name)));
}

void thread_team::report_misuse(misuse fault, const misuse_values& values) const {
  const int rank = backoff_.rank();
  backoff_.error_state().fail(
      {errc::invalid_usage, concat("rank ", rank, " ", describe(fault, values)), {rank}});
}

void thread_team::report_mismatch(int name) const {
  const int peer = backoff_.rank_named(name);
  backoff_.error_state().diagnose_and_fail(
      {errc::mismatch, concat("rank ", peer, " is in another call"), {peer}});
}

}  // namespace plenum::detail
