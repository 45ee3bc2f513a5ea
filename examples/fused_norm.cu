// A layer whose matrix is split by columns: each rank multiplies its part by its part of a vector,
// the products are summed over the ranks, and the sum is scaled to a root mean square of 1. That is
// three launches with all_reduce, and one with block_all_reduce. Both are checked, and timed.

#include "device_support.cuh"

#include <plenum/channel/channel.cuh>

#include <cub/block/block_reduce.cuh>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iostream>
#include <random>
#include <vector>

namespace {

// The blocks of all ranks wait for each other, so they must all fit on one GPU at once.
constexpr int blocks = 16;
constexpr int threads = 512;
constexpr int rows_per_warp = 4;
constexpr int rows = blocks * threads / 32 * rows_per_warp;
constexpr int columns = 256;

using block_sum = cub::BlockReduce<float, threads>;

struct layer {
  const float* matrix;
  const float* vector;
  float* result;
  unsigned* arrivals;
};

/// The row whose result this thread holds, or -1. Only the first few lanes of a warp hold one.
__device__ int my_row() {
  const auto thread = static_cast<int>(blockIdx.x * threads + threadIdx.x);
  return thread % 32 < rows_per_warp ? thread / 32 * rows_per_warp + thread % 32 : -1;
}

__device__ float my_product(const layer& mine) {
  const auto thread = static_cast<int>(blockIdx.x * threads + threadIdx.x);
  float kept = 0;
  for (int i = 0; i < rows_per_warp; ++i) {
    const int row = thread / 32 * rows_per_warp + i;
    float sum = 0;
    for (int k = thread % 32; k < columns; k += 32) {
      sum += mine.matrix[row * columns + k] * mine.vector[k];
    }
    for (int step = 16; step != 0; step /= 2) sum += __shfl_xor_sync(~0U, sum, step);
    if (thread % 32 == i) kept = sum;
  }
  return kept;
}

__device__ void normalise_by_block(float* values) {
  __shared__ block_sum::TempStorage storage;
  __shared__ float scale;
  float squares = 0;
  for (unsigned i = threadIdx.x; i < rows; i += threads) squares += values[i] * values[i];
  squares = block_sum(storage).Sum(squares);
  if (threadIdx.x == 0) scale = rsqrtf(squares / rows);
  __syncthreads();
  for (unsigned i = threadIdx.x; i < rows; i += threads) values[i] *= scale;
}

__global__ __launch_bounds__(threads) void multiply(const layer mine) {
  const float product = my_product(mine);
  if (my_row() >= 0) mine.result[my_row()] = product;
}

__global__ __launch_bounds__(threads) void normalise(float* values) { normalise_by_block(values); }

__global__ __launch_bounds__(threads) void fused(const layer mine,
                                                 const plenum::block_all_reduce<float> all_reduce) {
  float product = my_product(mine);
  if (!all_reduce(product)) return;
  if (my_row() >= 0) mine.result[my_row()] = product;

  // The last block to get here can read the rows that all blocks have written.
  __threadfence();
  __syncthreads();
  const bool is_last = threadIdx.x == 0 && atomicInc(mine.arrivals, blocks - 1) == blocks - 1;
  __threadfence();
  if (__syncthreads_or(static_cast<int>(is_last)) != 0) normalise_by_block(mine.result);
}

std::vector<float> drawn(std::size_t count, int seed) {
  std::mt19937 random(static_cast<unsigned>(seed));
  std::vector<float> values(count);
  for (float& next : values) next = std::uniform_real_distribution<float>(-1, 1)(random);
  return values;
}

std::vector<float> matrix_of(int rank) { return drawn(std::size_t{rows} * columns, 2 * rank); }
std::vector<float> vector_of(int rank) { return drawn(columns, 2 * rank + 1); }

bool is_right(const std::vector<float>& found, int ranks) {
  std::vector<double> sums(rows);
  for (int rank = 0; rank < ranks; ++rank) {
    const std::vector<float> matrix = matrix_of(rank);
    const std::vector<float> vector = vector_of(rank);
    for (std::size_t i = 0; i < matrix.size(); ++i) {
      sums[i / columns] += matrix[i] * vector[i % columns];
    }
  }
  double squares = 0;
  for (const double sum : sums) squares += sum * sum;
  return std::ranges::equal(found, sums, [&](float ours, double sum) {
    return std::abs(ours - sum / std::sqrt(squares / rows)) < 1e-4;
  });
}

bool compare(plenum::device_communicator& comm) {
  const auto stream = make_stream();
  const auto matrix = upload(comm, matrix_of(comm.rank()));
  const auto vector = upload(comm, vector_of(comm.rank()));
  device_buffer<unsigned> arrivals(comm, 1);
  device_buffer<float> apart(comm, rows);
  device_buffer<float> together(comm, rows);
  const plenum::all_reduce_channel<float> channel(comm, blocks, threads);

  const double three = microseconds_in_graph(comm, stream.get(), [&] {
    multiply<<<blocks, threads, 0, stream.get()>>>(
        {matrix.data(), vector.data(), apart.data(), nullptr});
    plenum::all_reduce(comm, apart, stream.get());
    normalise<<<1, threads, 0, stream.get()>>>(apart.data());
  });
  const double one = microseconds_in_graph(comm, stream.get(), [&] {
    fused<<<blocks, threads, 0, stream.get()>>>(
        {matrix.data(), vector.data(), together.data(), arrivals.data()}, channel.view());
  });
  if (comm.rank() == 0) std::cout << "three launches: " << three << " us, one: " << one << " us\n";
  return is_right(download(apart), comm.size()) && is_right(download(together), comm.size());
}

}  // namespace

int main() { return run_ranks(compare); }
