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
auto make_barrier(communicator<Space, Transports...>& comm, call_site site,
                  const Arguments&... given) {
  using parsed = arguments<barrier_collective, false, Space, Arguments...>;
  const rank_handle& rank = access::handle(comm);
  call made[1];
  made->site = site;
  entry_points<Space>::template bind<island_work::none, idle_reduction>(*made);
  parsed::template apply<PerThread>(*made, rank, given...);
  return submit<parsed::is_async>(rank, made, idle_reduction{});
}

}  // namespace detail

/// Waits until all ranks have reached the barrier. A host call blocks the calling thread, unless it
/// is `async`. A device call orders the stream, which may be passed: work enqueued after the
/// barrier on any rank follows the work enqueued before it on every rank. See `all_reduce` for the
/// result and errors.
template <class Space, class... Transports, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto barrier(communicator<Space, Transports...>& comm, PLENUM_OPTIONS) {
  return detail::make_barrier<PerThread>(comm, site, PLENUM_GIVEN_OPTIONS);
}

}  // namespace plenum
