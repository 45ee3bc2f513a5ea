#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/device/kernels/vector_io.cuh>
#include <plenum/detail/trace/activity.hpp>

#include <cstdint>

namespace plenum::detail {

/// The GPU's clock, in nanoseconds.
__device__ inline std::uint64_t device_now() {
  std::uint64_t now = 0;  // NOLINT(misc-const-correctness): the assembly writes it.
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

/// The trace of a rank's kernels, in its own device memory. An array of entries follows it.
struct kernel_log {
  static constexpr unsigned most_blocks = 256;

  struct entry {
    std::uint64_t begin;
    std::uint64_t end;
    std::uint64_t amount;
    int awaited;  ///< As `peer_table::wait_name`.
    std::uint16_t warp;
    activity what;
  };

  unsigned long long count;  // NOLINT(google-runtime-int): the type of atomicAdd
  std::uint64_t capacity;
};

/// Records its own lifetime in a log. Without `PLENUM_TRACE_KERNELS` it compiles to nothing.
class logged {
 public:
  __device__ logged(kernel_log* log, activity what, std::uint64_t amount = 0)
      : log_(log), what_(what), amount_(amount), begin_(PLENUM_TRACE_KERNELS ? device_now() : 0) {}
  logged(const logged&) = delete;
  logged& operator=(const logged&) = delete;

  /// A wait is recorded by each warp that had to wait, and anything else by the block's first warp.
  __device__ ~logged() {
    if constexpr (PLENUM_TRACE_KERNELS) {
      const unsigned block = blockIdx.y * gridDim.x + blockIdx.x;
      const bool records = what_ == activity::wait ? awaited >= 0 : threadIdx.x == 0;
      if (log_ == nullptr || !records || block >= kernel_log::most_blocks) return;
      if (static_cast<int>(warp_lane()) + 1 != __ffs(static_cast<int>(__activemask()))) return;
      const auto index = atomicAdd(&log_->count, 1);
      if (index >= log_->capacity) return;
      reinterpret_cast<kernel_log::entry*>(log_ + 1)[index] = {
          begin_,
          device_now(),
          amount_,
          awaited,
          static_cast<std::uint16_t>(block * warp_threads + threadIdx.x / warp_threads),
          what_};
    }
  }

  int awaited = -1;

 private:
  kernel_log* log_;
  activity what_;
  std::uint64_t amount_;
  std::uint64_t begin_;
};

}  // namespace plenum::detail
