#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>

#include <utility>

namespace plenum {

/// Lays every rank's `in` side by side, in rank order, in the `out` of `root`, whose `in` may be
/// its own block of that. The other ranks' `out` is left alone, and may be empty.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto gather(communicator<Space, Transports...>& comm, In&& in, Out&& out, detail::rank_number root,
            const Arguments&... arguments) {
  return detail::issue<detail::collective_code::gather, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {root.value, root.site},
      detail::nothing{}, arguments...);
}

/// The same where rank r gives `counts[r]` elements. It takes `offsets` into `out`. Only the root's
/// counts and offsets are read.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto gather_v(communicator<Space, Transports...>& comm, In&& in, Out&& out,
              const detail::index_list& counts, detail::rank_number root,
              const Arguments&... arguments) {
  return detail::issue<detail::collective_code::gather, true, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out),
      {.root = root.value, .site = root.site, .receive_counts = counts.get()}, detail::nothing{},
      arguments...);
}

}  // namespace plenum
