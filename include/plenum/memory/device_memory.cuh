#pragma once

#include <plenum/core/cuda.cuh>
#include <plenum/memory/region.hpp>

#include <cuda.h>
#include <cuda_runtime.h>

#include <cstddef>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

namespace plenum::detail {

/// Runs `work(stream)` to its end, apart from whatever the user has enqueued.
template <class Work>
void run_aside(const Work& work) {
  const relaxed_capture_scope relaxed;
  const unique_stream stream = make_stream();
  work(stream.get());
  check(cudaStreamSynchronize(stream.get()), "set up device memory");
}

/// Zeroed memory on a GPU.
inline region allocate_device(int device, std::size_t size) {
  if (size == 0) return {};
  const device_scope scope(device);
  const relaxed_capture_scope relaxed;
  void* start = nullptr;
  check(cudaMalloc(&start, size), concat("allocate ", size, " bytes on GPU ", device));
  const auto release = [](void* memory, std::size_t /*size*/) {
    const relaxed_capture_scope relaxed_again;
    ignore(cudaFree(memory));
  };
  region whole = adopt(start, size, release, device);
  run_aside(
      [&](cudaStream_t stream) { check(cudaMemsetAsync(start, 0, size, stream), "clear memory"); });
  return whole;
}

/// Zeroed host memory that every GPU reaches, at the host's own addresses.
inline region allocate_pinned(std::size_t size) {
  if (size == 0) return {};
  const relaxed_capture_scope relaxed;
  void* start = nullptr;
  check(cudaHostAlloc(&start, size, cudaHostAllocPortable | cudaHostAllocMapped),
        concat("pin ", size, " bytes of host memory"));
  std::memset(start, 0, size);
  const auto release = [](void* memory, std::size_t /*size*/) {
    const relaxed_capture_scope relaxed_again;
    ignore(cudaFreeHost(memory));
  };
  return adopt(start, size, release);
}

/// Refuses memory that kernels on `device` cannot use.
inline void require_usable_on(int device, const void* pointer, std::string_view role) {
  cudaPointerAttributes where{};
  check(cudaPointerGetAttributes(&where, pointer), "look up a pointer");
  if (where.type == cudaMemoryTypeUnregistered) {
    refuse("the ", role, " of a device call is not device memory; copy it to GPU ", device,
           ", or make the call on comm.host()");
  }
  if (where.type == cudaMemoryTypeDevice && where.device != device) {
    refuse("the ", role, " is on GPU ", where.device, ", but this rank runs on GPU ", device,
           "; call cudaSetDevice(comm.device()) before allocating it");
  }
}

/// Whether the memory is `cudaMalloc`'s. Peer access covers no other kind: pools and mapped
/// address ranges keep access lists of their own, and managed pages would migrate.
inline bool is_plain_device_memory(const void* pointer) {
  static const auto get_attribute =
      driver_function<decltype(&cuPointerGetAttribute)>("cuPointerGetAttribute");
  unsigned plain = 0;
  return get_attribute(&plain, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                       reinterpret_cast<CUdeviceptr>(pointer)) == CUDA_SUCCESS &&
         plain != 0;
}

}  // namespace plenum::detail
