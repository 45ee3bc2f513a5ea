#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/cuda.cuh>

#include <cuda.h>
#include <cuda_runtime.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// Writes and waits on pinned host memory that a stream does itself, with no kernel and so with no
/// turn on the GPU. A wait has no limit: whoever enqueues one sees to it that some host thread can
/// set the word.
class stream_memops {
 public:
  explicit stream_memops(cudaStream_t stream) noexcept : stream_(stream) {}

  /// Sets `word`, after all that came before on the stream has become visible.
  stream_memops& write(std::atomic<std::uint32_t>& word, std::uint32_t value) {
    CUstreamBatchMemOpParams& step = next();
    step.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    step.writeValue.address = reinterpret_cast<CUdeviceptr>(&word);
    step.writeValue.value = value;
    return *this;
  }

  /// Holds the stream until `word`, which stays below 2^31, is not 0.
  stream_memops& await(std::atomic<std::uint32_t>& word) {
    CUstreamBatchMemOpParams& step = next();
    step.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
    step.waitValue.address = reinterpret_cast<CUdeviceptr>(&word);
    step.waitValue.value = 1;
    step.waitValue.flags = CU_STREAM_WAIT_VALUE_GEQ;
    return *this;
  }

  void enqueue() {
    static const auto batch =
        driver_function<CUresult (*)(CUstream, unsigned, CUstreamBatchMemOpParams*, unsigned)>(
            "cuStreamBatchMemOp");
    if (const CUresult result = batch(stream_, count_, steps_, 0); result != CUDA_SUCCESS) {
      throw error(errc::cuda, concat("CUDA failed to enqueue a stream memory operation (error ",
                                     static_cast<int>(result), ")"));
    }
    count_ = 0;
  }

 private:
  static constexpr unsigned most_steps = 32;

  CUstreamBatchMemOpParams& next() {
    if (count_ == most_steps) enqueue();
    return steps_[count_++] = {};
  }

  cudaStream_t stream_;
  unsigned count_ = 0;
  CUstreamBatchMemOpParams steps_[most_steps];
};

}  // namespace plenum::detail
