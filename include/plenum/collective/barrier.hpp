#pragma once

#include <plenum/collective/arguments.hpp>
#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/submit.hpp>
#include <plenum/core/config.hpp>
#include <plenum/op/reduction.hpp>

namespace plenum {

/// Holds every rank until all have arrived. On the host that is the calling thread. On the device
/// it is the stream, which may be passed: work enqueued after the barrier on any rank follows the
/// work enqueued before it on every rank.
template <class Space, class... Transports, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto barrier(communicator<Space, Transports...>& comm, const Arguments&... arguments) {
  using parsed = detail::arguments<detail::collective_code::barrier, false, Space, Arguments...>;
  const auto& rank = detail::access::state(comm);
  detail::call request[1];
  request->program = detail::backend<Space>::template barrier_program<detail::idle_reduction>();
  parsed::template apply<PerThread>(*request, rank->island().settings(), arguments...);
  return detail::submit<parsed::is_async>(rank, request, detail::idle_reduction{});
}

}  // namespace plenum
