// Four ranks, spread over the GPUs there are, sum a million floats each.

#include <plenum/plenum.cuh>

#include <thrust/count.h>
#include <thrust/device_vector.h>

#include <array>
#include <iostream>

int main() {
  constexpr int ranks = 4;
  constexpr float expected = 1 + 2 + 3 + 4;
  bool right = false;

  plenum::spawn<plenum::device_communicator>(ranks, [&](plenum::device_communicator& comm) {
    thrust::device_vector<float> x(1'000'000, static_cast<float>(comm.rank() + 1));
    const plenum::stats done = plenum::all_reduce(comm, x);
    comm.synchronize();

    std::array wrong{std::ssize(x) - thrust::count(x.begin(), x.end(), float{expected})};
    plenum::all_reduce(comm.host(), wrong);
    if (comm.rank() != 0) return;
    right = wrong[0] == 0;
    std::cout << ranks << " GPU ranks summed " << x.size() << " floats to " << x[0] << " by the "
              << to_string(done.algorithm) << " algorithm; " << wrong[0] << " are wrong\n";
  });
  return right ? 0 : 1;
}
