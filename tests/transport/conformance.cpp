#include "../../examples/unix_transport.hpp"
#include "support/catch.hpp"
#include "support/transports.hpp"
#include "transport/conformance.hpp"
#include "transport/requests.hpp"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <numeric>
#include <span>
#include <string>
#include <vector>

namespace conformance_tests {

using namespace std::chrono_literals;
using conformance::examiner;
using plenum::algorithm;
using plenum::errc;
using rig::expect;
using rig::failure;

namespace {

using ours = rig::communicator_of<rig::space>;
using theirs = plenum::communicator<rig::space, plenum::transport::p2p, unix_transport>;

struct setup {
  std::string places;
  std::string transport;
  plenum::launch launch = plenum::launch::automatic;
  bool peer_access = true;

  template <class Body>
  std::vector<rig::outcome> run(std::chrono::milliseconds timeout, const Body& body) const {
    plenum::options options = rig::job_options();
    options.timeout = timeout;
    options.scratch_bytes = 1 << 20;
    options.launch = launch;
    options.peer_access = peer_access;
    const auto examine = [&](auto& comm, rig::common& shared) {
      examiner tests(comm, shared);
      body(comm, tests, shared);
    };
    return transport == "unix" ? rig::run_job<theirs>(places, options, examine)
                               : rig::run_job<ours>(places, options, examine);
  }

