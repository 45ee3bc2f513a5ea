#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/batch.hpp>
#include <plenum/detail/enqueue/group_scheduler.hpp>
#include <plenum/detail/enqueue/request_state.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/detail/enqueue/wait_any.hpp>
#include <plenum/detail/host/send_recv.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace plenum::detail {

bool prepare_calls(const rank_handle& rank, std::span<call>& calls) {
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
  // A receive with `resize` must still empty its container, in its turn among the calls on that.
  const auto is_void = [](const call& next) { return next.peer == no_peer && !next.container; };
  if (is_void(calls.back())) calls = calls.first(calls.size() - 1);
  if (!calls.empty() && is_void(calls.front())) calls = calls.subspan(1);
  for (call& each : calls) state.local().prepare(each);
  return group != nullptr;
}

stats run_now(const rank_handle& rank, std::span<call> calls, const void* reduction) {
  if (calls.empty()) return {};
  rank_state& state = *rank.state();
  for (call& each : calls) {
    each.reduction = reduction;
    await_earlier_calls(state, each);
  }
  const issued_call issued[] = {{&state, &calls.front()}, {&state, &calls.back()}};
  return run_batch({issued, calls.size()});
}

void add_to_group(const rank_handle& rank, std::span<const call> calls,
                  const std::shared_ptr<const void>& reduction,
                  const std::shared_ptr<const void>& temporaries) {
  if (calls.empty()) return;
  group_queue::current()->push(rank.state(), calls, reduction, nullptr);
  if (temporaries && calls.front().signature.captured) rank.state()->keep_for_graphs(temporaries);
}

std::shared_ptr<request_state> start_async(const rank_handle& rank, std::span<const call> calls,
                                           const std::shared_ptr<const void>& reduction) {
  auto awaited = std::make_shared<request_state>();
  if (calls.empty()) {
    awaited->skip();
  } else if (group_queue* const group = group_queue::current()) {
    group->push(rank.state(), calls, reduction, awaited);
  } else {
    for (const call& each : calls) awaited->start({rank.state(), each, reduction});
  }
  return awaited;
}

void await_calls_on(const rank_handle& rank, std::span<std::byte> memory) {
  call writer;
  writer.buffers.output = memory.data();
  writer.output_bytes = memory.size();
  await_earlier_calls(*rank.state(), writer);
}

std::unique_ptr<group_queue> make_group_queue() { return std::make_unique<group_scheduler>(); }

bool test_request(request_state& awaited) {
  if (!awaited.has_ended(true)) return false;
  awaited.wait();
  return true;
}

stats wait_for_request(request_state& awaited) { return awaited.wait(); }

void finish_request(request_state& awaited, bool is_unwinding) { awaited.finish(is_unwinding); }

std::size_t wait_for_any(std::span<request_state* const> all) {
  std::vector<request_state*> open;
  for (request_state* const next : all) {
    if (next != nullptr && !next->is_reported) open.push_back(next);
  }
  if (open.empty()) return all.size();
  request_state& ended = wait_for_first(open);
  ended.is_reported = true;
  ended.wait();
  return static_cast<std::size_t>(std::ranges::find(all, &ended) - all.begin());
}

stats run_probe(const rank_handle& rank, call& wanted, bool waits) {
  require_no_group("probe", "call it outside the group");
  std::span<call> calls(&wanted, 1);
  prepare_calls(rank, calls);
  return calls.empty() ? stats{} : probe_on_host(*rank.state(), wanted, waits);
}

}  // namespace plenum::detail
