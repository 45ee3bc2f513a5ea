// Sums a million floats a rank on the GPUs there are: on four threads, or under a launcher on the
// job's processes.

#include <plenum/plenum.cuh>

#include <thrust/count.h>
#include <thrust/device_vector.h>

#include <array>
#include <atomic>
#include <iostream>

namespace {

bool sum(plenum::device_communicator& comm) {
  thrust::device_vector<float> x(1'000'000, static_cast<float>(comm.rank() + 1));
  const plenum::stats done = plenum::all_reduce(comm, x);
  comm.synchronize();

  const int expected = comm.size() * (comm.size() + 1) / 2;
  std::array wrong{std::ssize(x) - thrust::count(x.begin(), x.end(), static_cast<float>(expected))};
  plenum::all_reduce(comm.host(), wrong);
  if (comm.rank() == 0) {
    std::cout << comm.describe() << comm.size() << " GPU ranks summed " << x.size() << " floats to "
              << x[0] << " over " << done.transport << "; " << wrong[0] << " are wrong\n";
  }
  return wrong[0] == 0;
}

}  // namespace

int main() try {
  auto job = plenum::from_environment<plenum::device_communicator>();
  if (job.size() > 1) return sum(job) ? 0 : 1;

  std::atomic<int> failures = 0;
  plenum::spawn<plenum::device_communicator>(4, [&](auto& comm) { failures += sum(comm) ? 0 : 1; });
  return failures;
} catch (const plenum::error& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
