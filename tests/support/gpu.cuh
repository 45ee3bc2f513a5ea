#pragma once

#include "support/rig.hpp"

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace rig {

inline void cuda(cudaError_t result) { plenum::detail::check(result, "serve a test"); }

inline int gpu_count() {
  int count = 0;
  cuda(cudaGetDeviceCount(&count));
  return count;
}

/// What all programs together leave free on the current GPU.
inline std::size_t free_gpu_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  cuda(cudaMemGetInfo(&free, &total));
  return free;
}

/// Adds `term` to every element, after a delay long enough to expose work that is not ordered after
/// it.
template <class T>
__global__ void add_late(T* x, std::size_t count, T term, long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
  for (std::size_t i = threadIdx.x; i < count; i += blockDim.x) x[i] += term;
}

inline void add_late(const array<int>& x, int term, cudaStream_t stream,
                     long long cycles = 1'000'000) {
  add_late<<<1, 256, 0, stream>>>(x.data(), x.size(), term, cycles);
  cuda(cudaGetLastError());
}

using graph = std::shared_ptr<CUgraphExec_st>;

inline graph end_capture(cudaStream_t stream) {
  cudaGraph_t nodes = nullptr;
  cuda(cudaStreamEndCapture(stream, &nodes));
  const plenum::detail::relaxed_capture_scope relaxed;  // other ranks may still be capturing
  cudaGraphExec_t executable = nullptr;
  cuda(cudaGraphInstantiate(&executable, nodes));
  cuda(cudaGraphDestroy(nodes));
  return {executable, cudaGraphExecDestroy};
}

/// What `enqueue` puts on `stream`, ready to launch.
inline graph capture(cudaStream_t stream, const std::function<void()>& enqueue,
                     cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal) {
  cuda(cudaStreamBeginCapture(stream, mode));
  enqueue();
  graph whole = end_capture(stream);
  const plenum::detail::relaxed_capture_scope relaxed;
  cuda(cudaGraphUpload(whole.get(), stream));
  cuda(cudaStreamSynchronize(stream));
  return whole;
}

}  // namespace rig
