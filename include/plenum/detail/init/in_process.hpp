#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <functional>
#include <span>
#include <vector>

namespace plenum::detail {

/// Makes the ranks of a space. There is a specialization for ranks that stay in one process, which
/// needs no sockets, and one for ranks that may not.
template <class Space, bool MultiProcess>
struct initializer {
  static_assert(MultiProcess || sizeof(Space) == 0,
                "plenum: device communicators are made and called from files that nvcc compiles; "
                "include <plenum/plenum.cuh>");
  static_assert(!MultiProcess || sizeof(Space) == 0,
                "plenum: transports other than transport::p2p need <plenum/plenum.hpp>, and on the "
                "device <plenum/plenum.cuh>");
};

template <>
struct initializer<host_space, false> {
  PLENUM_DECL static joined_rank join(rendezvous& world, const options& settings,
                                      std::span<const any_transport> transports);

  // These find the ranks of the new communicator, and run `join` with their rendezvous.
  PLENUM_DECL static void split(rank_state& parent, int color, int key, const options& settings,
                                const join_function& join);
  PLENUM_DECL static void shrink(rank_state& parent, const std::vector<int>& without,
                                 const options& settings, const join_function& join);
};

/// Checks the options of a communicator whose `ranks` are all in this process.
PLENUM_DECL void validate_local(const options& settings, int ranks);

/// Runs `join` for each of `ranks` ranks at once, on new threads.
PLENUM_DECL void join_on_threads(int ranks, const join_function& join);

/// Runs `body` for each rank at once, on a new thread whose current GPU is the rank's. If one
/// throws, this aborts the others. `handle_of` gives the rank that a body's communicator holds at
/// that moment.
PLENUM_DECL void run_rank_threads(int ranks, const std::function<rank_handle(int)>& handle_of,
                                  const std::function<void(int)>& body);

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/init/in_process.ipp>
#endif
