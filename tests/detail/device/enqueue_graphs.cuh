#pragma once

// Each rank chooses how it issues a call, and may destroy its communicator while the call is
// pending. `Comm` is as in enqueue_orders.cuh.

#include "detail/device/enqueue_orders.cuh"

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

namespace scenarios {

/// Every rank captures the same call twice, and odd ranks replay the two in the other order.
template <class Comm>
void different_graphs(rank_of<Comm>& me, std::size_t count) {
  const device_ints early = me.input(0, count);
  const device_ints late = me.input(1, count);
  const auto graph_of = [&](device_ints x) {
    return me.capture([&] { me.comm.all_reduce(x, x, me.stream); });
  };
  const rig::graph a = graph_of(me.is_even() ? early : late);
  const rig::graph b = graph_of(me.is_even() ? late : early);
  me.meet();
  by_parity(me, [&] { me.replay(a); }, [&] { me.replay(b); });
  me.comm.finish(me.stream);
  me.check(early, me.sum(0, count), "the first sum");
  me.check(late, me.sum(1, count), "the second sum");
  me.meet();
}

/// Only even ranks capture. The input changes, so that a stale result shows.
template <class Comm>
void replay_against_call(rank_of<Comm>& me, std::size_t count, bool is_message) {
  const device_ints in = me.input(0, count);
  const device_ints out = me.output(count);
  const auto call = [&] {
    if (!is_message) return me.comm.all_reduce(in, out, me.stream);
    Comm::group([&] {
      me.comm.send(in, me.right(), me.stream);
      me.comm.recv(out, me.left(), me.stream);
    });
  };
  const values first = is_message ? drawn(me.left(), 0, count) : me.sum(0, count);
  const rig::graph graph = me.is_even() ? me.capture(call) : nullptr;
  me.meet();
  for (int round = 0; round < 3; ++round) {
    graph ? me.replay(graph) : call();
    me.add(in, 1, me.stream);
    me.comm.finish(me.stream);
    me.check(out, plus(first, is_message ? round : round * me.size), concat("round ", round));
  }
  me.meet();
}

/// Nothing but the order of issue orders the two. On even ranks the earlier one is held up, so
/// that the later one would overtake it.
template <class Comm>
void replay_overlaps_call(rank_of<Comm>& me, std::size_t count, bool replays_first) {
  const device_ints a = me.input(0, count);
  const device_ints b = me.input(1, count);
  const rig::graph graph = me.capture([&] { me.comm.all_reduce(a, a, me.stream); });
  me.meet();
  if (me.is_even()) me.delay(replays_first ? me.stream : me.other_stream);
  if (replays_first) me.replay(graph);
  me.comm.all_reduce(b, b, me.other_stream);
  if (!replays_first) me.replay(graph);
  me.comm.finish(me.stream);
  me.comm.finish(me.other_stream);
  me.check(a, me.sum(0, count), "the replay's sum");
  me.check(b, me.sum(1, count), "the call's sum");
  me.meet();
}

/// A rank captures and launches while the graphs of the ranks before it already wait.
template <class Comm>
void graph_without_upload(rank_of<Comm>& me, std::size_t count) {
  const device_ints x = me.input(0, count);
  rig::graph graph;
  me.in_turn([&] {
    graph = me.capture([&] { me.comm.all_reduce(x, x, me.stream); });
    me.replay(graph);
  });
  me.comm.finish(me.stream);
  me.check(x, me.sum(0, count), "the sum");
}

/// Each of two ranks has a round in which it is the one. The first round also loads the kernels,
/// which stay, so only the second must give back all memory.
template <class Comm>
void destroyed_while_pending(rank_of<Comm>& me, std::size_t count, bool replays) {
  std::size_t free_before = 0;
  for (const int hasty : {0, 1}) {
    const device_ints x = me.input(hasty, count);
    me.meet();
    free_before = rig::free_gpu_bytes();
    me.meet();
    me.other = me.comm.split();
    const auto call = [&] { me.other.all_reduce(x, x, me.stream); };
    const rig::graph graph = replays ? me.capture(call) : nullptr;
    if (me.rank == hasty) me.delay(me.stream);
    graph ? me.replay(graph) : call();
    if (me.rank != hasty) me.other.finish(me.stream);
    me.other = Comm();
    cuda(cudaStreamSynchronize(me.stream));
    me.check(x, me.sum(hasty, count), "the sum");
  }
  me.meet();
  constexpr std::size_t slack = std::size_t{8} << 20;  // CUDA keeps some memory for its own use
  expect(plenum::detail::poll_until(plenum::detail::after(std::chrono::seconds(3)),
                                    [&] { return rig::free_gpu_bytes() + slack >= free_before; }),
         "the communicator's GPU memory is freed");
}

template <class Comm>
std::vector<scenario<Comm>> graph_scenarios() {
  std::vector<scenario<Comm>> all;
  const auto add = [&](const std::string& name, auto run, const auto&... arguments) {
    all.push_back({name, [=](rank_of<Comm>& me) { run(me, arguments...); }});
  };
  for (const std::size_t size : {1U, 4096U}) {
    const std::string of = concat(", ", size, " KiB");
    const std::size_t count = kib(size);
    add("ranks replay different graphs" + of, different_graphs<Comm>, count);
    add("a replayed all_reduce meets a call" + of, replay_against_call<Comm>, count, false);
    add("replayed messages meet calls" + of, replay_against_call<Comm>, count, true);
    add("a replay overlaps a later call" + of, replay_overlaps_call<Comm>, count, true);
    add("a replay overlaps an earlier call" + of, replay_overlaps_call<Comm>, count, false);
    add("a graph needs no upload" + of, graph_without_upload<Comm>, count);
    all.back().needs_processes = true;
  }
  for (const bool replays : {false, true}) {
    add(concat("destroyed behind a ", replays ? "pending graph" : "slow kernel"),
        destroyed_while_pending<Comm>, kib(4096), replays);
    all.back().needs_processes = true;
  }
  return all;
}

/// What must work through every interface.
template <class Comm>
std::vector<scenario<Comm>> common_scenarios() {
  std::vector<scenario<Comm>> all = order_scenarios<Comm>();
  for (const scenario<Comm>& next : graph_scenarios<Comm>()) all.push_back(next);
  return all;
}

}  // namespace scenarios
