// Device calls only enqueue: through the typed calls, on memory from cudaMalloc.

#include "detail/device/enqueue_graphs.cuh"
#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/variable.hpp"

#include <plenum/plenum.cuh>

#include <chrono>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <numeric>
#include <source_location>
#include <string>
#include <vector>

namespace scenarios {
namespace {

struct typed {
  typed split() {
    typed part{self.split(0)};
    part.self.set_timeout(std::chrono::seconds(3));
    return part;
  }

  void abort() const { self.abort(); }
  void finish(cudaStream_t stream) const { self.synchronize(stream); }
  static void group(const std::function<void()>& calls) { plenum::group(calls); }

  void send(device_ints in, int peer, cudaStream_t stream) { plenum::send(self, in, peer, stream); }
  void recv(device_ints out, int peer, cudaStream_t stream) {
    plenum::recv(self, out, peer, stream);
  }
  void all_reduce(device_ints in, device_ints out, cudaStream_t stream) {
    plenum::all_reduce(self, in, out, stream);
  }
  void reduce(device_ints in, device_ints out, int root, cudaStream_t stream) {
    plenum::reduce(self, in, out, root, stream);
  }
  void broadcast(device_ints in, device_ints out, int root, cudaStream_t stream) {
    plenum::broadcast(self, in, out, root, stream);
  }
  void gather(device_ints in, device_ints out, int root, cudaStream_t stream) {
    plenum::gather(self, in, out, root, stream);
  }
  void scatter(device_ints in, device_ints out, int root, cudaStream_t stream) {
    plenum::scatter(self, in, out, root, stream);
  }

  plenum::device_communicator self;
};

using typed_rank = rank_of<typed>;

/// Rank 1 contributes what it receives from rank 0, in the same group.
void receive_feeds_all_reduce(typed_rank& me, std::size_t count, bool sends_first) {
  const device_ints in = me.input(0, count);
  const device_ints message = me.input(1, count);
  const device_ints total = me.output(count);
  plenum::group([&] {
    if (me.rank == 0 && sends_first) me.comm.send(message, 1, me.stream);
    if (me.rank == 1) me.comm.recv(in, 0, me.stream);
    me.comm.all_reduce(in, total, me.stream);
    if (me.rank == 0 && !sends_first) me.comm.send(message, 1, me.stream);
  });
  me.comm.finish(me.stream);
  values wanted = drawn(0, 1, count);
  for (int from = 0; from < me.size; ++from) {
    if (from != 1) wanted = plus(wanted, drawn(from, 0, count));
  }
  me.check(total, wanted, "the sum");
}

struct triple {
  __device__ int operator()(int x) const { return 3 * x; }
};

struct add_element {
  const int* terms;
  __device__ int operator()(int x, std::size_t i) const { return x + terms[i]; }
};

/// Rank 0 passes `before`, rank 1 an `after` that reads the output, and the others neither.
void hooks_on_some_ranks(typed_rank& me, std::size_t count) {
  const device_ints in = me.input(0, count);
  const device_ints out = me.rank == 1 ? me.input(1, count) : me.output(count);
  me.in_turn([&] {
    if (me.rank == 0) {
      plenum::all_reduce(me.comm.self, in, out, plenum::before(triple{}), me.stream);
    } else if (me.rank == 1) {
      plenum::all_reduce(me.comm.self, in, out, plenum::after(add_element{out.data()}), me.stream);
    } else {
      me.comm.all_reduce(in, out, me.stream);
    }
  });
  me.comm.finish(me.stream);
  const values of_first = drawn(0, 0, count);
  const values total = plus(plus(me.sum(0, count), of_first), of_first);
  me.check(out, me.rank == 1 ? plus(total, drawn(1, 1, count)) : total, "the result");
  me.check(in, drawn(me.rank, 0, count), "the input");
}

/// Blocks of a different length for each rank, of which one is empty.
struct uneven {
  uneven(int ranks, std::size_t unit, int empty = 2) {
    for (int rank = 0; rank < ranks; ++rank) {
      counts.push_back(rank == empty ? 0 : (unit + 1) * static_cast<std::size_t>(rank + 1));
    }
  }

