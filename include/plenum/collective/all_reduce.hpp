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
/// `reproducible`, an `algorithm`, `before`, `after`, `wire`, `rms_norm` or
/// `after_rows` (which allow an `out` of another type), and a `std::source_location` for
/// errors to name in place of the caller's; for host calls `async`; for device calls a stream and
/// `max_blocks`. The other collectives take those that apply to them. All ranks must make the same
/// collectives in the same order.
///
/// A host call blocks until `out` holds the result and returns `stats`; with `async` it returns a
/// `request` at once. A device call returns `stats` and takes effect in stream order. With a
/// process for each rank, or `launch::independent`, it only enqueues; otherwise it may first wait
/// for the calls of its process's other ranks. Inside a `group`, a call returns at once and runs
/// when the group closes.
///
/// Throws `error`: `invalid_argument` before anything is sent, or else the communicator's failure.
template <class Space, class... Transports, class In, detail::sized Out, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
auto all_reduce(communicator<Space, Transports...>& comm, In&& in, Out&& out, PLENUM_OPTIONS) {
  return detail::make_call<detail::all_reduce_collective, false, PerThread>(
      comm, std::forward<In>(in), std::forward<Out>(out), {.site = site}, detail::nothing{},
      PLENUM_GIVEN_OPTIONS);
}

/// Reduces `inout` over all ranks in place, element by element. Options, blocking, result and
/// errors are those of `all_reduce` with two buffers.
template <class Space, class... Transports, class InOut, PLENUM_OPTION_TYPES,
          bool PerThread = PLENUM_PER_THREAD_STREAM>
  requires(!detail::sized<Option1>)
auto all_reduce(communicator<Space, Transports...>& comm, InOut&& inout, PLENUM_OPTIONS) {
  return detail::make_call<detail::all_reduce_collective, false, PerThread>(
      comm, detail::same_as_output{}, std::forward<InOut>(inout), {.site = site}, detail::nothing{},
      PLENUM_GIVEN_OPTIONS);
}

/// Reduces one host value over all ranks, blocks until the result is known, and returns it. It
/// takes an operation and `reproducible`, and cannot be in a `group`. On a device communicator it
/// is a call on `host()`.
template <class Space, class... Transports, element T, PLENUM_OPTION_TYPES>
T all_reduce_value(communicator<Space, Transports...>& comm, T value, PLENUM_OPTIONS) {
  static_assert(!detail::has_async<PLENUM_GIVEN_TYPES>,
                "plenum: all_reduce_value returns its result, so it cannot be async");
  detail::require_no_group("all_reduce_value", "call all_reduce");
  const host_span one(&value, 1);
  detail::make_call<detail::all_reduce_collective, false, false>(
      detail::access::host_side(comm), detail::same_as_output{}, one, {.site = site},
      detail::nothing{}, PLENUM_GIVEN_OPTIONS);
  return value;
}

}  // namespace plenum
