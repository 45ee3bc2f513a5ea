#pragma once

#include "device_sweep.cuh"

#include <nccl.h>

#include <cstdio>

namespace bench {

inline void check(ncclResult_t result) {
  if (result != ncclSuccess) give_up(ncclGetErrorString(result));
}

inline void report_nccl_version() {
  int version = 0;
  check(ncclGetVersion(&version));
  std::printf("version %d.%d.%d\n", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace bench
