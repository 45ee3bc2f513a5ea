// A step of a decoder's feed-forward layers under tensor parallelism. Each rank has a slice of
// every layer's inner units, so its output is a partial sum. One call adds those up, adds them to
// the residual stream, and normalizes that for the next layer. The host checks it in doubles.

#include "device_support.cuh"

#include <cuda_bf16.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iostream>
#include <random>
#include <vector>

namespace {

using bfloat = __nv_bfloat16;

constexpr unsigned tokens = 4;
constexpr unsigned hidden = 512;
constexpr unsigned inner = 64;  // units on each rank
constexpr unsigned layers = 3;
constexpr double epsilon = 1e-6;

/// Every rank can draw the same numbers.
std::vector<bfloat> draw(unsigned seed, std::size_t count, float spread) {
  std::minstd_rand source(seed + 1);
  std::uniform_real_distribution<float> real(-spread, spread);
  std::vector<bfloat> values(count);
  for (bfloat& value : values) value = real(source);
  return values;
}

/// For each layer, a row of `hidden` weights into each unit, and then one out of each.
std::vector<bfloat> weights_of(int rank) {
  return draw(10 + static_cast<unsigned>(rank), std::size_t{layers} * 2 * inner * hidden, 0.1F);
}

template <class Real, class X>
__host__ __device__ Real activation(const bfloat* weights, unsigned unit, const X* x) {
  Real total = 0;
  for (unsigned i = 0; i < hidden; ++i) total += Real{weights[unit * hidden + i]} * Real{x[i]};
  return total > 0 ? total : 0;
}

template <class Real>
__host__ __device__ Real output(const bfloat* weights, unsigned i, const Real* units) {
  Real total = 0;
  for (unsigned unit = 0; unit < inner; ++unit) {
    total += Real{weights[(inner + unit) * hidden + i]} * units[unit];
  }
  return total;
}

/// A block for each token, which replaces its row of `x` by this rank's share of the layer's
/// output.
__global__ void feed_forward(const bfloat* weights, bfloat* x) {
  __shared__ float units[inner];
  bfloat* const row = x + std::size_t{blockIdx.x} * hidden;
  if (threadIdx.x < inner) units[threadIdx.x] = activation<float>(weights, threadIdx.x, row);
  __syncthreads();
  row[threadIdx.x] = output(weights, threadIdx.x, units);
}

std::vector<double> reference(int ranks, const bfloat* token, const std::vector<bfloat>& gains) {
  std::vector<double> x(token, token + hidden);
  std::vector<double> residual = x;
  for (std::size_t layer = 0; layer < layers; ++layer) {
    for (int rank = 0; rank < ranks; ++rank) {
      const std::vector all = weights_of(rank);
      const bfloat* const weights = &all[layer * 2 * inner * hidden];
      double units[inner];
      for (unsigned unit = 0; unit < inner; ++unit) {
        units[unit] = activation<double>(weights, unit, x.data());
      }
      for (unsigned i = 0; i < hidden; ++i) residual[i] += output(weights, i, units);
    }
    double squares = 0;
    for (const double value : residual) squares += value * value;
    for (unsigned i = 0; i < hidden; ++i) {
      x[i] = residual[i] / std::sqrt(squares / hidden + epsilon) * double{gains[i]};
    }
  }
  return x;
}

bool decode(plenum::device_communicator& comm) {
  const std::vector embedded = draw(0, std::size_t{tokens} * hidden, 1);
  const std::vector gains = draw(1, hidden, 1);
  const auto weights = upload(comm, weights_of(comm.rank()));
  const auto gain = upload(comm, gains);
  auto x = upload(comm, embedded);
  auto residual = upload(comm, embedded);

  const auto stream = make_stream();
  for (std::size_t layer = 0; layer < layers; ++layer) {
    feed_forward<<<tokens, hidden, 0, stream.get()>>>(weights.data() + layer * 2 * inner * hidden,
                                                      x.data());
    plenum::all_reduce(comm, x, plenum::rms_norm{gain, epsilon, residual}, stream);
  }
  comm.synchronize(stream);

  const std::vector got = download(x);
  bool is_right = true;
  for (std::size_t first = 0; first < got.size(); first += hidden) {
    for (std::size_t i = first;
         const double wanted : reference(comm.size(), &embedded[first], gains)) {
      is_right = is_right && std::abs(double{got[i++]} - wanted) < 0.05;  // bfloat16 has 8 bits
    }
  }
  is_right = plenum::all_reduce_value(comm, is_right, plenum::logical_and);
  if (comm.rank() == 0) {
    std::cout << tokens << " tokens passed " << layers << " layers on " << comm.size()
              << " ranks; the result is " << (is_right ? "right\n" : "wrong\n");
  }
  return is_right;
}

}  // namespace

int main() { return run_ranks(decode); }
