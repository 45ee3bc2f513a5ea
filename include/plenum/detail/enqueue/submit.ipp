#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/async_worker.hpp>
#include <plenum/detail/enqueue/batch.hpp>
#include <plenum/detail/enqueue/group_scheduler.hpp>
#include <plenum/detail/enqueue/submit.hpp>

#include <memory>
#include <span>

namespace plenum::detail {

bool prepare_calls(const rank_handle& rank, std::span<call> calls) {
  rank_state& state = *rank.state();
  const group_queue* const group = group_queue::current();
  // A library loaded by `dlopen` may have its own copy of `current()`. Its call would then overtake
  // the calls that the group holds.
  if (state.open_group() != nullptr && state.open_group() != group) {
    throw_invalid_argument(
        "a group holds earlier calls of rank ", state.rank(),
        ", but this one comes from another thread, or from a library that does not see the group; "
        "close the group first, or link the program with -rdynamic");
  }
  state.error_state().throw_if_failed();
  for (call& each : calls) state.local().prepare(each);
  return group != nullptr;
}

stats run_now(const rank_handle& rank, std::span<call> calls, const void* reduction) {
  rank_state& state = *rank.state();
  for (call& each : calls) each.reduction = reduction;
  const issued_call issued[] = {{&state, &calls.front()}, {&state, &calls.back()}};
  state.await_async_calls();
  return run_batch({issued, calls.size()});
}

void add_to_group(const rank_handle& rank, std::span<const call> calls,
                  const std::shared_ptr<const void>& reduction,
                  const std::shared_ptr<const void>& temporaries) {
  group_queue::current()->push(rank.state(), calls, reduction, nullptr);
  if (temporaries && calls.front().signature.captured) rank.state()->keep_for_graphs(temporaries);
}

std::shared_ptr<request_state> start_async(const rank_handle& rank, std::span<const call> calls,
                                           const std::shared_ptr<const void>& reduction) {
  auto awaited = std::make_shared<request_state>();
  if (group_queue* const group = group_queue::current()) {
    group->push(rank.state(), calls, reduction, awaited);
  } else {
    const auto task = std::make_shared<async_task>();
    for (const call& each : calls) task->calls.emplace_back(rank.state(), each, reduction);
    start_task(*task);
    awaited->follow(task);
  }
  return awaited;
}

std::unique_ptr<group_queue> make_group_queue() { return std::make_unique<group_scheduler>(); }

bool test_request(const request_state& awaited) { return awaited.has_ended(false); }

stats wait_for_request(const request_state& awaited) {
  awaited.has_ended(true);
  return awaited.task->done;
}

void finish_request(const request_state& awaited, bool is_unwinding) {
  if (awaited.worker == nullptr || !awaited.owner.is_current()) return;
  if (is_unwinding && !awaited.worker->has_ended(*awaited.task, false)) {
    const rank_state& rank = awaited.task->calls.front().rank();
    rank.error_state().fail({errc::aborted,
                             concat("rank ", rank.rank(), " threw during an async call"),
                             {rank.rank()}});
  }
  awaited.worker->has_ended(*awaited.task, true);
}

}  // namespace plenum::detail
