#pragma once

#include <plenum/communicator/communicator.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/net/algorithms/select.hpp>
#include <plenum/memory/span.hpp>

#include <utility>

namespace plenum {
namespace detail {

inline constexpr collective all_reduce_collective{.name = "all_reduce",
                                                  .pattern = {.folds = true},
                                                  .work = island_work::uniform,
                                                  .between_islands = reduce_between_islands};
inline const collective_name<all_reduce_collective> all_reduce_name;

}  // namespace detail

/// Reduces `in` over all ranks, element by element, into every rank's `out`. All ranks get the same
/// bits. `in` and `out` must have the same length and element type, and either be the same memory
/// or not overlap.
///
/// Options follow the buffers, in any order and at most once each: an operation (`sum` by default),
/// `reproducible`, an `algorithm`, `before`, `after`, `wire`, and a `std::source_location` for
/// error messages; for host calls `async`; for device calls a stream and `max_blocks`. The other
/// collectives take those that apply to them. All ranks must make the same collectives in the same
/// order.
///
/// A host call blocks until `out` holds the result and returns `stats`; with `async` it returns a
/// `request` at once. A device call returns `stats` once the ranks of its island have called, and
/// takes effect in stream order. Inside a `group`, a call returns at once and runs when the group
/// closes.
///
/// Throws `error`: `invalid_argument` before anything is sent, or else the communicator's failure.
template <class Space, class... Transports, class In, detail::sized Out, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(sizeof...(Arguments) != 0)
auto all_reduce(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                const Arguments&... arguments) {
  return detail::make_call<detail::all_reduce_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {}, detail::nothing{}, arguments...);
}

/// Sums `in` over all ranks into every rank's `out`, as `all_reduce` with default options does.
/// Errors name the caller's file and line.
template <class Space, class... Transports, class In, detail::sized Out,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto all_reduce(communicator<Space, Transports...>& comm, In&& in, Out&& out,
                detail::call_site site = detail::call_site::here()) {
  return detail::make_call<detail::all_reduce_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, detail::nothing{});
}

/// Reduces `inout` over all ranks in place, element by element. Options, blocking, result and
/// errors are those of `all_reduce` with two buffers.
template <class Space, class... Transports, class InOut, class... Arguments,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(sizeof...(Arguments) != 0 && (!detail::sized<Arguments> && ...))
auto all_reduce(communicator<Space, Transports...>& comm, InOut&& inout,
                const Arguments&... arguments) {
  return detail::make_call<detail::all_reduce_collective, false, PerThread>(
      comm, detail::same_as_output{}, std::forward<InOut>(inout), {}, detail::nothing{},
      arguments...);
}

/// Sums `inout` over all ranks in place, as `all_reduce` with default options does. Errors name the
/// caller's file and line.
template <class Space, class... Transports, class InOut, bool PerThread = PLENUM_PER_THREAD_STREAM>
auto all_reduce(communicator<Space, Transports...>& comm, InOut&& inout,
                detail::call_site site = detail::call_site::here()) {
  return detail::make_call<detail::all_reduce_collective, false, PerThread>(
      comm, detail::same_as_output{}, std::forward<InOut>(inout), {.site = site},
      detail::nothing{});
}

/// Reduces one host value over all ranks, blocks until the result is known, and returns it. It
/// takes an operation and `reproducible`, and cannot be in a `group`. On a device communicator it
/// is a call on `host()`.
template <class Space, class... Transports, element T, class... Arguments>
T all_reduce_value(communicator<Space, Transports...>& comm, T value,
                   const Arguments&... arguments) {
  static_assert(!detail::has_async<Arguments...>,
                "plenum: all_reduce_value returns its result, so it cannot be async");
  detail::require_no_group("all_reduce_value", "call all_reduce");
  const host_span one(&value, 1);
  detail::make_call<detail::all_reduce_collective, false, false>(detail::access::host_side(comm),
                                                                 detail::same_as_output{}, one, {},
                                                                 detail::nothing{}, arguments...);
  return value;
}

}  // namespace plenum
