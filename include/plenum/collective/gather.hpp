#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/net/algorithms/select.hpp>

#include <utility>

namespace plenum {
namespace detail {

inline constexpr collective gather_collective{.name = "gather",
                                              .pattern = {.to_root = true, .splits_output = true},
                                              .between_islands = gather_between_islands};
inline const collective_name<gather_collective> gather_name;

}  // namespace detail

/// Concatenates all ranks' `in`, in rank order, into the `out` of rank `root`, which must be
/// `comm.size()` times as long. The root's `in` may be its own block of `out`. The other ranks'
/// `out` is not written, and may be empty. It may block until all ranks have called. See
/// `all_reduce` for options, result and errors.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto gather(communicator<Space, Transports...>& comm, In&& in, Out&& out, detail::rank_number root,
            const Arguments&... arguments) {
  return detail::make_call<detail::gather_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {root.value, root.site},
      detail::nothing{}, arguments...);
}

/// Gathers `counts[r]` elements from the `in` of each rank r into the `out` of rank `root`. The
/// blocks are contiguous, unless `offsets` gives their starts in `out`. Only the root's counts and
/// offsets are read. It may block until all ranks have called. See `all_reduce` for options, result
/// and errors.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto gather_v(communicator<Space, Transports...>& comm, In&& in, Out&& out,
              const detail::index_list& counts, detail::rank_number root,
              const Arguments&... arguments) {
  return detail::make_call<detail::gather_collective, true, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out),
      {.root = root.value, .site = root.site, .receive_counts = counts.get()}, detail::nothing{},
      arguments...);
}

}  // namespace plenum
