// Sums a million floats from each rank. Under a launcher the ranks are the job's processes, and
// otherwise they are four threads.

#include "ranks.hpp"

#include <plenum/plenum.hpp>

#include <algorithm>
#include <iostream>
#include <vector>

namespace {

bool sum(plenum::host_communicator& comm) {
  std::vector<float> x(1'000'000, static_cast<float>(comm.rank() + 1));
  const plenum::stats done = plenum::all_reduce(comm, x);

  const int expected = comm.size() * (comm.size() + 1) / 2;
  const auto wrong = plenum::all_reduce_value(
      comm, std::ssize(x) - std::ranges::count(x, static_cast<float>(expected)));
  if (comm.rank() == 0) {
    std::cout << comm.describe() << comm.size() << " host ranks summed " << x.size()
              << " floats to " << x[0] << " over " << done.transport << "; " << wrong
              << " are wrong\n";
  }
  return wrong == 0;
}

}  // namespace

int main() { return run_ranks(sum); }
