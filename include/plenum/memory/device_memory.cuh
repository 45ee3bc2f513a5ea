#pragma once

#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/numa.hpp>
#include <plenum/detail/util/readable.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/region.hpp>

#include <cuda.h>
#include <cuda_runtime.h>

#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>

namespace plenum::detail {

/// Runs `work(stream)` on a temporary stream, independent of the user's work, and waits for it.
template <class Work>
void run_on_temporary_stream(const Work& work) {
  const relaxed_capture_scope relaxed;
  const unique_stream stream = make_stream();
  work(stream.get());
  check(cudaStreamSynchronize(stream.get()), "set up device memory");
}

/// Memory on a GPU, for use inside a call. Clearing it would wait for a stream, which may share its
/// hardware queue with a kernel that waits for a peer.
inline region allocate_uncleared(int device, std::size_t size,
                                 sharing_scope users = sharing_scope::process) {
  if (size == 0) return {};
  // CUDA IPC exposes whole 2 MiB pages, so pad the allocation to keep other data out of them.
  const std::size_t padded = users == sharing_scope::host ? round_up(size, 2 * mebibyte) : size;
  const device_scope scope(device);
  const relaxed_capture_scope relaxed;
  void* start = nullptr;
  check(cudaMalloc(&start, padded), concat("allocate ", size, " bytes on GPU ", device));
  const auto release = [](void* memory, std::size_t /*size*/) {
    const relaxed_capture_scope relaxed_again;
    ignore(cudaFree(memory));
  };
  return adopt(start, size, release, device);
}

/// Zeroed memory on a GPU.
inline region allocate_device(int device, std::size_t size,
                              sharing_scope users = sharing_scope::process) {
  if (size == 0) return {};
  const device_scope scope(device);
  region whole = allocate_uncleared(device, size, users);
  run_on_temporary_stream([&](cudaStream_t stream) {
    check(cudaMemsetAsync(whole.memory.get(), 0, size, stream), "clear memory");
  });
  return whole;
}

inline region copy_to_device(int device, std::span<const std::byte> image) {
  region copy = allocate_device(device, image.size());
  const device_scope scope(device);
  run_on_temporary_stream([&](cudaStream_t stream) {
    check(cudaMemcpyAsync(copy.memory.get(), image.data(), copy.size, cudaMemcpyDefault, stream),
          "copy a table");
  });
  return copy;
}

/// Pins `pages` and maps them on every GPU, at the same addresses as on the host.
inline region pin(region pages) {
  if (pages.size == 0) return pages;
  const relaxed_capture_scope relaxed;
  std::byte* const start = pages.memory.get();
  check(cudaHostRegister(start, pages.size, cudaHostRegisterPortable | cudaHostRegisterMapped),
        concat("pin ", pages.size, " bytes of shared memory"));
  pages.pinned = true;
  pages.memory = {start, [mapped = pages.memory](std::byte* memory) mutable {
                    const relaxed_capture_scope relaxed_again;
                    ignore(cudaHostUnregister(memory));
                    mapped.reset();
                  }};
  void* seen = nullptr;
  check(cudaHostGetDevicePointer(&seen, start, 0), "look up pinned memory");
  if (seen != start) {
    throw error(errc::cuda,
                "this GPU cannot use shared host memory at the host's addresses; keep all ranks in "
                "one process");
  }
  return pages;
}

/// Zeroed pinned memory near the current GPU, mapped on every GPU at the same addresses as on the
/// host.
inline region allocate_pinned(std::size_t size, sharing_scope users) {
  if (size == 0) return {};
  const numa_scope near(numa_node_of_gpu());
  if (users == sharing_scope::host) return pin(allocate_host(size, users));
  const relaxed_capture_scope relaxed;
  void* start = nullptr;
  check(cudaHostAlloc(&start, size, cudaHostAllocPortable | cudaHostAllocMapped),
        concat("pin ", size, " bytes of host memory"));
  std::memset(start, 0, size);
  const auto release = [](void* memory, std::size_t /*size*/) {
    const relaxed_capture_scope relaxed_again;
    ignore(cudaFreeHost(memory));
  };
  region whole = adopt(start, size, release);
  whole.pinned = true;
  return whole;
}

/// Throws `invalid_argument` for memory that kernels on `device` cannot use. With `is_copied`, it
/// also refuses pageable memory that they could use, since a copy of that blocks its caller.
inline void require_usable_on(int device, const void* pointer, std::string_view role,
                              bool is_copied = false) {
  cudaPointerAttributes where{};
  check(cudaPointerGetAttributes(&where, pointer), "look up a pointer");
  // A pointer that has been freed is unregistered too.
  if (where.type == cudaMemoryTypeUnregistered &&
      (is_copied || attribute_of(device, cudaDevAttrPageableMemoryAccess) == 0 ||
       !is_readable(pointer))) {
    throw_invalid_argument("the ", role, " of a device call is not device memory; copy it to GPU ",
                           device, ", or make the call on comm.host()");
  }
  if (where.type == cudaMemoryTypeDevice && where.device != device) {
    throw_invalid_argument("the ", role, " is on GPU ", where.device,
                           ", but this rank runs on GPU ", device,
                           "; call cudaSetDevice(comm.device()) before allocating it");
  }
}

/// Enqueues a copy. Unless both buffers are `mapped` on both GPUs, it names the two GPUs to the
/// driver, so that the driver can copy through the host.
inline void copy_between_gpus(void* to, const void* from, std::size_t bytes, cudaStream_t stream,
                              bool mapped) {
  if (bytes == 0) return;
  cudaPointerAttributes target{};
  cudaPointerAttributes source{};
  if (!mapped) {
    check(cudaPointerGetAttributes(&target, to), "look up a pointer");
    check(cudaPointerGetAttributes(&source, from), "look up a pointer");
  }
  const bool crosses = target.type == cudaMemoryTypeDevice && source.type == cudaMemoryTypeDevice &&
                       target.device != source.device;
  check(crosses ? cudaMemcpyPeerAsync(to, target.device, from, source.device, bytes, stream)
                : cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream),
        "copy a message");
}

/// Whether the memory comes from `cudaMalloc`. Peer access covers no other kind: pools and mapped
/// address ranges have their own access lists, and managed pages would migrate.
inline bool is_plain_device_memory(const void* pointer) {
  static const auto get_attribute =
      driver_function<decltype(&cuPointerGetAttribute)>("cuPointerGetAttribute");
  unsigned plain = 0;
  return get_attribute(&plain, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                       reinterpret_cast<CUdeviceptr>(pointer)) == CUDA_SUCCESS &&
         plain != 0;
}

}  // namespace plenum::detail
