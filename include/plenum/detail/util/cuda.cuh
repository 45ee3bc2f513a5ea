#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/lease_lock.hpp>

#include <cuda_runtime.h>

#include <iterator>
#include <memory>
#include <string_view>

namespace plenum::detail {

[[noreturn, gnu::cold]] inline void throw_cuda(cudaError_t result, std::string_view doing) {
  cudaGetLastError();
  throw error(errc::cuda, concat("CUDA failed to ", doing, ": ", cudaGetErrorString(result), " (",
                                 cudaGetErrorName(result), ")"));
}

/// Throws if `result` is a failure, after clearing it from `cudaGetLastError`.
inline void check(cudaError_t result, std::string_view doing) {
  if (result != cudaSuccess) throw_cuda(result, doing);
}

/// Discards a failure during clean-up, so that the user's `cudaGetLastError` does not see it.
inline void ignore(cudaError_t result) noexcept {
  if (result != cudaSuccess) cudaGetLastError();
}

inline int attribute_of(int device, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "describe a GPU");
  return value;
}

/// For an attribute that a driver as old as R535 may not know.
inline int attribute_or(int otherwise, int device, cudaDeviceAttr which) noexcept {
  int value = 0;
  const cudaError_t result = cudaDeviceGetAttribute(&value, which, device);
  ignore(result);
  return result == cudaSuccess ? value : otherwise;
}

/// The NUMA node that is nearest to the current GPU, or -1.
inline int numa_node_of_gpu() noexcept {
  int device = 0;
  ignore(cudaGetDevice(&device));
  return attribute_or(-1, device, cudaDevAttrHostNumaId);
}

/// Makes a GPU current for a scope.
class device_scope {
 public:
  explicit device_scope(int device) : device_(device) {
    check(cudaGetDevice(&previous_), "name the current GPU");
    if (previous_ != device_) check(cudaSetDevice(device_), "select a GPU");
  }
  device_scope(const device_scope&) = delete;
  device_scope& operator=(const device_scope&) = delete;
  ~device_scope() {
    if (previous_ != device_) ignore(cudaSetDevice(previous_));
  }

 private:
  int device_;
  int previous_ = 0;
};

/// Lets one thread at a time make a short driver call for the current GPU. The driver gives an idle
/// stream a hardware queue that is free, and may give two threads that enqueue at once the same
/// one. Work that waits for a peer would then hold back that very peer's. Spinning here is also
/// quicker than sleeping on the driver's own lock.
inline lease_lock lock_driver() {
  struct alignas(128) of_gpu {
    lease_lock::state state;
  };
  static of_gpu locks[16];
  int device = 0;
  check(cudaGetDevice(&device), "name the current GPU");
  return lease_lock(locks[static_cast<unsigned>(device) % std::size(locks)].state);
}

/// Lets this thread allocate, free and query while it or another captures a graph.
class relaxed_capture_scope {
 public:
  relaxed_capture_scope() noexcept { ignore(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  relaxed_capture_scope(const relaxed_capture_scope&) = delete;
  relaxed_capture_scope& operator=(const relaxed_capture_scope&) = delete;
  ~relaxed_capture_scope() { ignore(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

struct cuda_deleter {
  void operator()(cudaEvent_t event) const noexcept { ignore(cudaEventDestroy(event)); }
  void operator()(cudaStream_t stream) const noexcept { ignore(cudaStreamDestroy(stream)); }
};

using unique_event = std::unique_ptr<CUevent_st, cuda_deleter>;
using unique_stream = std::unique_ptr<CUstream_st, cuda_deleter>;

inline unique_event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return unique_event(event);
}

inline unique_stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return unique_stream(stream);
}

/// A driver function, looked up at run time so that programs start without a driver. `Function`
/// is its type as of CUDA 12.0.
template <class Function>
Function driver_function(const char* name) {
  constexpr unsigned version = 12000;
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableLegacyStream, nullptr),
        "look up a driver function");
  if (function == nullptr) {
    throw error(errc::cuda, concat("the CUDA driver lacks ", name, "; install a newer one"));
  }
  return reinterpret_cast<Function>(function);
}

}  // namespace plenum::detail
