#include "ranks.hpp"

#include <plenum/plenum.cuh>

#include <array>

namespace {

/// The same sum on the GPU.
int sum_on_device(int ranks) {
  int total = 0;
  plenum::spawn<plenum::device_communicator>(ranks, [&](plenum::device_communicator& comm) {
    plenum::buffer<int, plenum::device_space> x(comm, 1);
    const int mine = comm.rank() + 1;
    cudaMemcpy(x.data(), &mine, sizeof(int), cudaMemcpyDefault);
    plenum::all_reduce(comm, x);
    if (comm.rank() == 0) cudaMemcpy(&total, x.data(), sizeof(int), cudaMemcpyDefault);
  });
  return total;
}

}  // namespace

int sum_elsewhere(plenum::host_communicator& comm) {
  std::array x{comm.rank() + 1};
  plenum::all_reduce(comm, x);
  int gpus = 0;
  return cudaGetDeviceCount(&gpus) != cudaSuccess || sum_on_device(comm.size()) == x[0] ? x[0] : -1;
}
