#pragma once

#include <plenum/interop/nccl/handle_table.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/network.hpp>

#if defined(__CUDACC__)
#include <plenum/memory/virtual_memory.cuh>
#include <plenum/plenum.cuh>
#else
#include <plenum/plenum.hpp>
#endif

#include <cstddef>
#include <optional>

// Everything that the NCCL interface needs from CUDA. Without nvcc it uses host communicators, so
// that tests can run it without a GPU and under the sanitizers.

namespace plenum::detail::nccl {

#if defined(__CUDACC__)
using buffer_space = device_space;
#else
using buffer_space = host_space;
#endif

using communicator =
    plenum::communicator<buffer_space, transport::p2p, transport::ipc, chosen_ucx, transport::tcp>;

int current_device();
void* allocate(std::size_t bytes);
void release(void* memory);
void record_event(cudaEvent_t event, cudaStream_t stream);

#if defined(__CUDACC__)
/// The VMM memory of `ncclMemAlloc`. The table is never destroyed, since CUDA may be gone at exit.
inline handle_table<const void*, region>& virtual_allocations() {
  static auto& table = *new handle_table<const void*, region>;
  return table;
}

/// VMM memory where the GPU has it, which is safe to free while a peer still maps it.
inline void* allocate_shareable(std::size_t bytes) {
  const int device = current_device();
  check(cudaSetDevice(device), "select a GPU");  // the driver needs a context on this thread
  const region made = allocate_virtual(device, bytes);
  if (!made.memory) return allocate(bytes);
  virtual_allocations().add(made.memory.get(), made);
  return made.memory.get();
}

inline void release_shareable(void* memory) {
  const std::optional<region> found = virtual_allocations().take(memory);
  if (!found) return release(memory);
  // Unmapping does not wait for kernels that use the memory, but `cudaFree` waits for all. Unlike
  // `cudaDeviceSynchronize`, it is allowed while a graph is being captured.
  const device_scope scope(found->device);
  const relaxed_capture_scope relaxed;
  void* other = nullptr;
  const cudaError_t made = cudaMalloc(&other, 1);
  ignore(made);
  ignore(made == cudaSuccess ? cudaFree(other) : cudaDeviceSynchronize());
}
#else
inline void* allocate_shareable(std::size_t bytes) { return allocate(bytes); }
inline void release_shareable(void* memory) { release(memory); }
#endif

}  // namespace plenum::detail::nccl
