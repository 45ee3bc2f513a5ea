// The least that one GPU can spend on an all-reduce: a copy of all ranks' messages, in a graph. The
// variants are `kernel` and `memcpy`, and `both-ways` for ranks that go through host memory.

#include "device_sweep.cuh"
#include "job.hpp"

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>

namespace {

__global__ void copy(uint4* to, const uint4* from, std::size_t count) {
  if (bench::thread_index() < count) to[bench::thread_index()] = from[bench::thread_index()];
}

/// All ranks together write so much to host memory, and read as much from it.
void copy_both_ways(const bench::job& given) {
  const auto copies = 2 * static_cast<std::size_t>(given.ranks - 1);
  const std::size_t most = *std::max_element(given.sizes.begin(), given.sizes.end()) * copies;
  void* const on_gpu[] = {bench::plain_memory(0, most), bench::plain_memory(0, most)};
  void* on_host[2] = {};
  for (void*& next : on_host) bench::check(cudaMallocHost(&next, most));
  cudaStream_t up = bench::new_stream();
  cudaStream_t down = bench::new_stream();
  const auto alone = [] {};
  for (const std::size_t bytes : given.sizes) {
    const double time = bench::median_microseconds(alone, [&] {
      bench::check(cudaMemcpyAsync(on_host[0], on_gpu[0], bytes * copies, cudaMemcpyDefault, up));
      bench::check(cudaMemcpyAsync(on_gpu[1], on_host[1], bytes * copies, cudaMemcpyDefault, down));
      bench::check(cudaDeviceSynchronize());
    });
    given.report("all_reduce", "eager", bytes, time, 0);
  }
}

void run(const bench::job& given) {
  if (given.variant == "both-ways") return copy_both_ways(given);
  const auto ranks = static_cast<std::size_t>(given.ranks);
  const std::size_t most = *std::max_element(given.sizes.begin(), given.sizes.end()) * ranks;
  auto* const from = static_cast<uint4*>(bench::plain_memory(0, most));
  auto* const to = static_cast<uint4*>(bench::plain_memory(0, most));
  cudaStream_t stream = bench::new_stream();
  bench::fill<<<bench::blocks_for(most / sizeof(float)), bench::block_threads, 0, stream>>>(
      reinterpret_cast<float*>(from), most / sizeof(float), 0);

  for (const std::size_t bytes : given.sizes) {
    const int calls = given.calls_for(bytes, std::size_t{1} << 29, 200);
    const std::size_t vectors = bytes * ranks / sizeof(uint4);
    bench::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    for (int i = 0; i < calls; ++i) {
      if (given.variant == "memcpy") {
        bench::check(cudaMemcpyAsync(to, from, bytes * ranks, cudaMemcpyDefault, stream));
      } else {
        copy<<<bench::blocks_for(vectors), bench::block_threads, 0, stream>>>(to, from, vectors);
      }
    }
    cudaGraphExec_t graph = bench::end_capture(stream);
    const auto alone = [] {};
    const double time = bench::median_microseconds(alone, [&] {
      bench::check(cudaGraphLaunch(graph, stream));
      bench::check(cudaStreamSynchronize(stream));
    });
    bench::check(cudaGraphExecDestroy(graph));
    given.report("all_reduce", "graph", bytes, time / calls, 0);
  }
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
