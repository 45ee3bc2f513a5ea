#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

namespace plenum {

class request;

namespace detail {

/// What a call with or without `async` returns.
template <bool Async>
using result_of_call = std::conditional_t<Async, request, stats>;

/// Prepares `calls`, or throws before anything has changed. It drops the messages that do nothing,
/// and returns whether a group is open.
PLENUM_DECL bool prepare_calls(const rank_handle& rank, std::span<call>& calls);

PLENUM_DECL stats run_now(const rank_handle& rank, std::span<call> calls, const void* reduction);

PLENUM_DECL void add_to_group(const rank_handle& rank, std::span<const call> calls,
                              const std::shared_ptr<const void>& reduction,
                              const std::shared_ptr<const void>& temporaries);

PLENUM_DECL std::shared_ptr<request_state> start_async(
    const rank_handle& rank, std::span<const call> calls,
    const std::shared_ptr<const void>& reduction);

/// Waits for the `async` calls that use `memory`.
PLENUM_DECL void await_calls_on(const rank_handle& rank, std::span<std::byte> memory);

// The members of `group_scope` and `request`.
PLENUM_DECL std::unique_ptr<group_queue> make_group_queue();
PLENUM_DECL bool test_request(request_state& awaited);
PLENUM_DECL stats wait_for_request(request_state& awaited);
PLENUM_DECL void finish_request(request_state& awaited, bool is_unwinding);

/// `wait_any`, where an empty request is null.
PLENUM_DECL std::size_t wait_for_any(std::span<request_state* const> all);

/// Looks for the message that `wanted` would receive. Its `peer` is `no_peer` if there is none.
PLENUM_DECL stats run_probe(const rank_handle& rank, call& wanted, bool waits);

/// A copy of `reduction` for a call that runs later. It also keeps `temporaries` alive.
template <class Reduction>
std::shared_ptr<const void> hold(const Reduction& reduction,
                                 const std::shared_ptr<const void>& temporaries) {
  if constexpr (std::is_same_v<Reduction, byte_copy>) {
    static constexpr byte_copy stateless;
    return {temporaries, &stateless};  // no allocation for each message of a group
  }
  struct both {
    Reduction reduction;
    std::shared_ptr<const void> temporaries;
  };
  const auto* const held = new both{reduction, temporaries};
  return {&held->reduction, [held](const void* /*reduction*/) { delete held; }};
}

/// Runs one collective, or a send and a receive. In an open group it leaves them to the group, and
/// otherwise with `Async` it starts them in the background.
template <bool Async, class Reduction>
result_of_call<Async> submit(const rank_handle& rank, std::span<call> calls,
                             const Reduction& reduction,
                             const std::shared_ptr<const void>& temporaries = nullptr) {
  [[maybe_unused]] const bool in_group = prepare_calls(rank, calls);
  if constexpr (Async) {
    return access::make<result_of_call<Async>>(
        start_async(rank, calls, hold(reduction, temporaries)));
  } else {
    if (!in_group) return run_now(rank, calls, &reduction);
    add_to_group(rank, calls, hold(reduction, temporaries), temporaries);
    return {};
  }
}

}  // namespace detail
}  // namespace plenum

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/enqueue/submit.ipp>
#endif
