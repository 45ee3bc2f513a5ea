// Runs its arguments if there is a GPU, and otherwise exits with the code of a skipped test.

#include <cuda_runtime_api.h>
#include <unistd.h>

#include <cstdio>

int main(int /*argc*/, char** argv) {
  int gpus = 0;
  if (const cudaError_t result = cudaGetDeviceCount(&gpus); result != cudaSuccess) {
    std::printf("skipped, for want of a GPU: %s\n", cudaGetErrorString(result));
    return 77;
  }
  execvp(argv[1], argv + 1);
  std::perror(argv[1]);
  return 1;
}
