// MPI_Allreduce, a process a rank.

#include "host_sweep.hpp"
#include "job.hpp"
#include "mpi_job.hpp"

#include <mpi.h>

namespace {

void run(const bench::job& given) {
  bench::mpi_job::run([&](const bench::mpi_job& ranks) {
    bench::sweep_host(given, ranks.rank(), ranks, bench::mpi_job::total, bench::plain_vector,
                      [](auto in, auto out) {
                        MPI_Allreduce(in.data(), out.data(), static_cast<int>(in.size()), MPI_FLOAT,
                                      MPI_SUM, MPI_COMM_WORLD);
                      });
  });
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
