#pragma once

// The algorithms between islands, for `collective::between_islands` to point to.

#include <plenum/core/config.hpp>

namespace plenum::detail {

struct net_context;

/// All-reduce, reduce and barrier: a reduction inside each island, then a schedule between them.
PLENUM_DECL void reduce_between_islands(net_context& call);
PLENUM_DECL void broadcast_between_islands(net_context& call);
PLENUM_DECL void scan_between_islands(net_context& call);

// These choose Bruck's algorithm or a tree where the cost model prefers few rounds.
PLENUM_DECL void reduce_scatter_between_islands(net_context& call);
PLENUM_DECL void all_gather_between_islands(net_context& call);
PLENUM_DECL void gather_between_islands(net_context& call);
PLENUM_DECL void scatter_between_islands(net_context& call);
PLENUM_DECL void all_to_all_between_islands(net_context& call);

/// Sends every block straight to its receiver. It serves any pattern that does not fold.
PLENUM_DECL void pairwise_between_islands(net_context& call);

/// The same on the host for a call with `device_counts`, which are 0 within an island.
PLENUM_DECL void counted_between_islands(net_context& call);

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/net/algorithms/select.ipp>
#endif
