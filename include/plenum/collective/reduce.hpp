#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/net/algorithms/select.hpp>

#include <utility>

namespace plenum {
namespace detail {

inline constexpr collective reduce_collective{.name = "reduce",
                                              .pattern = {.folds = true, .to_root = true},
                                              .between_islands = reduce_between_islands};
inline const collective_name<reduce_collective> reduce_name;

}  // namespace detail

/// Reduces `in` over all ranks, element by element, into the `out` of rank `root`, which has the
/// same length and may be `in`. The other ranks' `out` is not written, and may be empty. It may
/// block until all ranks have called. See `all_reduce` for options, result and errors.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto reduce(communicator<Space, Transports...>& comm, In&& in, Out&& out, detail::rank_number root,
            const Arguments&... arguments) {
  return detail::make_call<detail::reduce_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {root.value, root.site},
      detail::nothing{}, arguments...);
}

}  // namespace plenum
