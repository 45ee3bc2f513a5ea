// Sums a million floats a rank: on four threads, or under a launcher on the job's processes.

#include <plenum/plenum.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <iostream>
#include <vector>

namespace {

bool sum(plenum::host_communicator& comm) {
  std::vector<float> x(1'000'000, static_cast<float>(comm.rank() + 1));
  const plenum::stats done = plenum::all_reduce(comm, x);

  const int expected = comm.size() * (comm.size() + 1) / 2;
  std::array wrong{std::ssize(x) - std::ranges::count(x, static_cast<float>(expected))};
  plenum::all_reduce(comm, wrong);
  if (comm.rank() == 0) {
    std::cout << comm.describe() << comm.size() << " host ranks summed " << x.size()
              << " floats to " << x[0] << " over " << done.transport << "; " << wrong[0]
              << " are wrong\n";
  }
  return wrong[0] == 0;
}

}  // namespace

int main() try {
  auto job = plenum::from_environment<plenum::host_communicator>();
  if (job.size() > 1) return sum(job) ? 0 : 1;

  std::atomic<int> failures = 0;
  plenum::spawn<plenum::host_communicator>(4, [&](auto& comm) { failures += sum(comm) ? 0 : 1; });
  return failures;
} catch (const plenum::error& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
