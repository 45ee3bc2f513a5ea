#pragma once

#include <plenum/interop/nccl/include/nccl.h>

#if defined(__CUDACC__)
#include <plenum/plenum.cuh>
#else
#include <plenum/plenum.hpp>
#endif

#include <cstddef>

// Everything that the NCCL interface needs from CUDA. Without nvcc it uses host communicators, so
// that tests can run it without a GPU and under the sanitizers.

namespace plenum::detail::nccl {

#if defined(__CUDACC__)
using communicator = device_communicator;
#else
using communicator = host_communicator;
#endif

int current_device();
void* allocate(std::size_t bytes);
void release(void* memory);
void record_event(cudaEvent_t event, cudaStream_t stream);

}  // namespace plenum::detail::nccl
