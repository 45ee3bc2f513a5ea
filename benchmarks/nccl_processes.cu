// NCCL on plain buffers, a process a rank.

#include "job.hpp"
#include "mpi_job.hpp"
#include "nccl_job.cuh"
#include "process_sweep.cuh"

#include <mpi.h>
#include <nccl.h>

#include <cstddef>
#include <cstdlib>
#include <string>

namespace {

void run(const bench::job& given) {
  bench::mpi_job::run([&](const bench::mpi_job& ranks) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): NCCL has no other way to be told.
    if (given.host_ranks != 0) setenv("NCCL_HOSTID", given.host_of(ranks.rank()).c_str(), 1);
    bench::check(cudaSetDevice(ranks.rank() % bench::gpu_count()));
    ncclUniqueId id{};
    if (ranks.rank() == 0) {
      bench::report_nccl_version();
      bench::check(ncclGetUniqueId(&id));
    }
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, MPI_COMM_WORLD);
    ncclComm_t comm = nullptr;
    bench::check(ncclCommInitRank(&comm, given.ranks, id, ranks.rank()));

    bench::sweep_process(
        given, ranks, [](std::size_t bytes) { return bench::plain_memory(0, bytes); },
        [&](const bench::task& next, auto memory, cudaStream_t stream) {
          call_nccl(comm, next, memory, ncclFloat, stream);
        });
  });
  std::_Exit(0);  // skips a teardown that is not measured
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
