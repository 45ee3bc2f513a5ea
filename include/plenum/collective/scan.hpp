#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>

#include <utility>

namespace plenum {

/// Gives rank r the reduction of `in` over ranks 0 to r, element by element. `out` may be `in`.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(sizeof...(Arguments) != 0)
auto inclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    const Arguments&... arguments) {
  return detail::issue<detail::collective_code::inclusive_scan, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {}, detail::nothing{}, arguments...);
}

/// The same without options, which notes its file and line by itself.
template <class Space, class... Transports, class In, class Out,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto inclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    detail::call_site site = detail::call_site::here()) {
  return detail::issue<detail::collective_code::inclusive_scan, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, detail::nothing{});
}

/// Gives rank r the reduction of `init` and the `in` of the ranks before it, element by element.
/// All ranks pass the same `init`. `out` may be `in`.
template <class Space, class... Transports, class In, class Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(sizeof...(Arguments) != 0)
auto exclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    const detail::buffer_element_t<Out>& init, const Arguments&... arguments) {
  return detail::issue<detail::collective_code::exclusive_scan, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {}, init, arguments...);
}

/// The same without options, which notes its file and line by itself.
template <class Space, class... Transports, class In, class Out,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto exclusive_scan(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                    const detail::buffer_element_t<Out>& init,
                    detail::call_site site = detail::call_site::here()) {
  return detail::issue<detail::collective_code::exclusive_scan, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, init);
}

}  // namespace plenum
