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

/// Times `call(in, out, count, stream)` on this process's rank at every size: back to back, and
/// with a small kernel of the rank's own between calls. `allocate(bytes)` gives a buffer.
template <class Allocate, class Call>
void sweep_process(const job& given, const mpi_job& ranks, const Allocate& allocate,
                   const Call& call) {
  const std::size_t most = *std::max_element(given.sizes.begin(), given.sizes.end());
  auto* const in = static_cast<float*>(allocate(most));
  auto* const out = static_cast<float*>(allocate(most));
  auto* const wrong = static_cast<unsigned long long*>(plain_memory(0, sizeof(unsigned long long)));
  cudaStream_t stream = new_stream();
  fill<<<blocks_for(most / sizeof(float)), block_threads, 0, stream>>>(in, most / sizeof(float),
                                                                       ranks.rank());

  for (const std::size_t bytes : given.sizes) {
    for (const bool busy : {false, true}) {
      const std::size_t count = bytes / sizeof(float);
      const auto burst = [&](int calls) {
        for (int i = 0; i < calls; ++i) {
          if (busy) fill<<<1, block_threads, 0, stream>>>(in, 1, ranks.rank());
          call(in, out, count, stream);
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

      check(cudaMemsetAsync(out, 0xff, bytes, stream));
      check(cudaMemsetAsync(wrong, 0, sizeof(*wrong), stream));
      const double time = median_microseconds(ranks, [&] { burst(calls); });
      unsigned long long mine = 0;
      count_wrong<<<blocks_for(count), block_threads, 0, stream>>>(out, count, given.ranks, wrong);
      check(cudaMemcpyAsync(&mine, wrong, sizeof(mine), cudaMemcpyDefault, stream));
      check(cudaStreamSynchronize(stream));
      const std::uint64_t all_wrong = mpi_job::total(mine);
      if (ranks.rank() == 0) {
        given.report(busy ? "between-kernels" : "eager", bytes, time / calls, all_wrong);
      }
    }
  }
}

}  // namespace bench
