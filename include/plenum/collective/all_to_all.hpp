#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/net/algorithms/select.hpp>

#include <utility>

namespace plenum {
namespace detail {

inline constexpr collective all_to_all_collective{
    .name = "all_to_all",
    .pattern = {.splits_input = true, .splits_output = true},
    .between_islands = all_to_all_between_islands};
inline const collective_name<all_to_all_collective> all_to_all_name;

}  // namespace detail

/// Sends block r of `in` to rank r, and receives block r of `out` from rank r. Both buffers have
/// `comm.size()` blocks of one length, and must not overlap. It may block until all ranks have
/// called. See `all_reduce` for options, result and errors.
template <class Space, class... Transports, class In, class Out, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto all_to_all(communicator<Space, Transports...>& comm, In&& in, Out&& out, PLENUM_OPTIONS) {
  return detail::make_call<detail::all_to_all_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, detail::nothing{},
      PLENUM_GIVEN_OPTIONS);
}

/// Sends `send_counts[r]` elements of `in` to each rank r, and receives `recv_counts[r]` elements
/// of `out` from it. The buffers must not overlap. Their blocks are contiguous, unless
/// `offsets{of_in, of_out}` gives their starts. It may block until all ranks have called. See
/// `all_reduce` for options, result and errors.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto all_to_all_v(communicator<Space, Transports...>& comm, In&& in,
                  const detail::index_list& send_counts, Out&& out,
                  const detail::index_list& recv_counts, const Arguments&... arguments) {
  return detail::make_call<detail::all_to_all_collective, true, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out),
      {.site = send_counts.site(),
       .send_counts = send_counts.get(),
       .receive_counts = recv_counts.get()},
      detail::nothing{}, arguments...);
}

}  // namespace plenum
