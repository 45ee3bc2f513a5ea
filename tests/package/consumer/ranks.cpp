#include "ranks.hpp"

#include <array>

int sum_elsewhere(communicator<plenum::host_space>& comm) {
  std::array x{comm.rank() + 1};
  plenum::all_reduce(comm, x);
  return x[0];
}
