#pragma once

// Defines the functions of nccl.h. One `.cu` file of a program includes it, in place of
// <plenum/instantiate.cuh>, or after it if `any_communicator` is to have more than NCCL needs.

#if !defined(PLENUM_INSTANTIATE_IF)
#define PLENUM_INSTANTIATE_IF(type, op, is_scan) ::plenum::detail::nccl::needs(type, op, is_scan)
#endif

#include <plenum/detail/device/stream_order.cuh>
#include <plenum/interop/any_call.hpp>

namespace plenum::detail::nccl {

/// Whether the NCCL interface can ask for a reduction.
constexpr bool needs(data_type type, reduce_op op, bool is_scan) {
  using enum data_type;
  const bool is_integer = type == int8 || type == uint8 || (type >= int32 && type <= uint64);
  const bool is_real = type >= fp8_e4m3 && type <= float64;
  return !is_scan &&
         (op == reduce_op::mean ? is_real : op < reduce_op::mean && (is_integer || is_real));
}

}  // namespace plenum::detail::nccl

// These headers expand the macro, so they must follow `needs`.
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/instantiate.cuh>
#include <plenum/interop/nccl/functions.hpp>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>

// NOLINTBEGIN(misc-definitions-in-headers)
namespace plenum::detail::nccl {

int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "name the current GPU");
  return device;
}

void* allocate(std::size_t bytes) {
  const relaxed_capture_scope relaxed;
  void* memory = nullptr;
  // A window exposes whole pages, so these must hold nothing else.
  check(cudaMalloc(&memory, std::max(bytes, round_up(bytes, 2 * mebibyte))),
        concat("allocate ", bytes, " bytes"));
  return memory;
}

void release(void* memory) {
  const relaxed_capture_scope relaxed;
  check(cudaFree(memory), "free memory");
}

void record_event(cudaEvent_t event, cudaStream_t stream) { record(event, stream); }

}  // namespace plenum::detail::nccl
// NOLINTEND(misc-definitions-in-headers)
