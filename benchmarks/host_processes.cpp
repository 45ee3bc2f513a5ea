// plenum on host memory, a process a rank. The variants are `vector` and `buffer`.

#include "host_sweep.hpp"
#include "job.hpp"
#include "mpi_job.hpp"
#include "plenum_job.hpp"

#include <plenum/plenum.hpp>

#include <cstddef>

namespace {

void run(const bench::job& given) {
  bench::mpi_job::run([&](const bench::mpi_job& ranks) {
    auto comm =
        plenum::from_environment<plenum::host_communicator>(bench::options_of(given, ranks.rank()));
    const auto sweep = [&](const auto& allocate) {
      bench::sweep_host(given, ranks.rank(), ranks, bench::mpi_job::total, allocate,
                        host_caller(comm, given));
    };
    if (given.variant == "vector") return sweep(bench::plain_vector);
    sweep(
        [&](std::size_t count) { return plenum::buffer<float, plenum::host_space>(comm, count); });
  });
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
