// Sums on the GPU from a file that g++ compiles. Its kernels come from without_nvcc_kernels.cu.

#include <plenum/interop/any_communicator.hpp>

#include <cuda_runtime.h>

#include <atomic>
#include <iostream>

int main() {
  std::atomic<int> right = 0;
  plenum::spawn<plenum::any_communicator>(4, [&](plenum::any_communicator& comm) {
    plenum::buffer<float, plenum::device_space> x(comm, 1);
    auto value = static_cast<float>(comm.rank());
    cudaMemcpy(x.data(), &value, sizeof(value), cudaMemcpyDefault);

    comm.all_reduce(x.data(), x.data(), 1, plenum::data_type::float32, plenum::reduce_op::sum);
    comm.synchronize();

    cudaMemcpy(&value, x.data(), sizeof(value), cudaMemcpyDefault);
    if (value == 6) ++right;
  });
  std::cout << right << " of 4 ranks have the sum\n";
  return right == 4 ? 0 : 1;
}
