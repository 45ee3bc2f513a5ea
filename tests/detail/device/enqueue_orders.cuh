#pragma once

// Orders of calls that finish only if a call does not wait for its peers, through any interface.
// Besides what scenario_job.cuh needs, `Comm` has the calls that are used here, and
// `finish(stream)`, which waits for the stream and throws if the communicator has failed.

#include "support/scenario_job.cuh"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <vector>

namespace scenarios {

template <class Comm>
void send_then_receive(rank_of<Comm>& me) {
  const device_ints in = me.input(0, kib(1));
  const device_ints out = me.output(kib(1));
  me.comm.send(in, me.right(), me.stream);
  me.comm.recv(out, me.left(), me.stream);
  me.comm.finish(me.stream);
  me.check(out, drawn(me.left(), 0, kib(1)), "the message");
}

/// Each rank is a stage, which adds 1 to a batch on its way forward and 100 on its way back.
template <class Comm>
void pipeline(rank_of<Comm>& me) {
  constexpr int batches = 12;
  constexpr std::size_t count = kib(64);
  const bool is_first = me.rank == 0;
  const bool is_last = me.rank == me.size - 1;
  std::vector<device_ints> forth;
  std::vector<device_ints> back;
  for (int batch = 0; batch < batches; ++batch) {
    forth.push_back(is_first ? me.input(batch, count) : me.output(count));
    back.push_back(is_last ? forth.back() : me.output(count));
  }
  const int ahead = me.size - 1 - me.rank;
  for (int step = 0; step < batches + ahead; ++step) {
    if (step < batches) {
      const device_ints x = forth[static_cast<std::size_t>(step)];
      if (!is_first) me.comm.recv(x, me.rank - 1, me.stream);
      me.add(x, 1, me.stream);
      if (!is_last) me.comm.send(x, me.rank + 1, me.stream);
    }
    if (step >= ahead) {
      const device_ints x = back[static_cast<std::size_t>(step - ahead)];
      if (!is_last) me.comm.recv(x, me.rank + 1, me.stream);
      me.add(x, 100, me.stream);
      if (!is_first) me.comm.send(x, me.rank - 1, me.stream);
    }
  }
  me.comm.finish(me.stream);
  for (int batch = 0; const device_ints x : back) {
    me.check(x, plus(drawn(0, batch, count), me.size + 100 * (ahead + 1)), concat("batch ", batch));
    ++batch;
  }
}

/// In each pair, first the sender is early and then the receiver.
template <class Comm>
void message_returns(rank_of<Comm>& me, std::size_t count) {
  for (const int first : {0, 1}) {
    const device_ints x = me.is_even() ? me.input(first, count) : me.output(count);
    const auto call = [&] {
      if (!me.has_partner()) return;
      if (me.is_even()) return me.comm.send(x, me.partner(), me.stream);
      me.comm.recv(x, me.partner(), me.stream);
    };
    me.in_turn(call, first);
    me.comm.finish(me.stream);
    me.check(x, drawn(me.rank & ~1, first, count), "the message");
  }
}

template <class Comm>
void all_reduce_returns(rank_of<Comm>& me, std::size_t count) {
  for (const int first : {0, 1}) {
    const device_ints in = me.input(first, count);
    const device_ints out = me.output(count);
    me.in_turn([&] { me.comm.all_reduce(in, out, me.stream); }, first);
    me.comm.finish(me.stream);
    me.check(out, me.sum(first, count), "the sum");
  }
}

/// `counts` are at the limit of what may be outstanding. The second round wraps around.
template <class Comm>
void sends_complete(rank_of<Comm>& me, const std::vector<std::size_t>& counts) {
  for (int id = 0, round = 0; round < 2; ++round) {
    std::vector<device_ints> ins;
    std::vector<device_ints> outs;
    for (int next = id; const std::size_t count : counts) {
      ins.push_back(me.input(next++, count));
      outs.push_back(me.output(count));
    }
    for (const device_ints in : ins) me.comm.send(in, me.right(), me.stream);
    for (const device_ints in : ins) me.add(in, 1, me.stream);  // the buffers are free again
    me.comm.finish(me.stream);
    me.meet();
    for (const device_ints out : outs) me.comm.recv(out, me.left(), me.stream);
    me.comm.finish(me.stream);
    for (const device_ints out : outs) {
      me.check(out, drawn(me.left(), id, out.size()), concat("message ", id));
      ++id;
    }
    me.meet();
  }
}

/// Rank `early` completes `call` and overwrites its input before any other rank has called.
template <class Comm>
void complete_alone(rank_of<Comm>& me, int early, device_ints in,
                    const std::function<void()>& call) {
  if (me.rank != early) me.meet();
  call();
  me.add(in, 1, me.stream);
  me.comm.finish(me.stream);
  if (me.rank == early) me.meet();
  me.meet();
}

template <class Comm>
void reduce_completes(rank_of<Comm>& me, std::size_t count) {
  for (const int root : {0, 1}) {
    const device_ints in = me.input(root, count);
    const device_ints out = me.output(count);
    complete_alone(me, 1 - root, in, [&] { me.comm.reduce(in, out, root, me.stream); });
    if (me.rank == root) me.check(out, me.sum(root, count), "the sum");
  }
}

template <class Comm>
void gather_completes(rank_of<Comm>& me, std::size_t count) {
  const std::size_t block = count / static_cast<std::size_t>(me.size);
  for (const int root : {0, 1}) {
    values all;
    for (int from = 0; from < me.size; ++from) append(all, drawn(from, root, block));
    const device_ints in = me.input(root, block);
    const device_ints out = me.output(all.size());
    complete_alone(me, 1 - root, in, [&] { me.comm.gather(in, out, root, me.stream); });
    if (me.rank == root) me.check(out, all, "the blocks");
  }
}

template <class Comm>
void broadcast_completes(rank_of<Comm>& me, std::size_t count) {
  for (const int root : {0, 1}) {
    const device_ints in = me.input(root, count);
    const device_ints out = me.output(count);
    complete_alone(me, root, in, [&] { me.comm.broadcast(in, out, root, me.stream); });
    me.check(out, drawn(root, root, count), "the root's input");
  }
}

template <class Comm>
void scatter_completes(rank_of<Comm>& me, std::size_t count) {
  const std::size_t block = count / static_cast<std::size_t>(me.size);
  for (const int root : {0, 1}) {
    const device_ints in = me.input(root, block * static_cast<std::size_t>(me.size));
    const device_ints out = me.output(block);
    complete_alone(me, root, in, [&] { me.comm.scatter(in, out, root, me.stream); });
    const std::size_t first = block * static_cast<std::size_t>(me.rank);
    me.check(out, slice(drawn(root, root, in.size()), first, block), "the block");
  }
}

/// Both partners send first: on a stream for each direction, or in a group on one stream.
template <class Comm>
void communicator_for_each_direction(rank_of<Comm>& me, std::size_t count, bool is_grouped) {
  me.other = me.comm.split();
  if (!me.has_partner()) return;
  Comm& outward = me.is_even() ? me.comm : me.other;
  Comm& inward = me.is_even() ? me.other : me.comm;
  cudaStream_t second = is_grouped ? me.stream : me.other_stream;
  const device_ints in = me.input(0, count);
  const device_ints out = me.output(count);
  const auto calls = [&] {
    outward.send(in, me.partner(), me.stream);
    inward.recv(out, me.partner(), second);
  };
  is_grouped ? Comm::group(calls) : calls();
  outward.finish(me.stream);
  inward.finish(second);
  me.check(out, drawn(me.partner(), 0, count), "the message");
}

/// Calls `first` and then `second` on even ranks, and the other way round on odd ones.
inline void by_parity(const rank_base& me, const std::function<void()>& first,
                      const std::function<void()>& second) {
  (me.is_even() ? first : second)();
  (me.is_even() ? second : first)();
}

template <class Comm>
void opposite_orders(rank_of<Comm>& me, std::size_t count, bool is_grouped) {
  me.other = me.comm.split();
  cudaStream_t second = is_grouped ? me.stream : me.other_stream;
  const device_ints a = me.input(0, count);
  const device_ints b = me.input(1, count);
  const auto calls = [&] {
    by_parity(
        me, [&] { me.comm.all_reduce(a, a, me.stream); },
        [&] { me.other.all_reduce(b, b, second); });
  };
  is_grouped ? Comm::group(calls) : calls();
  me.comm.finish(me.stream);
  me.other.finish(second);
  me.check(a, me.sum(0, count), "the first communicator's sum");
  me.check(b, me.sum(1, count), "the second communicator's sum");
}

template <class Comm>
void reduce_then_send(rank_of<Comm>& me) {
  const device_ints in = me.input(0, kib(1));
  const device_ints total = me.output(kib(1));
  const device_ints message = me.rank == 1 ? me.input(1, kib(1)) : me.output(kib(1));
  if (me.rank == 0) me.comm.recv(message, 1, me.stream);
  me.comm.reduce(in, total, 0, me.stream);
  if (me.rank == 1) me.comm.send(message, 0, me.stream);
  me.comm.finish(me.stream);
  if (me.rank != 0) return;
  me.check(total, me.sum(0, kib(1)), "the sum");
  me.check(message, drawn(1, 1, kib(1)), "the message");
}

/// Even ranks have their end of a message ahead of the all-reduce, and odd ranks behind it.
template <class Comm>
void mixed_group(rank_of<Comm>& me, std::size_t count, bool even_ranks_send) {
  const bool sends = me.is_even() == even_ranks_send;
  const device_ints in = me.input(0, count);
  const device_ints total = me.output(count);
  const device_ints message = sends ? me.input(1, count) : me.output(count);
  const auto own_end = [&] {
    if (!me.has_partner()) return;
    if (sends) return me.comm.send(message, me.partner(), me.stream);
    me.comm.recv(message, me.partner(), me.stream);
  };
  Comm::group([&] { by_parity(me, own_end, [&] { me.comm.all_reduce(in, total, me.stream); }); });
  me.comm.finish(me.stream);
  me.check(total, me.sum(0, count), "the sum");
  if (!sends && me.has_partner()) me.check(message, drawn(me.partner(), 1, count), "the message");
}

template <class Comm>
std::vector<scenario<Comm>> order_scenarios() {
  std::vector<scenario<Comm>> all{
      {"send, then receive", send_then_receive<Comm>},
      {"a 1F1B pipeline of plain messages", pipeline<Comm>},
      {"reduce then send, against receive then reduce", reduce_then_send<Comm>}};
  const auto add = [&](const std::string& name, auto run, const auto&... arguments) {
    all.push_back({name, [=](rank_of<Comm>& me) { run(me, arguments...); }});
  };
  using counts = std::vector<std::size_t>;
  add("1 MiB in one send completes alone", sends_complete<Comm>, counts{kib(1024)});
  add("1 MiB in 8 equal sends completes alone", sends_complete<Comm>, counts(8, kib(128)));
  add("1 MiB in 8 unequal sends completes alone", sends_complete<Comm>,
      counts{1, 3, kib(1024) - 49, 5, 7, 9, 11, 13});
  for (const std::size_t size : {1U, 256U}) {
    const std::string of = concat(", ", size, " KiB");
    add("reduce completes alone off the root" + of, reduce_completes<Comm>, kib(size));
    add("gather completes alone off the root" + of, gather_completes<Comm>, kib(size));
    add("broadcast completes alone on the root" + of, broadcast_completes<Comm>, kib(size));
    add("scatter completes alone on the root" + of, scatter_completes<Comm>, kib(size));
  }
  for (const std::size_t size : {1U, 4096U}) {
    const std::string of = concat(", ", size, " KiB");
    const std::size_t count = kib(size);
    add("a message returns before the peer calls" + of, message_returns<Comm>, count);
    add("all_reduce returns before the peers call" + of, all_reduce_returns<Comm>, count);
    add("a communicator and a stream for each direction" + of,
        communicator_for_each_direction<Comm>, count, false);
    add("a communicator for each direction in one group" + of,
        communicator_for_each_direction<Comm>, count, true);
    add("opposite orders on two streams" + of, opposite_orders<Comm>, count, false);
    add("opposite orders in one group" + of, opposite_orders<Comm>, count, true);
    add("group{send; all_reduce} against group{all_reduce; recv}" + of, mixed_group<Comm>, count,
        true);
    add("group{recv; all_reduce} against group{all_reduce; send}" + of, mixed_group<Comm>, count,
        false);
  }
  return all;
}

}  // namespace scenarios
