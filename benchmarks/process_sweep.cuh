#pragma once

#include "device_sweep.cuh"
#include "job.hpp"
#include "matrix_product.cuh"
#include "mpi_job.hpp"

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace bench {

template <class Integer>
__global__ void stay_busy(Integer nanoseconds) {
  const auto now = [] {
    std::uint64_t time = 0;  // NOLINT(misc-const-correctness)
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  for (const std::uint64_t start = now(); now() - start < nanoseconds;) {
  }
}

/// One collective at one size on this process's rank, and the ways to time it.
struct process_cell {
  const job& given;
  const mpi_job& ranks;
  const device_buffers<float>& mine;
  const job::cell& next;
  std::function<void()> call;

  /// Calls back to back. With `own_work`, a small kernel of the rank's own precedes each.
  void time_bursts(const char* mode, float* own_work) const {
    if (!given.runs(mode)) return;
    const auto step = [&](int /*number*/) {
      if (own_work != nullptr) fill<<<1, block_threads, 0, mine.stream()>>>(own_work, 1, 0);
      call();
    };
    time_steps(mode, steps_in_burst(step), step);
  }

  /// The time that rank 0's thread spends in 20 calls, while the last rank is 100 ms late.
  void time_late_peer() const {
    if (!given.runs("late-peer")) return;
    const auto step = [&](int /*number*/) { call(); };
    burst(1, step);
    mine.poison(next.task);
    std::vector<double> times(5);
    for (double& time : times) {
      ranks();
      if (ranks.rank() == given.ranks - 1) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      }
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < 20; ++i) call();
      time = microseconds_since(start);
      check(cudaStreamSynchronize(mine.stream()));
    }
    std::ranges::sort(times);
    report("late-peer", times[times.size() / 2]);
  }

  /// A layer is a kernel of 10 us and a call. Each rank's CPU loses 200 us in one layer of 20, and
  /// the ranks take turns, so a call that waits for its peers pays for the losses of all.
  void time_jitter() const {
    if (!given.runs("jitter")) return;
    constexpr int period = 20;
    const auto layer = [&](int /*number*/) {
      stay_busy<<<1, 1, 0, mine.stream()>>>(std::uint64_t{10'000});
      call();
    };
    const int layers = (steps_in_burst(layer) + period - 1) / period * period;
    time_steps("jitter", layers, [&](int number) {
      if (number % period == ranks.rank() * period / given.ranks) {
        for (const auto start = std::chrono::steady_clock::now();
             microseconds_since(start) < 200;) {
        }
      }
      layer(number);
    });
  }

  /// One call alone, and then with a kernel that takes as long. That is launched after the call on
  /// another stream, and so is held back if the call blocks the hardware queue that they share.
  void time_beside_kernel(cudaStream_t other) const {
    if (given.mode != "one-queue") return;
    const auto time = [&](bool with_call, double busy_us) {
      mine.poison(next.task);
      return median_microseconds(ranks, [&] {
        if (with_call) call();
        stay_busy<<<1, 1, 0, other>>>(static_cast<std::uint64_t>(1000 * busy_us));
        check(cudaStreamSynchronize(other));
        check(cudaStreamSynchronize(mine.stream()));
      });
    };
    // Launching and awaiting the kernel is part of its time, as it is of the call's.
    const double empty_kernel = time(false, 0);
    const double alone = time(true, 0);
    report("alone", alone);
    report("beside-kernel", time(true, std::max(alone - empty_kernel, 0.0)));
  }

  /// A call that overlaps other work, as in a backward pass. The two compete for multiprocessors.
  void time_beside_product(cudaStream_t other) const {
    if (given.mode != "beside-product") return;
    static const matrix_product product;
    mine.poison(next.task);
    report("beside-product", median_microseconds(ranks, [&] {
             call();
             product.launch(other);
             check(cudaStreamSynchronize(other));
             check(cudaStreamSynchronize(mine.stream()));
           }));
  }

  template <class Step>
  void burst(int steps, const Step& step) const {
    for (int number = 0; number < steps; ++number) step(number);
    check(cudaStreamSynchronize(mine.stream()));
  }

  /// A call takes from microseconds to a time slice, so a trial decides how many make a burst.
  template <class Step>
  int steps_in_burst(const Step& step) const {
    burst(1, step);
    ranks();
    const auto start = std::chrono::steady_clock::now();
    burst(1, step);
    const std::uint64_t trial_us =
        mpi_job::total(static_cast<std::uint64_t>(microseconds_since(start)) + 1) /
        static_cast<std::uint64_t>(given.ranks);
    if (given.calls != 0) return given.calls;
    return static_cast<int>(std::clamp<std::uint64_t>(20'000 / trial_us, 2, 200));
  }

  template <class Step>
  void time_steps(const char* mode, int steps, const Step& step) const {
    mine.poison(next.task);
    report(mode, median_microseconds(ranks, [&] { burst(steps, step); }) / steps);
  }

  void report(const char* mode, double microseconds) const {
    const std::uint64_t wrong = mpi_job::total(mine.wrong(next.task));
    if (ranks.rank() == 0) given.report(next.name, mode, next.bytes, microseconds, wrong);
  }
};

/// Times `call(task, buffers, stream)` on this process's rank for each collective and size, and
/// then an all-reduce of 16 KiB among uneven CPUs. `allocate(bytes)` gives a buffer.
template <class Allocate, class Call>
void sweep_process(const job& given, const mpi_job& ranks, const Allocate& allocate,
                   const Call& call) {
  cudaStream_t stream = new_stream();
  cudaStream_t other_stream = new_stream();
  auto* const own_work = static_cast<float*>(plain_memory(0, sizeof(float)));
  const auto for_each_cell = [&](const job& part, const auto& time) {
    const device_buffers<float> mine(part, ranks.rank(), stream, allocate);
    for (const job::cell& next : part.cells(ranks.rank(), sizeof(float))) {
      time(process_cell{part, ranks, mine, next, [&] { call(next.task, mine.memory(), stream); }});
    }
  };
  for_each_cell(given, [&](const process_cell& cell) {
    cell.time_bursts("eager", nullptr);
    cell.time_bursts("between-kernels", own_work);
    cell.time_beside_kernel(other_stream);
    cell.time_beside_product(other_stream);
  });

  if (std::ranges::count(given.collectives, "all_reduce") == 0) return;
  job uneven = given;
  uneven.collectives = {"all_reduce"};
  uneven.sizes = {std::size_t{16} << 10};
  for_each_cell(uneven, [](const process_cell& cell) {
    cell.time_late_peer();
    cell.time_jitter();
  });
}

}  // namespace bench
