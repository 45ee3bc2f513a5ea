// Sums a million floats from each rank, on the available GPUs. Under a launcher the ranks are the
// job's processes, and otherwise they are four threads.

#include "ranks.hpp"

#include <plenum/plenum.cuh>

#include <thrust/count.h>
#include <thrust/device_vector.h>

#include <iostream>

namespace {

bool sum(plenum::device_communicator& comm) {
  thrust::device_vector<float> x(1'000'000, static_cast<float>(comm.rank() + 1));
  const plenum::stats done = plenum::all_reduce(comm, x);
  comm.synchronize();

  const int expected = comm.size() * (comm.size() + 1) / 2;
  const auto wrong = plenum::all_reduce_value(
      comm, std::ssize(x) - thrust::count(x.begin(), x.end(), static_cast<float>(expected)));
  if (comm.rank() == 0) {
    std::cout << comm.describe() << comm.size() << " GPU ranks summed " << x.size() << " floats to "
              << x[0] << " over " << done.transport << "; " << wrong << " are wrong\n";
  }
  return wrong == 0;
}

}  // namespace

int main() { return run_ranks(sum); }