  friend std::ostream& operator<<(std::ostream& out, const setup& self) {
    return out << self.places << " over " << self.transport << ", launch "
               << static_cast<int>(self.launch) << ", peer access " << self.peer_access;
  }
};

std::vector<setup> every_setup() {
  if (rig::tests_gpu_direct()) return {{"a0 b1", "ucx"}, {"a0 b1 a2 c3", "ucx"}};
  if (rig::tests_ucx()) return {{"a0 b1", "ucx"}, {"a0 b1 a0 c2", "ucx"}};
  std::vector<setup> all{{"a0 a0 a0", "p2p"}, {"a0 a1 a2", "ipc"},       {"a0 a1 a0", "ipc"},
                         {"a0 b1", "tcp"},    {"a0 a1 b2 b2 b2", "tcp"}, {"a0 b1 a0 c2 b1", "tcp"},
                         {"a0 a1 a0", "unix"}};
  if (rig::on_device) {
    all.push_back({"a0 a1", "ipc", plenum::launch::kernel_per_rank});
    all.push_back({"a0 a1", "ipc", plenum::launch::automatic, false});
    all.push_back({"a0 a0 b1 b1", "tcp", plenum::launch::automatic, false});
    all.push_back({"a0 b1 a2 b3", "tcp"});
  } else {
    all.push_back({"a0 b1 c2 d3 e4 f5 g6", "tcp"});
    all.push_back({"a0 a1 a2", "unix"});
  }
  return all;
}

// Rank 2 is the one that misbehaves. A process takes a second to start CUDA, so there are fewer.
std::vector<setup> failing_setups() {
  if (rig::tests_ucx()) return {{"a0 b1 b2", "ucx"}};
  if (rig::on_device) return {{"a0 a1 a2", "ipc"}, {"a0 a0 b1", "tcp"}};
  return {{"a0 a1 a2", "ipc"}, {"a0 b1 c2 d3", "tcp"}, {"a0 b1 b2", "tcp"}, {"a0 a1 a2", "unix"}};
}

constexpr auto short_timeout = 2s;

}  // namespace

TEST_CASE("every transport gives the right results", "[ucx][gpu_direct]") {
  const setup job = GENERATE(from_range(every_setup()));
  CAPTURE(job);
  CHECK(rig::all_succeeded(job.run(30s, [&](auto& comm, auto& tests, rig::common& /*shared*/) {
    tests.check_everything(job.transport);
    expect(!rig::tests_gpu_direct() ||
               comm.describe().find("buffers are in GPU memory") != std::string::npos,
           comm.describe());
  })));
}

TEST_CASE("every transport between islands keeps the promises of posted requests",
          "[ucx][gpu_direct]") {
  const setup job = GENERATE(setup{"a0 b1 c2", rig::network_name()}, setup{"a0 a1", "unix"});
  CAPTURE(job);
  CHECK(rig::all_succeeded(job.run(30s, [&](auto& comm, auto& /*tests*/, rig::common& /*shared*/) {
    const bool has_registered = conformance::check_requests(comm);
    if (job.transport != "ucx") return expect(!has_registered, "a stream registers nothing");
    const bool must = !rig::on_device || rig::tests_gpu_direct();  // Not every UCX has CUDA.
    expect(has_registered || !must, "UCX registers the memory");
  })));
}

TEST_CASE("ranks that disagree all hear of it, though they choose different algorithms", "[ucx]") {
  const setup job = GENERATE(from_range(failing_setups()));
  CAPTURE(job);
  const auto outcomes = job.run(30s, [](auto& comm, auto& tests, rig::common& /*shared*/) {
    tests.all_reduce(tests.numbers(10));
    tests.finish();
    const bool odd = comm.rank() == 2;
    tests.all_reduce(tests.numbers(odd ? 409'598 : 12), odd ? algorithm::tree : algorithm::ring);
    tests.finish();
  });
  for (const rig::outcome& end : outcomes) {
    CHECK(end == failure{errc::mismatch, "rank 2 called all_reduce(409598 x float, sum"});
    CHECK(std::ranges::count(end.ranks, 2) == 1);
  }
}

TEST_CASE("an abort ends the waits of all ranks", "[ucx][gpu_direct]") {
  const setup job = GENERATE(from_range(failing_setups()));
  CAPTURE(job);
  const auto outcomes = job.run(30s, [](auto& comm, auto& tests, rig::common& shared) {
    ++shared.counters[1];
    if (comm.rank() == 2) {
      rig::await(shared.counters[1], comm.size());
      std::this_thread::sleep_for(50ms);
      comm.abort();
    }
    tests.all_reduce(tests.numbers(300'000));
    tests.finish();
  });
  for (const rig::outcome& end : outcomes) CHECK(end == failure{errc::aborted, "rank 2 aborted"});
}

TEST_CASE("a rank that leaves or is killed is named long before the timeout", "[ucx]") {
  const setup job = GENERATE(from_range(failing_setups()));
  const bool killed = rig::on_device ? job.transport == "ipc" : GENERATE(false, true);
  CAPTURE(job, killed);
  auto outcomes = job.run(100s, [&](auto& comm, auto& tests, rig::common& /*shared*/) {
    if (comm.rank() == 2 && killed) raise(SIGKILL);
    if (comm.rank() == 2) return;
    tests.all_reduce(tests.numbers(1000));
    tests.finish();
  });
  outcomes.erase(outcomes.begin() + 2);
  for (const rig::outcome& end : outcomes) {
    CHECK(end == failure{errc::peer_lost, "rank 2"});
    CHECK(end.ranks == std::vector{2});
  }
}

TEST_CASE("a rank that does not call is a timeout") {
  const setup job = GENERATE(setup{"a0 a1", "ipc"}, setup{"a0 b1", "tcp"});
  CAPTURE(job);
  const auto outcomes = job.run(short_timeout, [](auto& comm, auto& tests, rig::common& shared) {
    if (comm.rank() == 0) return rig::await(shared.counters[1], 1);
    const auto end = rig::outcome::of([&] {
      tests.all_reduce(tests.numbers(1000));
      tests.finish();
    });
    shared.counters[1] = 1;
    expect(end == failure{errc::timeout, "for rank 0"} && end.ranks == std::vector{0}, end.message);
  });
  CHECK(rig::all_succeeded(outcomes));
}

TEST_CASE("the messages of a send_recv do not wait for each other") {
  const setup job = GENERATE(setup{"a0 a1 a2", "ipc"}, setup{"a0 b1 c2", "tcp"});
  CAPTURE(job);
  CHECK(rig::all_succeeded(job.run(30s, [](auto& comm, auto& tests, rig::common& /*shared*/) {
    constexpr std::size_t count = 300'000;
    using handle = decltype(comm);
    struct {
      handle comm;
      CUstream_st* stream = nullptr;
    } const mine{comm};
    const std::span out = tests.numbers(2 * count).last(count);
    std::vector<float> values(2 * count, -1);
    std::iota(values.begin(), values.begin() + count, 0.0F);
    rig::transfer(tests.numbers(1).data(), values.data(), 2 * count * sizeof(float));
    // It goes from rank 0 by way of 2 and 1, and only then comes back.
    if (comm.rank() == 0) {
      CALL(mine, send_recv, tests.numbers(count), 2, out, 1);
    } else {
      CALL(mine, recv, out, (comm.rank() + 1) % 3);
      CALL(mine, send, out, comm.rank() - 1);
    }
    rig::transfer(&values[count], out.data(), count * sizeof(float));
    expect(std::equal(values.data(), &values[count], &values[count]), "the message");
  })));
}

TEST_CASE("ranks destroy communicators in different orders") {
  const std::string places = GENERATE("a0 a1", "a0 b1");
  const auto outcomes =
      rig::run_job<ours>(places, rig::job_options(), [&](ours& first, rig::common& shared) {
        plenum::options options = rig::job_options();
        options.host_id = places.substr(3 * static_cast<std::size_t>(first.rank()), 1);
        if (first.rank() == 1) shared.has_id = 0;
        ++shared.counters[1];
        rig::await(shared.counters[1], 2);
        ours second(rig::id_of(first.rank(), shared), first.rank(), 2, options);
        plenum::buffer<std::byte, rig::space> outlives(first, 8000);
        examiner(first, shared).check_sum(outlives.data(), outlives.data(), 1000);
        examiner(second, shared).check_sum(outlives.data(), outlives.data(), 1000);
        (first.rank() == 0 ? first : second) = ours();
        ++shared.counters[1];
        rig::await(shared.counters[1], 4);
      });
  CHECK(rig::all_succeeded(outcomes));
}

#if defined(__CUDACC__)
TEST_CASE("a graph that a peer does not launch, or launches out of order, is an error") {
  const setup job = GENERATE(setup{"a0 a1", "ipc"}, setup{"a0 b1", "tcp"});
  const int absent = job.transport == "ipc" ? GENERATE(-1, 0, 1) : GENERATE(-1, 0);
  CAPTURE(job, absent);
  const auto outcomes = job.run(short_timeout, [&](auto& comm, auto& tests, rig::common& shared) {
    plenum::buffer<float, rig::space> x(comm, 100);
    cudaStream_t stream = cudaStreamPerThread;
    const rig::graph graphs[] = {
        rig::capture(stream, [&] { plenum::all_reduce(comm, x, stream); }),
        rig::capture(stream, [&] { plenum::all_reduce(comm, tests.numbers(50), stream); })};
    if (comm.rank() == absent) return rig::await(shared.counters[1], 1);
    for (int i = 0; i < 20; ++i) rig::cuda(cudaGraphLaunch(graphs[comm.rank()].get(), stream));
    const auto end = rig::outcome::of([&] { comm.synchronize(stream); });
    ++shared.counters[1];
    expect(absent < 0 ? end.code == errc::mismatch
                      : end.code == errc::timeout && end.ranks == std::vector{absent},
           end.message);
    rig::cuda(cudaDeviceSynchronize());
  });
  CHECK(rig::all_succeeded(outcomes));
}

TEST_CASE("a call outlasts its communicator, however late its stream is") {
  const setup job = GENERATE(setup{"a0 a1", "ipc"}, setup{"a0 b1", "tcp"});
  CAPTURE(job);
  CHECK(rig::all_succeeded(job.run(30s, [](auto& comm, auto& tests, rig::common& /*shared*/) {
    const std::span x = tests.numbers(1);
    auto value = static_cast<float>(comm.rank() + 1);
    rig::transfer(x.data(), &value, sizeof(value));
    // Longer than a destructor waits.
    const auto sleep = [](void* /*data*/) { std::this_thread::sleep_for(3500ms); };
    if (comm.rank() == 1) rig::cuda(cudaLaunchHostFunc(cudaStreamPerThread, sleep, nullptr));
    plenum::all_reduce(comm, x, cudaStreamPerThread);
    if (comm.rank() == 0) comm.synchronize(cudaStreamPerThread);
    comm = {};
    rig::transfer(&value, x.data(), sizeof(value));
    expect(value == 3, "the right sum");
  })));
}

TEST_CASE("a thread drives the ranks of its process across a network, on one stream") {
  const auto outcomes = rig::run_processes({0, 1}, [](int process, rig::common& shared) {
    plenum::options options = rig::job_options();
    options.host_id = process == 0 ? "a" : "b";
    const plenum::unique_id id = rig::id_of(process, shared);
    std::vector<ours> comms(2);
    std::thread other([&] { comms[1] = ours(id, 2 * process + 1, 4, options); });
    comms[0] = ours(id, 2 * process, 4, options);
    other.join();

    const std::vector<float> ones(500'000, 1);
    std::vector<plenum::buffer<float, rig::space>> x;
    for (ours& comm : comms) {
      rig::transfer(x.emplace_back(comm, ones.size()).data(), ones.data(),
                    ones.size() * sizeof(float));
    }
    plenum::group([&] {
      for (const std::size_t i : {0U, 1U}) plenum::all_reduce(comms[i], x[i]);
      for (const std::size_t i : {1U, 0U}) plenum::all_reduce(comms[i], x[i], plenum::reproducible);
    });
    for (const std::size_t i : {0U, 1U}) {
      comms[i].synchronize();
      std::vector<float> result(ones.size());
      rig::transfer(result.data(), x[i].data(), result.size() * sizeof(float));
      expect(result == std::vector<float>(ones.size(), 16), "the right sums");
    }
  });
  CHECK(rig::all_succeeded(outcomes));
}
#endif

}  // namespace conformance_tests
