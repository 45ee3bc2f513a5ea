// beside_mpi STEP...: uses MPI and plenum in the order of its arguments, for cluster.py.

#include <plenum/plenum.hpp>

#include <mpi.h>

#include <algorithm>
#include <exception>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace {

/// Ends MPI as a program's static object would.
struct finalizer {
  bool is_armed = false;
  ~finalizer() {
    if (is_armed) MPI_Finalize();
  }
} at_exit;

void sum_with_mpi() {
  int size = 0;
  int count = 1;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (size == 1 || count != size) throw std::runtime_error("MPI has lost its job");
}

/// Reports in the words of the example `host_all_reduce`.
void sum_with(plenum::host_communicator& comm) {
  std::vector<float> x(1000, static_cast<float>(comm.rank() + 1));
  const plenum::stats done = plenum::all_reduce(comm, x);
  if (comm.rank() != 0) return;
  std::cout << comm.describe() << comm.size() << " host ranks summed 1000 floats to " << x[0]
            << " over " << done.transport << "; " << std::ssize(x) - std::ranges::count(x, x[0])
            << " are wrong\n"
            << std::flush;
}

}  // namespace

int main(int count, char** words) try {
  std::vector<plenum::host_communicator> joined;
  for (const std::string_view step : std::span(words + 1, words + count)) {
    if (step == "init") MPI_Init(nullptr, nullptr);
    if (step == "mpi") sum_with_mpi();
    if (step == "finalize") MPI_Finalize();
    if (step == "finalize_at_exit") at_exit.is_armed = true;
    if (step == "plenum") {
      sum_with(joined.emplace_back(plenum::from_environment<plenum::host_communicator>()));
    }
  }
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
