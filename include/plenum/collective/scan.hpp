#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/net/algorithms/select.hpp>

#include <utility>

namespace plenum {
namespace detail {

inline constexpr collective inclusive_scan_collective{.name = "inclusive_scan",
                                                      .pattern = {.folds = true, .is_scan = true},
                                                      .between_islands = scan_between_islands};
inline const collective_name<inclusive_scan_collective> inclusive_scan_name;

inline constexpr collective exclusive_scan_collective{
    .name = "exclusive_scan",
    .pattern = {.folds = true, .is_scan = true, .has_init = true},
    .between_islands = scan_between_islands};
inline const collective_name<exclusive_scan_collective> exclusive_scan_name;

}  // namespace detail

/// Reduces `in` over ranks 0 to r, element by element, into the `out` of rank r. `out` has the same
/// length, and may be `in`. It may block until all ranks have called. See `all_reduce` for options,
/// result and errors.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(sizeof...(Arguments) != 0)
auto inclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    const Arguments&... arguments) {
  return detail::make_call<detail::inclusive_scan_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {}, detail::nothing{}, arguments...);
}

/// Sums `in` over ranks 0 to r into the `out` of rank r, as `inclusive_scan` with default options
/// does. Errors name the caller's file and line.
template <class Space, class... Transports, class In, class Out,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto inclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    detail::call_site site = detail::call_site::here()) {
  return detail::make_call<detail::inclusive_scan_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, detail::nothing{});
}

/// Reduces `init` and the `in` of ranks 0 to r - 1, element by element, into the `out` of rank r.
/// All ranks pass the same `init`. `out` has the same length as `in`, and may be `in`. It may block
/// until all ranks have called. See `all_reduce` for options, result and errors.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(sizeof...(Arguments) != 0)
auto exclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    const detail::buffer_element_t<Out>& init, const Arguments&... arguments) {
  return detail::make_call<detail::exclusive_scan_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {}, init, arguments...);
}

/// Sums `init` and the `in` of ranks 0 to r - 1 into the `out` of rank r, as `exclusive_scan` with
/// default options does. Errors name the caller's file and line.
template <class Space, class... Transports, class In, class Out,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto exclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    const detail::buffer_element_t<Out>& init,
                    detail::call_site site = detail::call_site::here()) {
  return detail::make_call<detail::exclusive_scan_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, init);
}

}  // namespace plenum
