#include "ranks.hpp"

#include <array>

int sum_elsewhere(plenum::host_communicator& comm) {
  std::array x{comm.rank() + 1};
  plenum::all_reduce(comm, x);
  return x[0];
}
