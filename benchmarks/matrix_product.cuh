#pragma once

#include "device_sweep.cuh"

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <mma.h>

#include <cstddef>

namespace bench {

/// A block of 4 x 2 warps takes 256 x 128 results, and a warp 4 x 4 tiles of 16 x 16.
template <std::size_t Side>
__global__ __launch_bounds__(256) void multiply(const __half* a, const __half* b, float* product) {
  namespace wmma = nvcuda::wmma;
  constexpr std::size_t tile = 16;
  const std::size_t warp = threadIdx.x / 32;
  const std::size_t row = (std::size_t{blockIdx.y} * 4 + warp / 2) * 4 * tile;
  const std::size_t column = (std::size_t{blockIdx.x} * 2 + warp % 2) * 4 * tile;
  wmma::fragment<wmma::accumulator, tile, tile, tile, float> sums[16];
  for (auto& next : sums) fill_fragment(next, 0);
  for (std::size_t k = 0; k < Side; k += tile) {
    wmma::fragment<wmma::matrix_a, tile, tile, tile, __half, wmma::row_major> left[4];
    wmma::fragment<wmma::matrix_b, tile, tile, tile, __half, wmma::col_major> right[4];
    for (std::size_t i = 0; i < 4; ++i) {
      load_matrix_sync(left[i], a + (row + i * tile) * Side + k, Side);
      load_matrix_sync(right[i], b + (column + i * tile) * Side + k, Side);
    }
    for (std::size_t i = 0; i < 16; ++i) mma_sync(sums[i], left[i / 4], right[i % 4], sums[i]);
  }
  for (std::size_t i = 0; i < 16; ++i) {
    store_matrix_sync(product + (row + i / 4 * tile) * Side + column + i % 4 * tile, sums[i], Side,
                      wmma::mem_row_major);
  }
}

/// Work for the tensor cores, whose blocks each fill a multiprocessor's registers.
class matrix_product {
 public:
  matrix_product() { check(cudaMemset(factor_, 0, side * side * sizeof(__half))); }

  void launch(cudaStream_t stream) const {
    multiply<side><<<dim3(side / 128, side / 256), 256, 0, stream>>>(factor_, factor_, product_);
  }

 private:
  static constexpr std::size_t side = 4096;

  __half* factor_ = static_cast<__half*>(plain_memory(0, side * side * sizeof(__half)));
  float* product_ = static_cast<float*>(plain_memory(0, side * side * sizeof(float)));
};

}  // namespace bench
