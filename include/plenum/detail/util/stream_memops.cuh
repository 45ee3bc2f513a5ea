#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/cuda.cuh>

#include <cuda.h>
#include <cuda_runtime.h>

#include <atomic>
#include <cstdint>

namespace plenum::detail {

/// A batch of writes to and waits on pinned host memory (`cuStreamBatchMemOp`). The stream performs
/// them without a kernel, so they need no time slice of the GPU. A wait has no timeout: the caller
/// must make sure that some host thread can set the word.
class stream_memops {
 public:
  explicit stream_memops(cudaStream_t stream) noexcept : stream_(stream) {}

  /// Sets `word` once the stream's earlier work is visible.
  stream_memops& write(std::atomic<std::uint32_t>& word, std::uint32_t value) {
    CUstreamBatchMemOpParams& step = next();
    step.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    step.writeValue.address = reinterpret_cast<CUdeviceptr>(&word);
    step.writeValue.value = value;
    return *this;
  }

  /// Blocks the stream until `word` is not 0. The word must stay below 2^31.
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
