#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/net/algorithms/select.hpp>

#include <utility>

namespace plenum {
namespace detail {

inline constexpr collective reduce_scatter_collective{
    .name = "reduce_scatter",
    .pattern = {.folds = true, .splits_input = true},
    .between_islands = reduce_scatter_between_islands};
inline const collective_name<reduce_scatter_collective> reduce_scatter_name;

}  // namespace detail

/// Reduces block r of `in` over all ranks into the `out` of rank r. `in` must be `comm.size()`
/// times as long as `out`, which may be this rank's own block of `in`. It may block until all ranks
/// have called. See `all_reduce` for options, result and errors.
template <class Space, class... Transports, class In, class Out, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto reduce_scatter(communicator<Space, Transports...>& comm, In&& in, Out&& out, PLENUM_OPTIONS) {
  return detail::make_call<detail::reduce_scatter_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, detail::nothing{},
      PLENUM_GIVEN_OPTIONS);
}

/// Reduces block r of `in`, which has `counts[r]` elements, over all ranks into the `out` of rank
/// r. All ranks pass the same `counts`. The blocks are contiguous, unless `offsets` gives their
/// starts in `in`. It may block until all ranks have called. See `all_reduce` for options, result
/// and errors.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto reduce_scatter_v(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                      const detail::index_list& counts, const Arguments&... arguments) {
  return detail::make_call<detail::reduce_scatter_collective, true, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out),
      {.site = counts.site(), .send_counts = counts.get()}, detail::nothing{}, arguments...);
}

}  // namespace plenum
