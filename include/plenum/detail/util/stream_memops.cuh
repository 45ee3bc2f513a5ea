#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/cuda.cuh>

#include <cuda.h>
#include <cuda_runtime.h>

#include <atomic>
#include <cstddef>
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
    auto& step = next().writeValue;
    step.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    step.address = reinterpret_cast<CUdeviceptr>(&word);
    step.value = value;
    return *this;
  }

  /// Copies `value`, a whole number of 64-bit words. Every write has a fence of about a
  /// microsecond, so if the caller knows the `old` value, only the words that differ are written.
  template <class T>
  stream_memops& copy(void* to, const T& value, const T* old = nullptr) {
    static_assert(sizeof(T) % sizeof(std::uint64_t) == 0);
    const auto word = [](const T* whole, std::size_t at) {
      return load_as<std::uint64_t>(reinterpret_cast<const std::byte*>(whole) + at);
    };
    for (std::size_t at = 0; at < sizeof(T); at += sizeof(std::uint64_t)) {
      if (old != nullptr && word(old, at) == word(&value, at)) continue;
      auto& step = next().writeValue;
      step.operation = CU_STREAM_MEM_OP_WRITE_VALUE_64;
      step.address = reinterpret_cast<CUdeviceptr>(to) + at;
      step.value64 = word(&value, at);
    }
    return *this;
  }

  /// Blocks the stream until `word` is not 0. The word must stay below 2^31.
  stream_memops& await(std::atomic<std::uint32_t>& word) {
    return wait(word, 1, CU_STREAM_WAIT_VALUE_GEQ);
  }

  stream_memops& await_zero(std::atomic<std::uint32_t>& word) {
    return wait(word, 0, CU_STREAM_WAIT_VALUE_EQ);
  }

  void enqueue() {
    if (count_ == 0) return;
    static const auto batch =
        driver_function<CUresult (*)(CUstream, unsigned, CUstreamBatchMemOpParams*, unsigned)>(
            "cuStreamBatchMemOp");
    const lease_lock turn = lock_driver();
    if (const CUresult result = batch(stream_, count_, steps_, 0); result != CUDA_SUCCESS) {
      throw error(errc::cuda, concat("CUDA failed to enqueue a stream memory operation (error ",
                                     static_cast<int>(result), ")"));
    }
    count_ = 0;
  }

 private:
  static constexpr unsigned most_steps = 64;

  stream_memops& wait(std::atomic<std::uint32_t>& word, std::uint32_t value, unsigned flags) {
    CUstreamBatchMemOpParams& step = next();
    step.waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
    step.waitValue.address = reinterpret_cast<CUdeviceptr>(&word);
    step.waitValue.value = value;
    step.waitValue.flags = flags;
    return *this;
  }

  CUstreamBatchMemOpParams& next() {
    if (count_ == most_steps) enqueue();
    return steps_[count_++] = {};
  }

  cudaStream_t stream_;
  unsigned count_ = 0;
  CUstreamBatchMemOpParams steps_[most_steps];
};

}  // namespace plenum::detail
