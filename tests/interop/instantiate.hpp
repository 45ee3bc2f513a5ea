#pragma once

#include "interop/numbers.hpp"

#if __has_include(<cuda_fp8.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#endif

// CUDA's small floats are reduced only if their headers come first.
#if defined(__CUDACC__)
#include <plenum/instantiate.cuh>
#else
#include <plenum/instantiate.hpp>
#endif

namespace numbers {

inline bool is_compiled(const format& kind, reduce_op op, bool is_scan = false) {
  const bool is_small = kind.category == category::real && kind.size < sizeof(float);
  return PLENUM_INSTANTIATE_IF(kind.type, op, is_scan) &&
         (!is_small || plenum::detail::complete<__half>);
}

}  // namespace numbers
