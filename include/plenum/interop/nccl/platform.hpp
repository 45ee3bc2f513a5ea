#pragma once

#include <plenum/interop/nccl/handle_table.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/network.hpp>
#include <plenum/interop/nccl/one_sided_job.hpp>

#if defined(__CUDACC__)
#include <plenum/channel/detail/space_traits.cuh>
#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/memory/virtual_memory.cuh>
#include <plenum/plenum.cuh>
#else
#include <plenum/plenum.hpp>
#endif

#include <cstddef>
#include <cstdint>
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

/// What lets the island's other processes find registered memory, or 0.
inline std::uint64_t handle_of(const rank_state& rank, const registration& own) {
  return rank.gpu().registrations().handle_of(access::hold_of(own));
}

inline void await_last_call(rank_state& rank) {
  rank.gpu().on_device([&] { await_ignoring_errors(rank.gpu().order().end_event().get()); });
}

inline std::byte* mapping_of(const rank_state& rank, int peer, std::uint64_t handle) {
  if (!rank.peers().in_my_island(peer)) return nullptr;
  return rank.gpu().registrations().address_of(rank.peers().places().island_rank_of(peer), handle,
                                               rank.island_rank());
}

template <class Job>
__global__ __launch_bounds__(most_stripe_threads) void one_sided_kernel(const
                                                                        __grid_constant__ Job job) {
  job.run();
}

inline const auto& one_sided_runner() {
  static const kernel runner(&one_sided_kernel<one_sided_job<device_space>>);
  return runner;
}

/// A wait meets no peer on the host, so no thread of the process may load a kernel after it.
inline void load_kernels(const rank_state& rank) {
  kernel_loader::load_one(one_sided_runner().address());
  kernel_loader(!rank.peers().one_island()).load_all();
}

/// Makes the `direct` copy and then runs `job`, in order with the rank's other calls.
inline void run_one_sided(rank_state& rank, const single_copy& direct,
                          const one_sided_job<device_space>& job, cudaStream_t stream) {
  stream_order& order = rank.gpu().order();
  call made;
  made.stream = resolve_stream<false>(stream);
  rank.gpu().on_device([&] {
    order.identify(made, rank.device(), false);
    order.open(made);
    order.follow_previous(made.stream);
    {
      const lease_lock turn = lock_driver();
      copy_between_gpus(direct.to, direct.from, direct.bytes, made.stream, true);
    }
    one_sided_runner().launch({1, most_stripe_threads, made.stream}, job);
    order.close();
  });
}
#else
inline std::uint64_t handle_of(const rank_state& /*rank*/, const registration& /*own*/) {
  return 0;
}
inline void await_last_call(rank_state& /*rank*/) {}
inline std::byte* mapping_of(const rank_state& /*rank*/, int /*peer*/, std::uint64_t /*handle*/) {
  return nullptr;
}
inline void load_kernels(const rank_state& /*rank*/) {}

inline void run_one_sided(rank_state& /*rank*/, const single_copy& direct,
                          const one_sided_job<host_space>& job, cudaStream_t /*stream*/) {
  if (direct.bytes != 0) host_copy(direct.to, direct.from, direct.bytes);
  job.run();
}

inline void* allocate_shareable(std::size_t bytes) { return allocate(bytes); }
inline void release_shareable(void* memory) { release(memory); }
#endif

}  // namespace plenum::detail::nccl
