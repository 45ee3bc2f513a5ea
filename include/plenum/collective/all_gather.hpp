#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/net/algorithms/select.hpp>

#include <utility>

namespace plenum {
namespace detail {

inline constexpr collective all_gather_collective{.name = "all_gather",
                                                  .pattern = {.splits_output = true},
                                                  .between_islands = all_gather_between_islands};
inline const collective_name<all_gather_collective> all_gather_name;

}  // namespace detail

/// Concatenates all ranks' `in`, in rank order, into every rank's `out`, which must be
/// `comm.size()` times as long. `in` may be this rank's own block of `out`. It may block until all
/// ranks have called. See `all_reduce` for options, result and errors.
template <class Space, class... Transports, class In, class Out, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto all_gather(communicator<Space, Transports...>& comm, In&& in, Out&& out, PLENUM_OPTIONS) {
  return detail::make_call<detail::all_gather_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, detail::nothing{},
      PLENUM_GIVEN_OPTIONS);
}

/// Gathers `counts[r]` elements from the `in` of each rank r into every rank's `out`. All ranks
/// pass the same `counts`. The blocks are contiguous, unless `offsets` gives their starts in `out`.
/// It may block until all ranks have called. See `all_reduce` for options, result and errors.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto all_gather_v(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                  const detail::index_list& counts, const Arguments&... arguments) {
  return detail::make_call<detail::all_gather_collective, true, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out),
      {.site = counts.site(), .receive_counts = counts.get()}, detail::nothing{}, arguments...);
}

}  // namespace plenum
