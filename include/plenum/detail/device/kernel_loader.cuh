#pragma once

#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/kernels/send_recv.cuh>
#include <plenum/detail/device/workspace.cuh>
#include <plenum/detail/util/cuda.cuh>

#include <cuda_runtime.h>

#include <initializer_list>
#include <iterator>

namespace plenum::detail {

/// Loading a kernel waits for those that are running, so it must not fall between the launches of
/// two ranks. This loads a call's kernels beforehand, and remembers the latest that it has loaded.
class kernel_loader {
 public:
  /// Loads onto the current GPU. Returns whether the code was built with `wait_for_prior_kernel`.
  bool load(const kernel_set& kernels, int ranks) {
    for (const entry& known : latest_) {
      if (known.kernels == &kernels) return known.awaits;
    }
    const relaxed_capture_scope relaxed;
    if (ranks > message_table::inline_entries / 2)
      architecture_of(device_workspace::table_filler());
    bool awaits = true;
    for (const void* kernel : {kernels.packets, kernels.direct, kernels.fused}) {
      if (kernel != nullptr && architecture_of(kernel) < 90) awaits = false;
    }
    latest_[loads_++ % std::size(latest_)] = {&kernels, awaits};
    return awaits;
  }

  /// Loads one kernel onto the current GPU, and returns it.
  static const void* loaded(const void* kernel) {
    const relaxed_capture_scope relaxed;
    architecture_of(kernel);
    return kernel;
  }

 private:
  struct entry {
    const kernel_set* kernels;
    bool awaits;
  };

  static int architecture_of(const void* kernel) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel),
          "load a kernel; is the program built for this GPU?");
    return attributes.ptxVersion;
  }

  entry latest_[64] = {};
  unsigned loads_ = 0;
};

}  // namespace plenum::detail
