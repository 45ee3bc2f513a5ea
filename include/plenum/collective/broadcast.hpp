#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/net/algorithms/select.hpp>

#include <utility>

namespace plenum {
namespace detail {

inline constexpr collective broadcast_collective{.name = "broadcast",
                                                 .pattern = {.from_root = true},
                                                 .between_islands = broadcast_between_islands};
inline const collective_name<broadcast_collective> broadcast_name;

}  // namespace detail

/// Copies the `in` of rank `root` to every rank's `out`, which has the same length. The other
/// ranks' `in` may be empty. It may block until all ranks have called. See `all_reduce` for
/// options, result and errors.
template <class Space, class... Transports, class In, detail::sized Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto broadcast(communicator<Space, Transports...>& comm, In&& in, Out&& out,
               detail::rank_number root, const Arguments&... arguments) {
  return detail::make_call<detail::broadcast_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {root.value, root.site},
      detail::nothing{}, arguments...);
}

/// Copies the `inout` of rank `root` to every other rank's `inout`, which has the same length. It
/// may block until all ranks have called. See `all_reduce` for options, result and errors.
template <class Space, class... Transports, class InOut, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto broadcast(communicator<Space, Transports...>& comm, InOut&& inout, detail::rank_number root,
               const Arguments&... arguments) {
  return detail::make_call<detail::broadcast_collective, false, PerThread>(
      comm, detail::same_as_output{}, std::forward<InOut>(inout), {root.value, root.site},
      detail::nothing{}, arguments...);
}

}  // namespace plenum
