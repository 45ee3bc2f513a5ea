#pragma once

#include <plenum/collective/arguments.hpp>
#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/group.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/op/reduction.hpp>

namespace plenum {

/// Holds every rank until all have arrived. On the host that is the calling thread. On the device
/// it is the stream, which may be passed: work enqueued after the barrier on any rank follows the
/// work enqueued before it on every rank.
template <class Space, class... Transports, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
stats barrier(communicator<Space, Transports...>& comm, const Arguments&... arguments) {
  using parsed = detail::arguments<Space, Arguments...>;
  static_assert(parsed::template count<detail::argument_kind::stream> == sizeof...(Arguments),
                "plenum: barrier takes no argument but a stream");

  const auto& rank = detail::access::state(comm);
  detail::call request;
  request.program = detail::backend<Space>::template barrier_program<detail::idle_reduction>();
  parsed::template apply<PerThread>(request, rank->island().settings(), arguments...);
  return detail::submit(rank, request, detail::idle_reduction{});
}

}  // namespace plenum
