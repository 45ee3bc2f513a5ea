#pragma once

#include "device_sweep.cuh"
#include "residual.cuh"

#include <nccl.h>

#include <cstdio>

namespace bench {

inline void check(ncclResult_t result) {
  if (result != ncclSuccess) give_up(ncclGetErrorString(result));
}

template <class T>
void call_nccl(ncclComm_t comm, const task& next, buffers<T> memory, ncclDataType_t type,
               cudaStream_t stream) {
  const T* const in = memory.in;
  T* const out = memory.out;
  const std::size_t count = next.count;
  switch (next.what) {
    case kind::all_reduce: return check(ncclAllReduce(in, out, count, type, ncclSum, comm, stream));
    case kind::reduce: return check(ncclReduce(in, out, count, type, ncclSum, 0, comm, stream));
    case kind::broadcast: return check(ncclBroadcast(in, out, count, type, 0, comm, stream));
    case kind::all_gather: return check(ncclAllGather(in, out, next.block(), type, comm, stream));
    case kind::reduce_scatter:
      return check(ncclReduceScatter(in, out, next.block(), type, ncclSum, comm, stream));
    case kind::gather: return check(ncclGather(in, out, next.block(), type, 0, comm, stream));
    case kind::scatter: return check(ncclScatter(in, out, next.block(), type, 0, comm, stream));
    case kind::all_to_all: return check(ncclAlltoAll(in, out, next.block(), type, comm, stream));
    case kind::grouped_all_to_all:
      check(ncclGroupStart());
      for (int peer = 0; peer < next.ranks; ++peer) {
        check(ncclSend(in + next.start_of_block(peer), next.block(), type, peer, comm, stream));
        check(ncclRecv(out + next.start_of_block(peer), next.block(), type, peer, comm, stream));
      }
      return check(ncclGroupEnd());
    case kind::after:
      check(ncclAllReduce(in, out, count, type, ncclSum, comm, stream));
      return add_residual(memory, count, stream);
    case kind::send_recv:
      check(ncclGroupStart());
      check(ncclSend(in, count, type, next.next(), comm, stream));
      check(ncclRecv(out, count, type, next.previous(), comm, stream));
      return check(ncclGroupEnd());
    case kind::group:
      check(ncclGroupStart());
      for (std::size_t first = 0; first < next.room(); first += count) {
        check(ncclAllReduce(in + first, out + first, count, type, ncclSum, comm, stream));
      }
      return check(ncclGroupEnd());
    default: give_up("NCCL has no such call");
  }
}

inline void report_nccl_version() {
  int version = 0;
  check(ncclGetVersion(&version));
  std::printf("version %d.%d.%d\n", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace bench
