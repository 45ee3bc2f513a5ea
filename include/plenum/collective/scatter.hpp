#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/net/algorithms/select.hpp>

#include <utility>

namespace plenum {
namespace detail {

inline constexpr collective scatter_collective{.name = "scatter",
                                               .pattern = {.from_root = true, .splits_input = true},
                                               .between_islands = scatter_between_islands};
inline const collective_name<scatter_collective> scatter_name;

}  // namespace detail

/// Copies block r of the `in` of rank `root` to the `out` of rank r. The root's `in` must be
/// `comm.size()` times as long as `out`, which may be its own block of `in`. The other ranks' `in`
/// may be empty. It may block until all ranks have called. See `all_reduce` for options, result and
/// errors.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto scatter(communicator<Space, Transports...>& comm, In&& in, Out&& out, detail::rank_number root,
             const Arguments&... arguments) {
  return detail::make_call<detail::scatter_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {root.value, root.site},
      detail::nothing{}, arguments...);
}

/// Copies block r of the `in` of rank `root`, which has `counts[r]` elements, to the `out` of rank
/// r. The blocks are contiguous, unless `offsets` gives their starts in `in`. Only the root's
/// counts and offsets are read. It may block until all ranks have called. See `all_reduce` for
/// options, result and errors.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto scatter_v(communicator<Space, Transports...>& comm, In&& in, Out&& out,
               const detail::index_list& counts, detail::rank_number root,
               const Arguments&... arguments) {
  return detail::make_call<detail::scatter_collective, true, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out),
      {.root = root.value, .site = root.site, .send_counts = counts.get()}, detail::nothing{},
      arguments...);
}

}  // namespace plenum
