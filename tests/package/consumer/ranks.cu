#include "ranks.hpp"

#if defined(ALL_TRANSPORTS)
#include <plenum/plenum.cuh>
#else
#include <plenum/core.cuh>
#endif

#include <array>

namespace {

/// The same sum on the GPU.
int sum_on_device(int ranks) {
  int total = 0;
  plenum::spawn<communicator<plenum::device_space>>(
      ranks, [&](communicator<plenum::device_space>& comm) {
        plenum::buffer<int, plenum::device_space> x(comm, 1);
        const int mine = comm.rank() + 1;
        cudaMemcpy(x.data(), &mine, sizeof(int), cudaMemcpyDefault);
        plenum::all_reduce(comm, x);
        if (comm.rank() == 0) cudaMemcpy(&total, x.data(), sizeof(int), cudaMemcpyDefault);
      });
  return total;
}

}  // namespace

int sum_elsewhere(communicator<plenum::host_space>& comm) {
  std::array x{comm.rank() + 1};
  plenum::all_reduce(comm, x);
  int gpus = 0;
  return cudaGetDeviceCount(&gpus) != cudaSuccess || sum_on_device(comm.size()) == x[0] ? x[0] : -1;
}
