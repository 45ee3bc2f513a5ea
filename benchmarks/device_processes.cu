// plenum on the GPU, a process a rank. The variants are `plain` and `buffer`.

#include "job.hpp"
#include "mpi_job.hpp"
#include "plenum_job.hpp"
#include "process_sweep.cuh"

#include <plenum/plenum.cuh>

#include <cstddef>
#include <vector>

namespace {

void run(const bench::job& given) {
  bench::mpi_job::run([&](const bench::mpi_job& ranks) {
    plenum::options options = bench::options_of(given, ranks.rank());
    options.devices = {ranks.rank() % bench::gpu_count()};
    auto comm = plenum::from_environment<plenum::device_communicator>(options);
    const plenum::algorithm algorithm = bench::algorithm_of(given);

    std::vector<plenum::buffer<std::byte, plenum::device_space>> buffers;
    const auto allocate = [&](std::size_t bytes) -> void* {
      return given.variant == "buffer" ? buffers.emplace_back(comm, bytes).data()
                                       : bench::plain_memory(0, bytes);
    };
    bench::sweep_process(given, ranks, allocate,
                         [&](const bench::task& next, auto memory, cudaStream_t stream) {
                           call_plenum(comm, next, memory, algorithm, stream);
                         });
  });
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