  std::size_t of(int rank) const { return counts[static_cast<std::size_t>(rank)]; }
  std::size_t start(int rank) const { return std::reduce(counts.begin(), counts.begin() + rank); }
  std::size_t total() const { return std::reduce(counts.begin(), counts.end()); }
  values block(const values& all, int rank) const { return slice(all, start(rank), of(rank)); }

  std::vector<std::size_t> counts;
};

void uneven_gather(typed_rank& me, std::size_t unit, bool has_root) {
  const uneven blocks(me.size, unit);
  const device_ints in = me.input(0, blocks.of(me.rank));
  const device_ints out = me.output(blocks.total());
  me.in_turn([&] {
    has_root ? plenum::gather_v(me.comm.self, in, out, blocks.counts, 1, me.stream)
             : plenum::all_gather_v(me.comm.self, in, out, blocks.counts, me.stream);
  });
  me.comm.finish(me.stream);
  values all;
  for (int from = 0; from < me.size; ++from) append(all, drawn(from, 0, blocks.of(from)));
  if (!has_root || me.rank == 1) me.check(out, all, "the blocks");
}

void uneven_scatter(typed_rank& me, std::size_t unit, bool has_root) {
  const uneven blocks(me.size, unit);
  const device_ints in = me.input(0, blocks.total());
  const device_ints out = me.output(blocks.of(me.rank));
  me.in_turn([&] {
    has_root ? plenum::scatter_v(me.comm.self, in, out, blocks.counts, 1, me.stream)
             : plenum::reduce_scatter_v(me.comm.self, in, out, blocks.counts, me.stream);
  });
  me.comm.finish(me.stream);
  const values all = has_root ? drawn(1, 0, in.size()) : me.sum(0, in.size());
  me.check(out, blocks.block(all, me.rank), "the block");
}

void uneven_all_to_all(typed_rank& me, std::size_t unit) {
  const auto sent_by = [&](int from) {
    return uneven(me.size, unit + static_cast<std::size_t>(from), from + 1);
  };
  values wanted;
  std::vector<std::size_t> received;
  for (int from = 0; from < me.size; ++from) {
    const uneven blocks = sent_by(from);
    append(wanted, blocks.block(drawn(from, 0, blocks.total()), me.rank));
    received.push_back(blocks.of(me.rank));
  }
  const uneven sent = sent_by(me.rank);
  const device_ints in = me.input(0, sent.total());
  const device_ints out = me.output(wanted.size());
  me.in_turn(
      [&] { plenum::all_to_all_v(me.comm.self, in, sent.counts, out, received, me.stream); });
  me.comm.finish(me.stream);
  me.check(out, wanted, "the blocks");
}

/// Waits for a flag in pinned memory, but for no more than a few seconds.
__global__ void wait_for_flag(const volatile int* flag) {
  for (const long long start = clock64(); *flag == 0 && clock64() - start < 4'000'000'000;) {
  }
}

/// Makes 39 calls. Then, unless `makes_more` is false, it holds up the stream while it makes
/// `call_40` and 300 more. Returns the communicator's failure.
rig::outcome fail_far_behind(typed_rank& me, bool makes_more,
                             const std::function<void(device_ints)>& call_40) {
  const device_ints x = me.input(0, 256);
  void* pinned = nullptr;
  cuda(cudaHostAlloc(&pinned, sizeof(int), cudaHostAllocMapped));
  const std::shared_ptr<void> owner(pinned, cudaFreeHost);
  volatile int* const flag = static_cast<int*>(pinned);
  *flag = 0;
  me.meet();
  for (int call = 1; call < 40; ++call) me.comm.all_reduce(x, x, me.stream);
  me.comm.finish(me.stream);
  me.meet();

  const rig::outcome of_calls = rig::outcome::of([&] {
    if (!makes_more) return;
    wait_for_flag<<<1, 1, 0, me.stream>>>(flag);
    cuda(cudaGetLastError());
    call_40(x);
    for (int call = 0; call < 300; ++call) me.comm.all_reduce(x, x, me.stream);
  });
  me.meet();
  me.comm.self.set_timeout(std::chrono::seconds(1));
  *flag = 1;
  // Where one launch serves all ranks, a host may see the fault earlier.
  expect(!of_calls.code || !(me.shares_process || is_under_mps()),
         concat("the host gets 300 calls ahead, but: ", of_calls.message));
  const rig::outcome end = rig::outcome::of([&] { me.comm.finish(me.stream); });
  me.meet();
  return end;
}

void expect_error(const rig::outcome& got, plenum::errc code, const std::vector<int>& blamed,
                  std::initializer_list<std::string> texts) {
  expect(got.code == code, concat(make_error_code(code).message(), ", not: ", got.message));
  expect(got.ranks == blamed,
         concat("the blame on ", plenum::detail::name_ranks(blamed), ", not on ",
                plenum::detail::name_ranks(got.ranks), ": ", got.message));
  for (const std::string& text : texts) {
    expect(got.message.find(text) != std::string::npos, concat("'", text, "' in: ", got.message));
  }
}

std::string name_of(const std::source_location& site) { return concat("enqueue.cu:", site.line()); }

void mismatch_far_behind(typed_rank& me) {
  const auto usual_site = std::source_location::current();
  const auto odd_site = std::source_location::current();
  const rig::outcome end = fail_far_behind(me, true, [&](device_ints x) {
    const bool is_odd = me.rank == 1;
    plenum::all_reduce(me.comm.self, x.first(is_odd ? 101 : 100), me.stream,
                       is_odd ? odd_site : usual_site);
  });
  expect_error(end, plenum::errc::mismatch, me.size == 2 ? std::vector{0, 1} : std::vector{1},
               {"call 40:", "rank 1 called all_reduce(101 x int32, sum)",
                "all_reduce(100 x int32, sum)", name_of(usual_site), name_of(odd_site)});
}

void missing_rank_far_behind(typed_rank& me, int missing) {
  const int line_of_call = __LINE__ + 2;
  const rig::outcome end = fail_far_behind(me, me.rank != missing, [&](device_ints x) {
    plenum::all_reduce(me.comm.self, x.first(100), me.stream);
  });
  if (me.rank == missing) return;
  expect_error(end, plenum::errc::timeout, {missing},
               {"call 40:", concat("rank ", missing, " has not arrived"),
                "all_reduce(100 x int32, sum)", concat("enqueue.cu:", line_of_call)});
}

void mismatched_message(typed_rank& me, std::size_t count) {
  const device_ints x = me.input(0, count + 1);
  // The send may succeed, so all ranks wait until they hear of the failure.
  const rig::outcome end = rig::outcome::of([&] {
    if (me.rank == 0) me.comm.send(x.first(count), 1, me.stream);
    if (me.rank == 1) me.comm.recv(x, 0, me.stream);
    me.comm.finish(me.stream);
    plenum::detail::poll_until(plenum::detail::after(std::chrono::seconds(3)),
                               [&] { return static_cast<bool>(me.comm.self.status()); });
    me.comm.finish(me.stream);
  });
  expect_error(end, plenum::errc::mismatch, {0, 1},
               {concat("rank 0 sends ", count, " x int32"),
                concat("rank 1, which expects ", count + 1, " x int32")});
}

void replays_are_recorded(typed_rank& me) {
  const device_ints x = me.input(0, 123);
  const rig::graph graph = me.capture([&] { me.comm.all_reduce(x, x, me.stream); });
  const std::string before = me.comm.self.flight_record();
  expect(before.find("replayed") == std::string::npos, concat("no replay yet in: ", before));
  me.meet();
  me.replay(graph);
  me.comm.finish(me.stream);
  me.meet();
  const std::string record = me.comm.self.flight_record();
  const std::size_t word = record.find("replayed");
  expect(word != std::string::npos, concat("a replay in: ", record));
  const std::size_t start = record.rfind('\n', word) + 1;
  const std::string entry = record.substr(start, record.find('\n', word) - start);
  expect(entry.find("all_reduce(123 x int32, sum)") != std::string::npos,
         concat("the replayed call in: ", record));
  me.meet();
}

std::vector<scenario<typed>> typed_scenarios() {
  std::vector<scenario<typed>> all = common_scenarios<typed>();
  const auto add = [&](const std::string& name, auto run, const auto&... arguments) {
    all.push_back({name, [=](typed_rank& me) { run(me, arguments...); }});
  };
  for (const std::size_t size : {1U, 4096U}) {
    const std::string of = concat(", ", size, " KiB");
    const std::size_t count = kib(size);
    add("a recv feeds the group's all_reduce" + of, receive_feeds_all_reduce, count, true);
    add("a recv feeds the all_reduce that its send follows" + of, receive_feeds_all_reduce, count,
        false);
    add("all_gather_v" + of, uneven_gather, count / 4, false);
    add("gather_v" + of, uneven_gather, count / 4, true);
    add("reduce_scatter_v" + of, uneven_scatter, count / 4, false);
    add("scatter_v" + of, uneven_scatter, count / 4, true);
    add("all_to_all_v" + of, uneven_all_to_all, count / 4);
    add("a mismatched message names both ends" + of, mismatched_message, count);
  }
  // The largest does not fit the scratch area.
  for (const std::size_t size : {1U, 300U, 20'000U}) {
    add(concat("before and after on some ranks, ", size, " KiB"), hooks_on_some_ranks,
        kib(size) + 3);
  }
  add("replays are in the flight record", replays_are_recorded);
  add("a mismatch 300 calls behind the hosts", mismatch_far_behind);
  add("rank 0 is missing, 300 calls behind the hosts", missing_rank_far_behind, 0);
  add("rank 1 is missing, 300 calls behind the hosts", missing_rank_far_behind, 1);
  return all;
}

/// `hosts` has a letter for each rank.
void run_typed(const std::vector<int>& processes, plenum::launch launch,
               const std::string& hosts = "aaaa") {
  run_scenarios(processes, typed_scenarios(), [&](int rank, int size, rig::common& shared) {
    plenum::options options = rig::job_options();
    options.launch = launch;
    options.devices = {0};  // where the ranks have allocated
    options.host_id = hosts.substr(static_cast<std::size_t>(rank), 1);
    return typed{{rig::id_of(rank, shared, options), rank, size, options}};
  });
}

}  // namespace

TEST_CASE("the calls of two processes only enqueue") {
  run_typed({0, 1}, plenum::launch::automatic);
}

TEST_CASE("the calls of four processes only enqueue") {
  run_typed({0, 1, 2, 3}, plenum::launch::automatic);
}

TEST_CASE("the calls of two hosts only enqueue") {
  run_typed({0, 1}, plenum::launch::automatic, "ab");
}

TEST_CASE("the calls of two hosts with two processes each only enqueue") {
  run_typed({0, 1, 2, 3}, plenum::launch::automatic, "aabb");
}

TEST_CASE("the calls of independent threads only enqueue") {
  // One rank's first launch must not wait for another's kernel, nor its stream for another's queue.
  const rig::variable loading("CUDA_MODULE_LOADING", "EAGER");
  const rig::variable queues("CUDA_DEVICE_MAX_CONNECTIONS", "32");
  run_typed({0, 0, 0}, plenum::launch::independent);
}

}  // namespace scenarios
