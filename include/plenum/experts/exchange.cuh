#pragma once

// `expert_exchange` for device memory too.

#include <plenum/core/config.hpp>
#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/device/kernels/team.cuh>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/experts/exchange.hpp>
#include <plenum/memory/span.hpp>

#include <cuda_runtime.h>

#include <cstdint>
#include <memory>

namespace plenum::detail {

/// The members mean the same as the host's.
template <>
struct expert_space<device_space> {
  template <class T>
  using span = device_span<T>;

  struct reporter {
    kernel_context context;

    template <class... Values>
    __device__ void report(misuse fault, Values... values) const {
      block_team(context, 0U).report_misuse(fault, {static_cast<std::int64_t>(values)...});
    }
  };

  PLENUM_DECL static reporter reporter_of(const rank_handle& rank);

  PLENUM_DECL static std::shared_ptr<const expert_memory> allocate(const rank_handle& rank,
                                                                   const rank_handle& host_side,
                                                                   const expert_shape& shape,
                                                                   const signature& subject);

  class background {
   public:
    /// Returns a side stream that follows the work which is now on `stream`. A group enqueues its
    /// calls only when it closes, so there it returns `stream`, on which they keep their order.
    PLENUM_DECL cudaStream_t fork(int device, cudaStream_t stream);

    /// Makes `stream` wait for that.
    PLENUM_DECL void join(int device, cudaStream_t stream) const;

   private:
    unique_stream side_;
    unique_event event_;
    cudaStream_t used_ = nullptr;  ///< The result of the last `fork`.
  };
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/experts/detail/device_memory.ipp>
#endif
