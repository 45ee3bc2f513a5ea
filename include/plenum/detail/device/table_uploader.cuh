#pragma once

#include <plenum/detail/comm/growing_region.hpp>
#include <plenum/detail/device/kernel.cuh>
#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <list>
#include <span>

namespace plenum::detail {

template <class Word>
__global__ void copy_table_kernel(Word* to, const Word* from, std::size_t words) {
  const std::size_t index = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < words) to[index] = from[index];
}

/// Writes a table of any length to GPU memory with one launch, through pinned memory. Passing it
/// in kernels' parameters takes a launch for every 2 KiB, and once the driver's queue is full of
/// those, a launch blocks. A graph must still do that, since the pinned memory is used again.
class table_uploader {
 public:
  /// Its GPU must be current, here and in `upload`.
  table_uploader() { kernel_loader::load_one(copier_.address()); }

  /// `entries` are whole words. `stream` must not be in a capture.
  void upload(std::byte* to, std::span<const std::byte> entries, cudaStream_t stream) {
    constexpr unsigned threads = 256;
    const relaxed_capture_scope relaxed;
    buffer& next = take_idle();
    std::byte* const pinned = next.memory.reserve(entries.size(), [](std::size_t bytes) {
      return allocate_pinned(bytes, sharing_scope::process);
    });
    std::memcpy(pinned, entries.data(), entries.size());
    const std::size_t words = entries.size() / sizeof(word);
    copier_.launch({static_cast<unsigned>(ceil_div(words, threads)), threads, stream},
                   reinterpret_cast<word*>(to), reinterpret_cast<const word*>(pinned), words);
    record(next.was_read.get(), stream);
  }

 private:
  using word = std::uint64_t;

  struct buffer {
    growing_region memory;
    unique_event was_read = make_event();
  };

  /// A rank's calls run in order, so only the oldest buffer is worth asking about.
  buffer& take_idle() {
    const cudaError_t oldest =
        buffers_.empty() ? cudaErrorNotReady : cudaEventQuery(buffers_.front().was_read.get());
    ignore(oldest);
    if (oldest != cudaSuccess) return buffers_.emplace_back();
    buffers_.splice(buffers_.end(), buffers_, buffers_.begin());
    return buffers_.back();
  }

  kernel<word*, const word*, std::size_t> copier_ = &copy_table_kernel<word>;
  std::list<buffer> buffers_;  ///< The oldest first.
};

}  // namespace plenum::detail
