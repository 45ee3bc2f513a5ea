// NCCL, a thread a rank. The variants are `plain` and `windows`.

#include "device_sweep.cuh"
#include "job.hpp"
#include "nccl_job.cuh"

#include <cuda_bf16.h>
#include <nccl.h>

#include <cstddef>
#include <cstdlib>
#include <vector>

namespace {

using bench::check;

template <class T>
void sweep(const bench::job& given, const std::vector<ncclComm_t>& comms, ncclDataType_t type) {
  const auto comm = [&](int rank) { return comms[static_cast<std::size_t>(rank)]; };
  const auto allocate = [&](int rank, std::size_t bytes) {
    if (given.variant != "windows") return bench::plain_memory(rank, bytes);
    void* memory = nullptr;
    ncclWindow_t window = nullptr;
    check(ncclMemAlloc(&memory, bytes));
    check(ncclCommWindowRegister(comm(rank), memory, bytes, &window, NCCL_WIN_COLL_SYMMETRIC));
    return memory;
  };
  bench::device_sweep<T>(given, false)
      .run(allocate, [&](const bench::task& next, auto memory, cudaStream_t stream) {
        call_nccl(comm(next.rank), next, memory, type, stream);
      });
}

void run(const bench::job& given) {
  bench::report_nccl_version();
  std::vector<ncclComm_t> comms(static_cast<std::size_t>(given.ranks));
  std::vector<int> devices(comms.size());
  for (int rank = 0; int& device : devices) device = rank++ % bench::gpu_count();
  bench::report_start_up(
      given, [&] { check(ncclCommInitAll(comms.data(), given.ranks, devices.data())); });

  if (given.type == "bfloat16") {
    sweep<__nv_bfloat16>(given, comms, ncclBfloat16);
  } else {
    sweep<float>(given, comms, ncclFloat);
  }
  std::_Exit(0);  // skips a teardown that is not measured
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
