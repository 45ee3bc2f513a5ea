#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>

namespace plenum::detail {

/// Runs one rank's part of a collective that its island has agreed on, through either space's
/// executor.
inline stats run_between_islands(const issued_call& issued, executor& space,
                                 const island_scratch& scratch, stream_handle stream = nullptr) {
  const auto& [rank, request] = issued;
  if (request->own_algorithm != nullptr) {
    space.exchange({});  // compares the call with the other islands
    return run_own_algorithm(issued, nullptr, stream);
  }
  const call_extents extents = rank->barrier().own_extents_of(*request);
  net_context context{space,          rank->peers().places(), scratch, request->signature,
                      request->shape, request->buffers,       extents, rank->peers().round_bytes()};
  request->collective->between_islands(context);
  return context.done;
}

}  // namespace plenum::detail
