#pragma once

// Compiles the kernels of `any_communicator`. One `.cu` file of a program includes it.

#include <plenum/interop/any_communicator.hpp>
#include <plenum/interop/detail/any_issue.hpp>
#include <plenum/plenum.cuh>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

namespace plenum::detail {
template void access::join(device_communicator&, rendezvous&, const options&);
template stats run_instantiated(device_communicator&, const any_call&);
}  // namespace plenum::detail
