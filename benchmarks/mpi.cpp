// MPI, a process a rank.

#include "host_sweep.hpp"
#include "job.hpp"
#include "mpi_job.hpp"

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <vector>

namespace {

void exchange_blocks(const bench::task& next, bench::buffers<float> memory) {
  const auto block = static_cast<int>(next.block());
  std::vector<MPI_Request> requests(2 * static_cast<std::size_t>(next.ranks));
  MPI_Request* request = requests.data();
  for (int peer = 0; peer < next.ranks; ++peer) {
    const std::size_t first = next.start_of_block(peer);
    MPI_Irecv(memory.out + first, block, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, request++);
    MPI_Isend(memory.in + first, block, MPI_FLOAT, peer, 0, MPI_COMM_WORLD, request++);
  }
  MPI_Waitall(2 * next.ranks, requests.data(), MPI_STATUSES_IGNORE);
}

void call_mpi(const bench::task& next, bench::buffers<float> memory) {
  using enum bench::kind;
  const float* const in = memory.in;
  float* const out = memory.out;
  const auto count = static_cast<int>(next.count);
  const auto block = static_cast<int>(next.block());
  const MPI_Comm all = MPI_COMM_WORLD;  // NOLINT(misc-misplaced-const)
  switch (next.what) {
    case reduce: MPI_Reduce(in, out, count, MPI_FLOAT, MPI_SUM, 0, all); break;
    case broadcast:
      // MPI has no broadcast from one buffer into another.
      if (next.rank == 0) std::copy_n(in, count, out);
      MPI_Bcast(out, count, MPI_FLOAT, 0, all);
      break;
    case all_gather: MPI_Allgather(in, block, MPI_FLOAT, out, block, MPI_FLOAT, all); break;
    case reduce_scatter: MPI_Reduce_scatter_block(in, out, block, MPI_FLOAT, MPI_SUM, all); break;
    case gather: MPI_Gather(in, block, MPI_FLOAT, out, block, MPI_FLOAT, 0, all); break;
    case scatter: MPI_Scatter(in, block, MPI_FLOAT, out, block, MPI_FLOAT, 0, all); break;
    case all_to_all: MPI_Alltoall(in, block, MPI_FLOAT, out, block, MPI_FLOAT, all); break;
    case grouped_all_to_all: exchange_blocks(next, memory); break;
    case send_recv:
      MPI_Sendrecv(in, count, MPI_FLOAT, next.next(), 0, out, count, MPI_FLOAT, next.previous(), 0,
                   all, MPI_STATUS_IGNORE);
      break;
    case inclusive_scan: MPI_Scan(in, out, count, MPI_FLOAT, MPI_SUM, all); break;
    case exclusive_scan: MPI_Exscan(in, out, count, MPI_FLOAT, MPI_SUM, all); break;
    case barrier: MPI_Barrier(all); break;
    default:
      for (std::size_t first = 0; first < next.room(); first += next.count) {
        MPI_Allreduce(in + first, out + first, count, MPI_FLOAT, MPI_SUM, all);
      }
  }
}

void run(const bench::job& given) {
  bench::mpi_job::run([&](const bench::mpi_job& ranks) {
    bench::sweep_host(given, ranks.rank(), ranks, bench::mpi_job::total, bench::plain_vector,
                      call_mpi);
  });
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
