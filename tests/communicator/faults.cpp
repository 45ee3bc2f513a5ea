#include "support/catch.hpp"
#include "support/faults.hpp"

#if defined(__CUDACC__)
#include "support/gpu.cuh"
#endif

#include <malloc.h>

#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace faults {
namespace {

template <class Value, class Names>
Value draw(std::mt19937& random, const Names& names) {
  return static_cast<Value>(random() % std::size(names));
}

fault draw_fault(std::mt19937& random) {
  const std::string places[] = {"a0 a0 a0",       "a0 a1 a2",    "a0 a1 a0 a2",      "a0 b1 c2",
                                "a0 b1 c2 d3 e4", "a0 a1 b2 b3", "a0 b1 a0 c2 b1 b3"};
  for (;;) {
    fault plan{places[draw<std::size_t>(random, places)], draw<kind>(random, kind_names),
               static_cast<moment>(random() % 3), draw<call>(random, call_names)};
    plan.victim = static_cast<int>(random() % 60) % plan.size();
    plan.count = 1 + random() % (std::size_t{1} << random() % 18);
    plan.delay = std::chrono::microseconds(random() % 20'000);
    plan.shrinks = random() % 2 == 0;
    plan.replays = rig::on_device && random() % 4 == 0;
    if (rig::on_device && random() % 4 == 0) plan.launch = plenum::launch::kernel_per_rank;
    if (plan.is_possible()) return plan;
  }
}

/// The heap in use, and the resident pages, in KiB.
std::size_t memory_in_use() {
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return mallinfo2().uordblks / 1024 + resident * static_cast<std::size_t>(getpagesize()) / 1024;
}

std::size_t free_on_gpu() {
#if defined(__CUDACC__)
  return rig::free_gpu_bytes();
#else
  return 0;
#endif
}

/// Prepares a sum with the other rank of `pair`. Calling the result starts the sum, and returns a
/// function that waits for it.
std::function<std::function<void()>()> prepare_sum(communicator& pair, std::span<int> x) {
#if defined(__CUDACC__)
  const std::shared_ptr<CUstream_st> stream = plenum::detail::make_stream();
  const rig::graph graph = rig::capture(stream.get(), [&] { plenum::all_reduce(pair, x, stream); });
  return [&pair, stream, graph] {
    rig::cuda(cudaGraphLaunch(graph.get(), stream.get()));
    return [&pair, stream] { pair.synchronize(stream); };
  };
#else
  return [&pair, x] {
    const auto sum = std::make_shared<plenum::request>(plenum::all_reduce(pair, x, plenum::async));
    return [sum] { sum->wait(); };
  };
#endif
}

}  // namespace

TEST_CASE("after a death, an abort does not wait for another communicator's call, nor spoil it") {
  const std::string places = GENERATE("a0 a1 a2", "a0 b1 c2");
  CAPTURE(places);
  plenum::options options = rig::job_options();
  options.launch = plenum::launch::kernel_per_rank;
  const auto outcomes =
      rig::run_job<communicator>(places, options, [](communicator& comm, rig::common& shared) {
        const int me = comm.rank();
        communicator pair = comm.split(me == 2 ? plenum::no_color : 0);
        if (me == 2) {
          rig::await(shared.counters[0], 1);
          raise(SIGKILL);
        }
        const plenum::region memory = conformance::plain_memory(comm, sizeof(int));
        const std::span x(plenum::detail::start_of<int>(memory), 1);
        int value = me + 1;
        rig::transfer(x.data(), &value, sizeof(value));
        const auto begin_sum = prepare_sum(pair, x);

        // Rank 0's sum waits until its abort has returned.
        if (me == 1) rig::await(shared.counters[1], 1);
        const auto end_sum = begin_sum();
        if (me == 0) {
          shared.counters[0] = 1;
          while (!comm.status()) std::this_thread::sleep_for(1ms);
          std::jthread([&] { comm.abort(); }).join();
          shared.counters[1] = 1;
        }
        end_sum();
        rig::transfer(&value, x.data(), sizeof(value));
        expect(value == 3 && !pair.status(), "the pair's sum");
        while (!comm.status()) std::this_thread::sleep_for(1ms);
        expect(comm.status() == errc::peer_lost, "the first cause stands");
      });
  CHECK(rig::all_succeeded({outcomes[0], outcomes[1]}));
  CHECK(outcomes[2].message == "killed 9");
}

TEST_CASE("a job that is suspended in a call for longer than the timeout goes on") {
  plenum::options options = rig::job_options();
  options.launch =
      GENERATE(take(rig::on_device ? 2 : 1,
                    values({plenum::launch::kernel_per_rank, plenum::launch::automatic})));
  const auto outcomes = rig::run_processes({0, 1, 2}, [&](int rank, rig::common& shared) {
    if (rank == 2) {
      rig::await(shared.counters[0], 2);
      std::this_thread::sleep_for(50ms);
      for (const int stopped : {0, 1}) kill(shared.processes[stopped], SIGSTOP);
      std::this_thread::sleep_for(1500ms);
      for (const int stopped : {0, 1}) kill(shared.processes[stopped], SIGCONT);
      std::this_thread::sleep_for(150ms);
      shared.counters[1] = 1;
      return;
    }
    communicator comm(rig::id_of(rank, shared, options), rank, 2, options);
    worker mine(comm, 100);
    mine.run(call::all_reduce, 100, 1);
    comm.set_timeout(1s);
    shared.processes[rank] = getpid();
    ++shared.counters[0];
    if (rank == 1) rig::await(shared.counters[1], 1);
    mine.run(call::all_reduce, 100, 2);
  });
  CHECK(rig::all_succeeded(outcomes));
}

TEST_CASE("every fault is the right error on every rank, and names the rank that caused it",
          "[ucx]") {
  const std::string layouts[] = {"a0 a0 a0", "a0 a1 a2", "a0 b1 c2 d3", "a0 b1 b2 a0 c3"};
  const unsigned layout = GENERATE(range(rig::tests_ucx() ? 2U : 0U, 4U));
  const std::string& places = layouts[layout];
  // Time is short on the device, where a process takes a second to start, and under sanitizers.
  // Over UCX, the two layouts with several hosts share the faults.
  const unsigned usual_stride = rig::tests_ucx() ? 2 : 1;
  const unsigned stride = rig::on_device || rig::effort(8) == 1 ? 4 : usual_stride;
  std::mt19937 random(static_cast<unsigned>(places.size()));
  for (unsigned number = 0; number < 3 * std::size(kind_names); ++number) {
    fault plan{places, static_cast<kind>(number / 3), static_cast<moment>(number % 3)};
    for (int attempt = 0; attempt == 0 || (attempt < 100 && !plan.is_possible()); ++attempt) {
      plan.subject = draw<call>(random, call_names);
    }
    plan.victim = plan.when == moment::after ? 0 : 2;
    plan.count = number % 2 == 0 ? 3 : 40'000;
    plan.shrinks = !plan.times_out();
    if (!plan.is_possible() || (number + layout + 2) % stride != 0) continue;
    CAPTURE(plan);
    CHECK(rig::all_succeeded(stage(plan)));
  }
}

#if defined(__CUDACC__)
TEST_CASE("a fault under graph replay is the right error too, in each way of launching") {
  using enum plenum::launch;
  const auto [places, launch] =
      GENERATE(table<std::string, plenum::launch>({{"a0 a0 a0", kernel_per_rank},
                                                   {"a0 a1 a2", automatic},
                                                   {"a0 a1 a2", kernel_per_rank},
                                                   {"a0 a0 b1", automatic}}));
  const kind what = GENERATE(kind::kill, kind::stop, kind::raise, kind::abort, kind::idle);
  const bool is_between_calls = what == kind::raise || what == kind::idle;
  fault plan{places, what, is_between_calls ? moment::after : moment::during};
  plan.count = 40'000;
  plan.shrinks = !plan.times_out();
  plan.launch = launch;
  plan.replays = true;
  CAPTURE(plan);
  if (plan.is_possible()) CHECK(rig::all_succeeded(stage(plan)));
}

TEST_CASE(
    "another island names the rank that does not replay, and not the local peer that awaits it") {
  fault plan{"a0 b1 b2", kind::idle, moment::after, call::barrier};
  plan.replays = true;
  CHECK(rig::all_succeeded(stage(plan)));
}

TEST_CASE("a timeout ends the cudaFree of a rank that a peer's graph awaits, and names it") {
  plenum::options options = rig::job_options();
  options.launch = plenum::launch::kernel_per_rank;
  const auto outcomes =
      rig::run_job<communicator>("a0 a0", options, [](communicator& comm, rig::common& shared) {
        plenum::region memory = conformance::plain_memory(comm, sizeof(int));
        const auto begin_sum = prepare_sum(comm, {plenum::detail::start_of<int>(memory), 1});
        plenum::barrier(comm.host());
        if (comm.rank() == 0) {
          comm.set_timeout(500ms);
          const auto end_sum = begin_sum();
          shared.counters[0] = 1;
          return end_sum();
        }
        rig::await(shared.counters[0], 1);
        memory = {};
        while (!comm.status()) std::this_thread::sleep_for(1ms);
      });
  CHECK(outcomes[0].code == errc::timeout);
  CHECK(outcomes[0].ranks == std::vector{1});
  CHECK(rig::all_succeeded({outcomes[1]}));
}
#endif

TEST_CASE("random faults", "[.soak]") {
  std::mt19937 random(rig::seed());
  const int faults = rig::on_device ? 100 : 1000;
  for (int number = 0; number < faults; ++number) {
    const fault plan = draw_fault(random);
    CAPTURE(rig::seed(), number, plan);
    CHECK(rig::all_succeeded(stage(plan)));
  }
  std::cout << faults << " faults; the last rank heard of a death after at most "
            << rig::longest_delay().count() << " s\n";
  CHECK(rig::longest_delay() < 1s);
}

TEST_CASE("memory stays flat over many calls", "[.soak]") {
  const std::string places = GENERATE("a0 a0", "a0 a1", "a0 b1", "a0 a1 b2");
  const std::uint64_t calls = rig::on_device ? 100'000 : 1'000'000;
  CAPTURE(places);
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      places, rig::job_options(), [&](communicator& comm, rig::common& /*shared*/) {
        alarm(1800);
        worker mine(comm, 2048);
        std::mt19937 random(rig::seed());
        std::size_t warm = 0;
        std::size_t warm_gpu = 0;
        for (std::uint64_t round = 0; round < calls; ++round) {
          if (round == calls / 10) {
            warm = memory_in_use();
            warm_gpu = free_on_gpu();
          }
          const auto subject = draw<call>(random, call_names);
          const std::size_t most = round % 16 == 0 ? 2048 : 16;
          mine.run(subject, 1 + random() % most, round);
        }
        const std::size_t used = memory_in_use();
        expect(free_on_gpu() >= warm_gpu, "the GPU's memory does not grow");
        plenum::barrier(comm);
        if (comm.rank() == 0) {
          std::cout << calls << " calls on " << places << ": " << warm << " KiB after a tenth, "
                    << used << " KiB after all" << std::endl;  // NOLINT(performance-avoid-endl)
        }
        expect(used < warm + 256, concat(warm, " KiB stay so, and do not become ", used));
      })));
}

}  // namespace faults
