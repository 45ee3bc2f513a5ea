// Computes the mean and variance of each of a thousand sensors, whose readings are divided among
// the ranks. One all-reduce combines them, with the program's own type and functor.

#include "device_support.cuh"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iostream>
#include <vector>

namespace {

struct moments {
  double count;
  double mean;
  double squares;  ///< The sum of the squared distances from the mean.
};

struct merge {
  __device__ moments operator()(const moments& a, const moments& b) const {
    const double count = a.count + b.count;
    const double step = b.mean - a.mean;
    return {count, a.mean + step * b.count / count,
            a.squares + b.squares + step * step * a.count * b.count / count};
  }
};

constexpr int sensors = 1000;
constexpr int readings = 500;

/// The offset is so large that a plain sum of squares would lose the variance to rounding.
__host__ __device__ double reading(int sensor, int time) {
  return 1e9 + (time * (sensor + 7)) % 101;
}

__global__ void summarise(moments* result, int first_time) {
  const auto sensor = static_cast<int>(threadIdx.x);
  moments total{1, reading(sensor, first_time), 0};
  for (int time = 1; time < readings; ++time) {
    total = merge{}(total, {1, reading(sensor, first_time + time), 0});
  }
  result[sensor] = total;
}

bool measure(plenum::device_communicator& comm) {
  device_buffer<moments> all(comm, sensors);
  summarise<<<1, sensors>>>(all.data(), comm.rank() * readings);
  plenum::all_reduce(comm, all, merge{});
  comm.synchronize();

  const int times = comm.size() * readings;
  double worst = 0;
  for (int sensor = 0; const moments& got : download(all)) {
    double mean = 0;
    double squares = 0;
    for (int time = 0; time < times; ++time) mean += (reading(sensor, time) - 1e9) / times;
    for (int time = 0; time < times; ++time) {
      squares += std::pow(reading(sensor, time) - 1e9 - mean, 2);
    }
    worst = std::max({worst, std::abs(got.mean - 1e9 - mean),
                      std::abs(got.squares - squares) / times, std::abs(got.count - times)});
    ++sensor;
  }
  if (comm.rank() == 0) {
    std::cout << "means and variances of " << times << " readings are off by at most " << worst
              << '\n';
  }
  return worst < 1e-3;
}

}  // namespace

int main() { return run_ranks(measure); }
