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

/// Gives rank r the reduction of `in` over ranks 0 to r, element by element. `out` may be `in`.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(sizeof...(Arguments) != 0)
auto inclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    const Arguments&... arguments) {
  return detail::make_call<detail::inclusive_scan_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {}, detail::nothing{}, arguments...);
}

/// The same without options, which notes its file and line by itself.
template <class Space, class... Transports, class In, class Out,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto inclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    detail::call_site site = detail::call_site::here()) {
  return detail::make_call<detail::inclusive_scan_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, detail::nothing{});
}

/// Gives rank r the reduction of `init` and the `in` of the ranks before it, element by element.
/// All ranks pass the same `init`. `out` may be `in`.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(sizeof...(Arguments) != 0)
auto exclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    const detail::buffer_element_t<Out>& init, const Arguments&... arguments) {
  return detail::make_call<detail::exclusive_scan_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {}, init, arguments...);
}

/// The same without options, which notes its file and line by itself.
template <class Space, class... Transports, class In, class Out,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto exclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    const detail::buffer_element_t<Out>& init,
                    detail::call_site site = detail::call_site::here()) {
  return detail::make_call<detail::exclusive_scan_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, init);
}

}  // namespace plenum
