#include "ranks.hpp"

#include <array>
#include <atomic>

#if defined(PACKAGE_VERSION)
static_assert(PLENUM_VERSION == PACKAGE_VERSION);
#endif

// Rank 0 makes its call in one file and the others in another, so both must mean the same by it.
int main() {
  std::atomic<int> right = 0;
  plenum::spawn<communicator<plenum::host_space>>(3, [&](communicator<plenum::host_space>& comm) {
    std::array x{comm.rank() + 1};
    if (comm.rank() == 0) {
      x[0] = sum_elsewhere(comm);
    } else {
      plenum::all_reduce(comm, x);
    }
    right += x[0] == 6 ? 1 : 0;
  });
  return right == 3 ? 0 : 1;
}
