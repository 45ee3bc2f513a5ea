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
template <class Space, class... Transports, class In, class Out, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto inclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out, PLENUM_OPTIONS) {
  return detail::make_call<detail::inclusive_scan_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, detail::nothing{},
      PLENUM_GIVEN_OPTIONS);
}

/// Reduces `init` and the `in` of ranks 0 to r - 1, element by element, into the `out` of rank r.
/// All ranks pass the same `init`. `out` has the same length as `in`, and may be `in`. It may block
/// until all ranks have called. See `all_reduce` for options, result and errors.
template <class Space, class... Transports, class In, class Out, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto exclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    const detail::buffer_element_t<Out>& init, PLENUM_OPTIONS) {
  return detail::make_call<detail::exclusive_scan_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, init,
      PLENUM_GIVEN_OPTIONS);
}

}  // namespace plenum
