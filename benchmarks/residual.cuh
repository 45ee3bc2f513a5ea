#pragma once

// The work of the `after` cases in a kernel of its own, which is all that NCCL allows.

#include "task.hpp"

#include <cuda_runtime.h>

#include <cstddef>

namespace bench {

/// As many elements as one instruction loads, so that the comparison is with a fast kernel.
template <class T>
struct alignas(16) vector_of {
  static constexpr std::size_t length = 16 / sizeof(T);
  T elements[length];
};

template <class T>
__global__ void add_vectors(T* out, const T* residual, std::size_t count) {
  using vector = vector_of<T>;
  const std::size_t first = (std::size_t{blockIdx.x} * blockDim.x + threadIdx.x) * vector::length;
  if (first + vector::length > count) {
    for (std::size_t i = first; i < count; ++i) out[i] = out[i] + residual[i];
    return;
  }
  vector sum = *reinterpret_cast<const vector*>(out + first);
  const vector terms = *reinterpret_cast<const vector*>(residual + first);
  for (std::size_t i = 0; i < vector::length; ++i) {
    sum.elements[i] = sum.elements[i] + terms.elements[i];
  }
  *reinterpret_cast<vector*>(out + first) = sum;
}

/// Adds the residual to the output. Both must be aligned to 16 bytes.
template <class T>
void add_residual(buffers<T> memory, std::size_t count, cudaStream_t stream) {
  constexpr unsigned threads = 256;
  const auto blocks = static_cast<unsigned>(count / vector_of<T>::length / threads + 1);
  add_vectors<<<blocks, threads, 0, stream>>>(memory.out, memory.residual, count);
}

}  // namespace bench
