#pragma once

// Workers with a process a rank start their bursts and count their errors by MPI, whatever they
// time.

#include <mpi.h>
#include <unistd.h>

#include <cstdint>

namespace bench {

class mpi_job {
 public:
  mpi_job() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  }
  mpi_job(const mpi_job&) = delete;
  mpi_job& operator=(const mpi_job&) = delete;

  int rank() const { return rank_; }

  /// A barrier.
  void operator()() const { MPI_Barrier(MPI_COMM_WORLD); }

  /// The sum over the ranks.
  static std::uint64_t total(std::uint64_t count) {
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return count;
  }

  /// Runs `work(job)`. Only the rank that reports keeps its SIGALRM, and a rank that throws does
  /// not wait for the others.
  template <class Work>
  static void run(const Work& work) {
    const mpi_job ranks;
    if (ranks.rank() != 0) alarm(0);
    work(ranks);
    MPI_Finalize();
  }

 private:
  int rank_ = 0;
};

}  // namespace bench
