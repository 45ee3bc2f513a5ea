#pragma once

#include <plenum/communicator/request.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/async_worker.hpp>
#include <plenum/detail/enqueue/batch.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace plenum::detail {

/// A copy of `reduction` for a call that runs later, which also keeps `temporaries` alive.
template <class Reduction>
std::shared_ptr<const void> hold(const Reduction& reduction,
                                 const std::shared_ptr<const void>& temporaries) {
  struct both {
    Reduction reduction;
    std::shared_ptr<const void> temporaries;
  };
  const auto held = std::make_shared<const both>(both{reduction, temporaries});
  return {held, &held->reduction};
}

/// A library that `dlopen` has loaded may have its own idea of the thread's open group. Its call
/// would then overtake those that the group holds.
inline void require_same_group(rank_state& rank, const group_queue* seen) {
  if (rank.open_group() == nullptr || rank.open_group() == seen) return;
  throw_invalid_argument(
      "a group holds earlier calls of rank ", rank.rank(),
      ", but this one comes from another thread, or from a library that does not see the group; "
      "close the group first, or link the program with -rdynamic");
}

/// Runs one collective or up to two messages, or leaves them to the thread's open group, or if
/// `Async` to the rank's own thread. All are checked before any is.
template <bool Async, class Reduction, std::size_t Count>
auto submit(const std::shared_ptr<rank_state>& rank, call (&calls)[Count],
            const Reduction& reduction, const std::shared_ptr<const void>& temporaries = nullptr) {
  group_queue* const queue = group_queue::current();
  require_same_group(*rank, queue);
  rank->error_state().throw_if_failed();
  for (call& each : calls) rank->prepare(each);

  std::shared_ptr<request_state> awaited;  // NOLINT(misc-const-correctness)
  if constexpr (Async) awaited = std::make_shared<request_state>();
  stats done;  // NOLINT(misc-const-correctness)
  if (queue != nullptr) {
    queue->push(rank, calls, hold(reduction, temporaries), awaited);
    if (temporaries && calls[0].signature.captured) rank->keep_for_graphs(temporaries);
  } else if constexpr (Async) {
    const auto task = std::make_shared<async_task>();
    for (const call& each : calls) {
      task->calls.emplace_back(rank, each, hold(reduction, temporaries));
    }
    start_task(*task);
    awaited->follow(task);
  } else {
    issued_call issued[Count];
    for (std::size_t i = 0; i < Count; ++i) {
      calls[i].reduction = &reduction;
      issued[i] = {rank.get(), &calls[i]};
    }
    rank->catch_up();
    done = run_batch(issued);
  }
  if constexpr (Async) {
    return access::make<request>(std::move(awaited));
  } else {
    return done;
  }
}

}  // namespace plenum::detail
