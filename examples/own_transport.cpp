// Three ranks sum their numbers over a transport that the program defines itself.

#include "unix_transport.hpp"

#include <plenum/plenum.hpp>

#include <array>
#include <iostream>

int main() {
  using communicator = plenum::communicator<plenum::host_space, unix_transport>;
  bool right = false;
  plenum::spawn<communicator>(3, [&](communicator& comm) {
    std::array x{comm.rank() + 1};
    const plenum::stats done = plenum::all_reduce(comm, x);
    if (comm.rank() != 0) return;
    right = x[0] == 6;
    std::cout << comm.describe() << "summed to " << x[0] << " over " << done.transport << '\n';
  });
  return right ? 0 : 1;
}
