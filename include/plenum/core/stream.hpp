#pragma once

#include <concepts>
#include <cstdint>

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's name, declared so that g++ needs no CUDA.
struct CUstream_st;

namespace plenum::detail {

/// `cudaStream_t`.
using stream_handle = CUstream_st*;

template <class T>
concept stream_like = std::convertible_to<const T&, stream_handle> || requires(const T& stream) {
  { stream.get() } -> std::same_as<stream_handle>;
};

/// The stream's handle, with 0 replaced by what it means to the caller: `cudaStreamPerThread`
/// or `cudaStreamLegacy`.
template <bool PerThread, stream_like Stream>
stream_handle resolve_stream(const Stream& stream) {
  stream_handle handle = nullptr;
  if constexpr (std::convertible_to<const Stream&, stream_handle>) {
    handle = stream;
  } else {
    handle = stream.get();
  }
  if (handle != nullptr) return handle;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the two handles are documented constants.
  return reinterpret_cast<stream_handle>(std::uintptr_t{PerThread ? 2 : 1});
}

}  // namespace plenum::detail
