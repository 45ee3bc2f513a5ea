// MPI_Allreduce, a process a rank.

#include "host_sweep.hpp"
#include "job.hpp"

#include <mpi.h>

#include <cstdint>

namespace {

void run(const bench::job& given) {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const auto all_ranks = [] { MPI_Barrier(MPI_COMM_WORLD); };
  const auto total = [](std::uint64_t count) {
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    alarm(0);  // only the rank that reports sets it again
    return count;
  };
  bench::sweep_host(given, rank, all_ranks, total, [](auto in, auto out) {
    MPI_Allreduce(in.data(), out.data(), static_cast<int>(in.size()), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
  });
  MPI_Finalize();
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
