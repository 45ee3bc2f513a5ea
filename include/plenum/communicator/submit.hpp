#pragma once

#include <plenum/communicator/access.hpp>
#include <plenum/communicator/batch.hpp>
#include <plenum/communicator/call.hpp>
#include <plenum/communicator/call_queue.hpp>
#include <plenum/communicator/errand.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/communicator/request.hpp>
#include <plenum/core/stats.hpp>

#include <cstddef>
#include <memory>
#include <utility>

namespace plenum::detail {

/// Runs one collective or up to two messages, or leaves them to the thread's open group, or if
/// `Async` to the rank's own thread. All are checked before any is.
template <bool Async, class Reduction, std::size_t Count>
auto submit(const std::shared_ptr<rank_state>& rank, call (&calls)[Count],
            const Reduction& reduction) {
  rank->health().throw_if_failed();
  for (call& each : calls) rank->prepare(each);

  std::shared_ptr<ticket> awaited;  // NOLINT(misc-const-correctness)
  if constexpr (Async) awaited = std::make_shared<ticket>();
  stats done;  // NOLINT(misc-const-correctness)
  if (call_queue* const queue = call_queue::current()) {
    queue->push(rank, calls, std::make_shared<const Reduction>(reduction), awaited);
  } else if constexpr (Async) {
    const auto task = std::make_shared<errand>();
    for (const call& each : calls) {
      task->calls.emplace_back(rank, each, std::make_shared<const Reduction>(reduction));
    }
    start_errand(*task);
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
