#pragma once

#include <plenum/communicator/defaults.hpp>
#include <plenum/interop/any_communicator.hpp>

#include <cstddef>

// All that the NCCL interface needs of CUDA. Its tests put the host in its place, so that they run
// the rest without a GPU and under the sanitizers.

namespace plenum::detail::nccl {

#if defined(PLENUM_NCCL_ON_HOST)
using communicator = host_communicator;
#else
using communicator = device_communicator;
#endif

int current_device();
void* allocate(std::size_t bytes);
void release(void* memory);

}  // namespace plenum::detail::nccl
