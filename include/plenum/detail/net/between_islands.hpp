#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>

namespace plenum::detail {

/// What a call moves to and from this rank. Only a host rank has seen the counts of its island, and
/// so knows the longest block of a `_v` call in which not all ranks have all counts.
inline call_extents extents_between_islands(rank_state& rank, const call& request) {
  if (rank.device() < 0) return rank.barrier().own_extents_of(request);
  return {request.signature, rank.size(), request.longest_block(rank.size()), request.extents, 0};
}

/// Runs one rank's part of a collective through either space's executor: by `algorithm`, or else by
/// the collective's. Of a call that has its own, it runs only the comparison that must come first.
inline stats run_between_islands(const issued_call& issued, executor& space,
                                 const island_scratch& scratch,
                                 void (*algorithm)(net_context&) = nullptr) {
  const auto& [rank, request] = issued;
  if (request->own_algorithm != nullptr) {
    space.exchange({});
    return {};
  }
  const call_extents extents = extents_between_islands(*rank, *request);
  // NOLINTNEXTLINE(misc-const-correctness): the algorithm changes it.
  net_context context{space,
                      rank->peers().places(),
                      scratch,
                      request->signature,
                      request->shape,
                      request->buffers,
                      extents,
                      rank->peers().round_bytes(),
                      request->reduction};
  (algorithm != nullptr ? algorithm : request->collective->between_islands)(context);
  return context.done;
}

}  // namespace plenum::detail
