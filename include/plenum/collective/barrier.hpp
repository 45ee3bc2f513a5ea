#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/op/reduction.hpp>

namespace plenum {
namespace detail {

template <bool PerThread, class Space, class... Transports, class... Arguments>
auto issue_barrier(communicator<Space, Transports...>& comm, const Arguments&... given) {
  using parsed = arguments<collective_code::barrier, false, Space, Arguments...>;
  const auto& rank = access::state(comm);
  call request[1];
  request->program = backend<Space>::template barrier_program<idle_reduction>();
  parsed::template apply<PerThread>(*request, rank->island().settings(), given...);
  return submit<parsed::is_async>(rank, request, idle_reduction{});
}

}  // namespace detail

/// Holds every rank until all have arrived. On the host that is the calling thread. On the device
/// it is the stream, which may be passed: work enqueued after the barrier on any rank follows the
/// work enqueued before it on every rank.
template <class Space, class... Transports, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(sizeof...(Arguments) != 0)
auto barrier(communicator<Space, Transports...>& comm, const Arguments&... arguments) {
  return detail::issue_barrier<PerThread>(comm, arguments...);
}

/// The same without options, which notes its file and line by itself.
template <class Space, class... Transports, bool PerThread = PLENUM_PER_THREAD_STREAM>
stats barrier(communicator<Space, Transports...>& comm,
              detail::call_site site = detail::call_site::here()) {
  return detail::issue_barrier<PerThread>(comm, site);
}

}  // namespace plenum
