#pragma once

#include <plenum/detail/util/cuda.cuh>

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <memory>

namespace plenum::detail {

struct kernel_context;

struct launch_config {
  dim3 blocks;
  unsigned threads = 0;
  cudaStream_t stream = nullptr;
  std::size_t shared_bytes = 0;
  /// Allows programmatic dependent launch, for a kernel that calls `wait_for_prior_kernel`.
  bool may_start_early = false;
};

/// Stands for a kernel parameter whose type only the user's file knows, such as a reduction.
struct erased_argument {
  const void* address;
};

/// A kernel that takes `Parameters`. Binding a `__global__` with other parameters does not compile,
/// and neither does launching it with other arguments.
///
/// Each `.cu` file gets its own copy of a kernel template, and loading one copy does not load
/// another. So a kernel that is loaded in one function and launched in another is kept in a static
/// variable.
template <class... Parameters>
class kernel {
 public:
  kernel() = default;

  template <class... Declared>
    requires((std::same_as<Parameters, Declared> || std::same_as<Parameters, erased_argument>) &&
             ...)
  kernel(void (*function)(Declared...))  // NOLINT(*-explicit-*)
      : address_(reinterpret_cast<const void*>(function)) {}

  /// What CUDA knows the kernel by, or null.
  const void* address() const noexcept { return address_; }

  void launch(const launch_config& config, const Parameters&... arguments) const {
    void* addresses[] = {const_cast<void*>(address_of_argument(arguments))...};
    cudaLaunchAttribute attributes[2] = {};
    unsigned count = 0;
    if (config.may_start_early) {
      attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attributes[count++].val.programmaticStreamSerializationAllowed = 1;
    }
    // A fence waits for all writes of its domain. In the default one, the program's fences would
    // wait for a kernel's slow writes to its peers, and that kernel's for the program's.
    if constexpr ((std::same_as<Parameters, kernel_context> || ...)) {
      attributes[count].id = cudaLaunchAttributeMemSyncDomain;
      attributes[count++].val.memSyncDomain = cudaLaunchMemSyncDomainRemote;
    }
    const cudaLaunchConfig_t shape{config.blocks, config.threads, config.shared_bytes,
                                   config.stream, attributes,     count};
    const lease_lock turn = lock_driver();
    check(cudaLaunchKernelExC(&shape, address_, addresses), "launch a kernel");
  }

 private:
  template <class T>
  static const void* address_of_argument(const T& argument) {
    if constexpr (std::same_as<T, erased_argument>) {
      return argument.address;
    } else {
      return static_cast<const void*>(std::addressof(argument));
    }
  }

  const void* address_ = nullptr;
};

template <class... Parameters>
kernel(void (*)(Parameters...)) -> kernel<Parameters...>;

}  // namespace plenum::detail
