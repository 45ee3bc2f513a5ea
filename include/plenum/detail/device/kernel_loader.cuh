#pragma once

#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/device/workspace.cuh>
#include <plenum/detail/util/cuda.cuh>

#include <cuda_runtime.h>

#include <iterator>

namespace plenum::detail {

/// Loads a call's kernels before any rank launches one. CUDA loads lazily, and loading waits for
/// running kernels, so a rank that loaded at its launch would deadlock with a peer's waiting
/// kernel.
class kernel_loader {
 public:
  explicit kernel_loader(bool spans_islands) : spans_islands_(spans_islands) {}

  /// Loads the whole `kernel_list` onto the current GPU. A kernel that is not built for this GPU is
  /// an error only once it is called.
  void load_all() const {
    const relaxed_capture_scope relaxed;
    load_one(device_workspace::table_filler().address());
    kernel_list::for_each([this](const kernel_table& kernels) {
      for (const void* const next : kernels.addresses(spans_islands_)) {
        cudaFuncAttributes attributes{};
        if (next != nullptr) ignore(cudaFuncGetAttributes(&attributes, next));
      }
    });
  }

  /// Loads onto the current GPU. Returns whether the kernels support programmatic dependent launch.
  bool load(const kernel_table& kernels) {
    for (const entry& known : latest_) {
      if (known.kernels == &kernels) return known.may_start_early;
    }
    if (loads_ == 0) load_one(device_workspace::table_filler().address());
    bool may_start_early = true;
    for (const void* const next : kernels.addresses(spans_islands_)) {
      if (next != nullptr && load_one(next) < 90) may_start_early = false;
    }
    latest_[loads_++ % std::size(latest_)] = {&kernels, may_start_early};
    return may_start_early;
  }

  /// Loads one kernel onto the current GPU, and returns the architecture that it was compiled for.
  static int load_one(const void* address) {
    const relaxed_capture_scope relaxed;
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, address),
          "load a kernel; is the program built for this GPU?");
    return attributes.ptxVersion;
  }

 private:
  struct entry {
    const kernel_table* kernels;
    bool may_start_early;
  };

  bool spans_islands_;
  entry latest_[64] = {};
  unsigned loads_ = 0;
};

}  // namespace plenum::detail
