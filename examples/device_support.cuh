#pragma once

#include "ranks.hpp"

#include <plenum/plenum.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <limits>
#include <memory>
#include <stdexcept>
#include <vector>

template <class T>
using device_buffer = plenum::buffer<T, plenum::device_space>;

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

inline std::shared_ptr<CUstream_st> make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

template <class T>
device_buffer<T> upload(plenum::device_communicator& comm, const std::vector<T>& values) {
  device_buffer<T> copy(comm, values.size());
  check(cudaMemcpy(copy.data(), values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
  check(cudaStreamSynchronize(nullptr));
  return copy;
}

template <class T>
std::vector<T> download(const device_buffer<T>& values) {
  std::vector<T> copy(values.size());
  check(cudaMemcpy(copy.data(), values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
  return copy;
}

/// Times `enqueue()`, repeated in a graph. Returns the best time of the slowest rank.
template <class Enqueue>
double microseconds_in_graph(plenum::device_communicator& comm, cudaStream_t stream,
                             const Enqueue& enqueue) {
  constexpr int repeats = 200;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t program = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  for (int i = 0; i < repeats; ++i) enqueue();
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&program, graph));
  check(cudaGraphUpload(program, stream));
  comm.synchronize(stream);

  double best = std::numeric_limits<double>::infinity();
  for (int round = 0; round < 20; ++round) {
    plenum::barrier(comm.host());
    const auto began = std::chrono::steady_clock::now();
    check(cudaGraphLaunch(program, stream));
    comm.synchronize(stream);
    const std::chrono::duration<double, std::micro> taken =
        std::chrono::steady_clock::now() - began;
    best = std::min(best, plenum::all_reduce_value(comm, taken.count(), plenum::maximum));
  }
  check(cudaGraphExecDestroy(program));
  check(cudaGraphDestroy(graph));
  return best / repeats;
}
