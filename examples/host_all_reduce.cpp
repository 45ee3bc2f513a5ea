// Four threads sum a million floats each.

#include <plenum/plenum.hpp>

#include <algorithm>
#include <array>
#include <iostream>
#include <vector>

int main() {
  constexpr int ranks = 4;
  constexpr float expected = 1 + 2 + 3 + 4;
  bool right = false;

  plenum::spawn<plenum::host_communicator>(ranks, [&](plenum::host_communicator& comm) {
    std::vector<float> x(1'000'000, static_cast<float>(comm.rank() + 1));
    const plenum::stats done = plenum::all_reduce(comm, x);

    std::array wrong{std::ssize(x) - std::ranges::count(x, expected)};
    plenum::all_reduce(comm, wrong);
    if (comm.rank() != 0) return;
    right = wrong[0] == 0;
    std::cout << ranks << " host ranks summed " << x.size() << " floats to " << x[0] << " by the "
              << to_string(done.algorithm) << " algorithm; " << wrong[0] << " are wrong\n";
  });
  return right ? 0 : 1;
}
