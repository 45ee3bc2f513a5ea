#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/detail/host/entry_points.hpp>
#include <plenum/detail/net/algorithms/select.hpp>
#include <plenum/op/reduction.hpp>

namespace plenum {
namespace detail {

inline constexpr collective barrier_collective{
    .name = "barrier", .work = island_work::none, .between_islands = reduce_between_islands};
inline const collective_name<barrier_collective> barrier_name;

template <bool PerThread, class Space, class... Transports, class... Arguments>
auto make_barrier(communicator<Space, Transports...>& comm, const Arguments&... given) {
  using parsed = arguments<barrier_collective, false, Space, Arguments...>;
  const rank_handle& rank = access::handle(comm);
  call made[1];
  entry_points<Space>::template bind<island_work::none, idle_reduction>(*made);
  parsed::template apply<PerThread>(*made, rank, given...);
  return submit<parsed::is_async>(rank, made, idle_reduction{});
}

}  // namespace detail

/// Waits until all ranks have reached the barrier. A host call blocks the calling thread, unless it
/// is `async`. A device call orders the stream, which may be passed: work enqueued after the
/// barrier on any rank follows the work enqueued before it on every rank. See `all_reduce` for the
/// result and errors.
template <class Space, class... Transports, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(sizeof...(Arguments) != 0)
auto barrier(communicator<Space, Transports...>& comm, const Arguments&... arguments) {
  return detail::make_barrier<PerThread>(comm, arguments...);
}

/// Blocks the calling thread, or on the device the default stream, until all ranks have reached the
/// barrier. Errors name the caller's file and line.
template <class Space, class... Transports, bool PerThread = PLENUM_PER_THREAD_STREAM>
stats barrier(communicator<Space, Transports...>& comm,
              detail::call_site site = detail::call_site::here()) {
  return detail::make_barrier<PerThread>(comm, site);
}

}  // namespace plenum
