// plenum on the GPU. The variants are `kernel-per-rank`, `automatic`, `one-stream`, and `pinned`,
// which goes through host memory.

#include "device_sweep.cuh"
#include "job.hpp"
#include "plenum_job.hpp"

#include <plenum/core.cuh>

#include <cuda_bf16.h>

#include <concepts>
#include <cstddef>
#include <vector>

namespace {

using communicator = plenum::communicator<plenum::device_space, plenum::transport::p2p>;

template <class T, class Op>
void sweep(const bench::job& given, std::vector<communicator>& comms, const Op& op) {
  const plenum::algorithm algorithm = bench::algorithm_of(given);
  bench::device_sweep<T>(given, given.variant == "one-stream")
      .run(bench::plain_memory, [&](const bench::task& next, bench::buffers<T> memory,
                                    cudaStream_t stream) {
        communicator& comm = comms[static_cast<std::size_t>(next.rank)];
        if constexpr (std::same_as<T, float>) {
          call_plenum(comm, next, memory, algorithm, stream);
        } else {
          plenum::all_reduce(comm, plenum::device_span(memory.in, next.count),
                             plenum::device_span(memory.out, next.count), op, stream, algorithm);
        }
      });
}

void run(const bench::job& given) {
  plenum::options options = bench::options_of(given);
  if (given.variant == "kernel-per-rank") options.launch = plenum::launch::kernel_per_rank;
  options.peer_access = given.variant != "pinned";
  std::vector<communicator> comms;
  bench::report_start_up(given,
                         [&] { comms = plenum::make_local<communicator>(given.ranks, options); });

  if (given.type == "bfloat16") {
    sweep<__nv_bfloat16>(given, comms, plenum::sum);
  } else if (given.type == "struct") {
    sweep<bench::moments>(given, comms, bench::merge{});
  } else {
    sweep<float>(given, comms, plenum::sum);
  }
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
