// A C++11 program written for NCCL, in which nothing names plenum: one thread sums four ranks'
// numbers. Link it with plenum's libnccl.so, and it runs on a single GPU too.

#include <cuda_runtime.h>
#include <nccl.h>

#include <cstdio>
#include <stdexcept>

namespace {

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(ncclGetLastError(nullptr));
}

}  // namespace

int main() {
  const int ranks = 4;
  int gpus = 0;
  check(cudaGetDeviceCount(&gpus));
  int devices[ranks];
  for (int r = 0; r < ranks; ++r) devices[r] = r % gpus;

  ncclComm_t comms[ranks];
  check(ncclCommInitAll(comms, ranks, devices));

  cudaStream_t streams[ranks];
  int* values[ranks];
  for (int r = 0; r < ranks; ++r) {
    int count = 0;
    int device = 0;
    int rank = 0;
    check(ncclCommCount(comms[r], &count));
    check(ncclCommCuDevice(comms[r], &device));
    check(ncclCommUserRank(comms[r], &rank));
    std::printf("rank %d of %d is on GPU %d\n", rank, count, device);

    check(cudaSetDevice(device));
    check(cudaStreamCreate(&streams[r]));
    check(cudaMalloc(&values[r], sizeof(int)));
    check(cudaMemcpy(values[r], &rank, sizeof(int), cudaMemcpyHostToDevice));
  }

  check(ncclGroupStart());
  for (int r = 0; r < ranks; ++r) {
    check(ncclAllReduce(values[r], values[r], 1, ncclInt, ncclSum, comms[r], streams[r]));
  }
  check(ncclGroupEnd());

  int wrong = 0;
  for (int r = 0; r < ranks; ++r) {
    cudaError_t state = cudaErrorNotReady;
    while (state == cudaErrorNotReady) {
      ncclResult_t trouble = ncclSuccess;
      check(ncclCommGetAsyncError(comms[r], &trouble));
      check(trouble);
      state = cudaStreamQuery(streams[r]);
    }
    check(state);
    int sum = 0;
    check(cudaMemcpy(&sum, values[r], sizeof(int), cudaMemcpyDeviceToHost));
    std::printf("rank %d has %d\n", r, sum);
    wrong += sum == ranks * (ranks - 1) / 2 ? 0 : 1;
  }

  for (int r = 0; r < ranks; ++r) {
    check(ncclCommDestroy(comms[r]));
    check(cudaStreamDestroy(streams[r]));
    check(cudaFree(values[r]));
  }
  return wrong;
}
