#pragma once

#include <plenum/interop/nccl/calls.hpp>
#include <plenum/interop/nccl/functions/define.hpp>
#include <plenum/interop/nccl/group.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/results.hpp>
#include <plenum/interop/nccl/windows.hpp>

#include <cstddef>

// The C functions for collectives, messages, one-sided calls and groups.
// NOLINTBEGIN(misc-definitions-in-headers, *-naming, *-macro-parentheses)

extern "C" {

PLENUM_NCCL_DEFINE(ncclResult_t, ncclRedOpCreatePreMulSum,
                   (ncclRedOp_t * op, void* factor, ncclDataType_t type,
                    ncclScalarResidence_t residence, ncclComm_t comm)) {
  return plenum_detail_nccl::guarded([&] {
    ncclRedOp_t& place = plenum_detail_nccl::required(op, "the operation");
    place = plenum_detail_nccl::create_factor(*plenum_detail_nccl::comm_state::of(comm), factor,
                                              type, plenum_detail_nccl::number_of(residence));
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclRedOpDestroy, (ncclRedOp_t op, ncclComm_t comm)) {
  return plenum_detail_nccl::guarded(
      [&] { plenum_detail_nccl::destroy_factor(comm, plenum_detail_nccl::number_of(op)); });
}

#define PLENUM_NCCL_LIST(...) __VA_ARGS__

// Defines a collective, and its variant that takes a config. `extra` lists its parameters before
// the communicator, and the remaining arguments initialize the end of a `passed_call`.
#define PLENUM_NCCL_COLLECTIVE(name, collective, extra, ...)                                   \
  PLENUM_NCCL_DEFINE(ncclResult_t, name,                                                       \
                     (const void* in, void* out, size_t count, PLENUM_NCCL_LIST extra,         \
                      ncclComm_t comm, cudaStream_t stream)) {                                 \
    return plenum_detail_nccl::issue({plenum::detail::collective##_collective, in, out, count, \
                                      type, comm, stream, __VA_ARGS__});                       \
  }                                                                                            \
  PLENUM_NCCL_DEFINE(ncclResult_t, name##Config,                                               \
                     (const void* in, void* out, size_t count, PLENUM_NCCL_LIST extra,         \
                      ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config)) { \
    return plenum_detail_nccl::issue({plenum::detail::collective##_collective, in, out, count, \
                                      type, comm, stream, __VA_ARGS__},                        \
                                     config);                                                  \
  }

PLENUM_NCCL_COLLECTIVE(ncclAllReduce, all_reduce, (ncclDataType_t type, ncclRedOp_t op), op)
PLENUM_NCCL_COLLECTIVE(ncclReduce, reduce, (ncclDataType_t type, ncclRedOp_t op, int root), op,
                       root)
PLENUM_NCCL_COLLECTIVE(ncclReduceScatter, reduce_scatter, (ncclDataType_t type, ncclRedOp_t op), op)
PLENUM_NCCL_COLLECTIVE(ncclBroadcast, broadcast, (ncclDataType_t type, int root), ncclSum, root)
PLENUM_NCCL_COLLECTIVE(ncclAllGather, all_gather, (ncclDataType_t type), ncclSum)
PLENUM_NCCL_COLLECTIVE(ncclGather, gather, (ncclDataType_t type, int root), ncclSum, root)
PLENUM_NCCL_COLLECTIVE(ncclScatter, scatter, (ncclDataType_t type, int root), ncclSum, root)
PLENUM_NCCL_COLLECTIVE(ncclAlltoAll, all_to_all, (ncclDataType_t type), ncclSum)

#undef PLENUM_NCCL_COLLECTIVE
#undef PLENUM_NCCL_LIST

PLENUM_NCCL_DEFINE(ncclResult_t, ncclBcast,
                   (void* inout, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                    cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum::detail::broadcast_collective, inout, inout, count, type, comm, stream, {}, root});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclSend,
                   (const void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                    cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum::detail::message_collective, in, nullptr, count, type, comm, stream, {}, peer, true});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclRecv,
                   (void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                    cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum::detail::message_collective, nullptr, out, count, type, comm, stream, {}, peer});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclPutSignal,
                   (const void* in, size_t count, ncclDataType_t type, int peer,
                    ncclWindow_t window, size_t offset, int signal, int context, unsigned flags,
                    ncclComm_t comm, cudaStream_t stream)) {
  const plenum_detail_nccl::passed_put put{in, count, type, window, offset};
  return plenum_detail_nccl::signal(comm, peer, signal, context, flags, stream, &put);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclSignal,
                   (int peer, int signal, int context, unsigned flags, ncclComm_t comm,
                    cudaStream_t stream)) {
  return plenum_detail_nccl::signal(comm, peer, signal, context, flags, stream);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclWaitSignal,
                   (int count, ncclWaitSignalDesc_t* signals, ncclComm_t comm,
                    cudaStream_t stream)) {
  return plenum_detail_nccl::wait_for_signals(comm, signals, count, stream);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclGroupStart, ()) {
  return plenum_detail_nccl::guarded(plenum_detail_nccl::group::open);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclGroupEnd, ()) {
  return plenum_detail_nccl::guarded(plenum_detail_nccl::group::close);
}

}  // extern "C"

// NOLINTEND(misc-definitions-in-headers, *-naming, *-macro-parentheses)
