#pragma once

#include "device_sweep.cuh"
#include "job.hpp"
#include "mpi_job.hpp"

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace bench {

/// Times `call(task, buffers, stream)` on this process's rank for each collective and size: back to
/// back, and with a small kernel of the rank's own between calls. `allocate(bytes)` gives a buffer.
template <class Allocate, class Call>
void sweep_process(const job& given, const mpi_job& ranks, const Allocate& allocate,
                   const Call& call) {
  cudaStream_t stream = new_stream();
  const device_buffers<float> mine(given, ranks.rank(), stream, allocate);
  auto* const own_work = static_cast<float*>(plain_memory(0, sizeof(float)));

  for (const job::cell& next : given.cells(ranks.rank(), sizeof(float))) {
    for (const bool busy : {false, true}) {
      const char* const mode = busy ? "between-kernels" : "eager";
      if (!given.runs(mode)) continue;
      const auto burst = [&](int calls) {
        for (int i = 0; i < calls; ++i) {
          if (busy) fill<<<1, block_threads, 0, stream>>>(own_work, 1, ranks.rank());
          call(next.task, mine.memory(), stream);
        }
        check(cudaStreamSynchronize(stream));
      };

      // A call takes from microseconds to a time slice, so a trial decides how many make a burst.
      burst(1);
      ranks();
      const auto start = std::chrono::steady_clock::now();
      burst(1);
      const std::uint64_t trial_us =
          mpi_job::total(static_cast<std::uint64_t>(microseconds_since(start)) + 1) /
          static_cast<std::uint64_t>(given.ranks);
      const int calls =
          given.calls != 0 ? given.calls
                           : static_cast<int>(std::clamp<std::uint64_t>(20'000 / trial_us, 2, 200));

      mine.poison(next.task);
      const double time = median_microseconds(ranks, [&] { burst(calls); });
      const std::uint64_t wrong = mpi_job::total(mine.wrong(next.task));
      if (ranks.rank() == 0) given.report(next.name, mode, next.bytes, time / calls, wrong);
    }
  }
}

}  // namespace bench
