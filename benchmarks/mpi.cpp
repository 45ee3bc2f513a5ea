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

void exchange_halo(const bench::task& next, bench::buffers<float> memory) {
  const auto half = static_cast<int>(next.count / 2);
  const int rest = static_cast<int>(next.count) - half;
  MPI_Request requests[4];
  MPI_Irecv(memory.out, half, MPI_FLOAT, next.previous(), 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(memory.out + half, rest, MPI_FLOAT, next.next(), 1, MPI_COMM_WORLD, &requests[1]);
  MPI_Isend(memory.in, half, MPI_FLOAT, next.next(), 0, MPI_COMM_WORLD, &requests[2]);
  MPI_Isend(memory.in + half, rest, MPI_FLOAT, next.previous(), 1, MPI_COMM_WORLD, &requests[3]);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

template <bool Async>
void call_mpi(const bench::task& next, bench::buffers<float> memory) {
  using enum bench::kind;
  const float* const in = memory.in;
  float* const out = memory.out;
  const auto count = static_cast<int>(next.count);
  const auto block = static_cast<int>(next.block());
  const auto call = []([[maybe_unused]] auto blocking, [[maybe_unused]] auto nonblocking,
                       auto... arguments) {
    if constexpr (Async) {
      MPI_Request started = MPI_REQUEST_NULL;
      nonblocking(arguments..., MPI_COMM_WORLD, &started);
      MPI_Wait(&started, MPI_STATUS_IGNORE);  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    } else {
      blocking(arguments..., MPI_COMM_WORLD);
    }
  };
  switch (next.what) {
    case reduce: call(MPI_Reduce, MPI_Ireduce, in, out, count, MPI_FLOAT, MPI_SUM, 0); break;
    case broadcast:
      // MPI has no broadcast from one buffer into another.
      if (next.rank == 0) std::copy_n(in, count, out);
      call(MPI_Bcast, MPI_Ibcast, out, count, MPI_FLOAT, 0);
      break;
    case all_gather:
      call(MPI_Allgather, MPI_Iallgather, in, block, MPI_FLOAT, out, block, MPI_FLOAT);
      break;
    case reduce_scatter:
      call(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, in, out, block, MPI_FLOAT, MPI_SUM);
      break;
    case gather:
      call(MPI_Gather, MPI_Igather, in, block, MPI_FLOAT, out, block, MPI_FLOAT, 0);
      break;
    case scatter:
      call(MPI_Scatter, MPI_Iscatter, in, block, MPI_FLOAT, out, block, MPI_FLOAT, 0);
      break;
    case all_to_all:
      call(MPI_Alltoall, MPI_Ialltoall, in, block, MPI_FLOAT, out, block, MPI_FLOAT);
      break;
    case grouped_all_to_all: exchange_blocks(next, memory); break;
    case send_recv:
      MPI_Sendrecv(in, count, MPI_FLOAT, next.next(), 0, out, count, MPI_FLOAT, next.previous(), 0,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      break;
    case halo: exchange_halo(next, memory); break;
    case inclusive_scan: call(MPI_Scan, MPI_Iscan, in, out, count, MPI_FLOAT, MPI_SUM); break;
    case exclusive_scan: call(MPI_Exscan, MPI_Iexscan, in, out, count, MPI_FLOAT, MPI_SUM); break;
    case barrier: call(MPI_Barrier, MPI_Ibarrier); break;
    default:
      for (std::size_t first = 0; first < next.room(); first += next.count) {
        call(MPI_Allreduce, MPI_Iallreduce, in + first, out + first, count, MPI_FLOAT, MPI_SUM);
      }
  }
}

void run(const bench::job& given) {
  bench::mpi_job::run([&](const bench::mpi_job& ranks) {
    bench::sweep_host(given, ranks.rank(), ranks, bench::mpi_job::total, bench::plain_vector,
                      given.is_async() ? call_mpi<true> : call_mpi<false>);
  });
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
