#pragma once

#include "ranks.hpp"

#include <plenum/plenum.cuh>

#include <cuda_runtime.h>

#include <cstddef>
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
