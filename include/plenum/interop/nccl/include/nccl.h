/* The NCCL interface of plenum: names, values and layouts that are binary compatible with NVIDIA's
 * library. docs/nccl.md says where the two differ. */

#ifndef NCCL_H_
#define NCCL_H_

/* NOLINTBEGIN(modernize-*, readability-*): it is C, with the names that programs know. */
#include <limits.h>
#include <stddef.h>

/* Programs count on these. */
#if __has_include(<cuda_runtime.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#if defined(__cplusplus)
#include <cuda_fp8.h>
#endif
#else
typedef struct CUstream_st* cudaStream_t;
#endif

/** The last version whose users expect no device-side headers. */
#define NCCL_MAJOR 2
#define NCCL_MINOR 27
#define NCCL_PATCH 7
#define NCCL_SUFFIX ""
#define NCCL_VERSION_CODE 22707

/** A version as one number, to compare with NCCL_VERSION_CODE. */
#define NCCL_VERSION(major, minor, patch) \
  ((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000) + (minor) * 100 + (patch))

#if defined(__cplusplus)
extern "C" {
#endif

/** One rank of a communicator. */
typedef struct ncclComm* ncclComm_t;
#define NCCL_COMM_NULL NULL

/** Memory that all ranks have registered together. */
typedef struct ncclWindow_vidmem* ncclWindow_t;

/** Names a rendezvous. Copy it to the ranks by any means. */
#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

/** How a call ended. ncclGetLastError says why. */
typedef enum {
  ncclSuccess,
  ncclUnhandledCudaError,
  ncclSystemError,
  ncclInternalError,
  ncclInvalidArgument,
  ncclInvalidUsage, /**< Also that ranks made different calls. */
  ncclRemoteError,  /**< A rank has died, left, aborted or timed out. */
  ncclInProgress,
  ncclNumResults
} ncclResult_t;

/** The type of an element. */
typedef enum {
  ncclInt8,
  ncclUint8,
  ncclInt32,
  ncclUint32,
  ncclInt64,
  ncclUint64,
  ncclFloat16,
  ncclFloat32,
  ncclFloat64,
  ncclBfloat16,
  ncclFloat8e4m3,
  ncclFloat8e5m2,
  ncclNumTypes,
  ncclChar = ncclInt8,
  ncclInt = ncclInt32,
  ncclHalf = ncclFloat16,
  ncclFloat = ncclFloat32,
  ncclDouble = ncclFloat64
} ncclDataType_t;

/** An operation. Those from ncclNumOps on come from ncclRedOpCreatePreMulSum. */
typedef enum {
  ncclSum,
  ncclProd,
  ncclMax,
  ncclMin,
  ncclAvg,
  ncclNumOps,
  ncclMaxRedOp = INT_MAX
} ncclRedOp_t;

/** When a factor is read: as each call runs on the GPU, or at once on the host. */
typedef enum { ncclScalarDevice, ncclScalarHostImmediate } ncclScalarResidence_t;

/** What a field of ncclConfig_t or ncclSimInfo_t holds until it is set. */
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_UNDEF_FLOAT (-1.0F)

/** The colour of a rank that joins no part of a split. */
#define NCCL_SPLIT_NOCOLOR (-1)

/** Whether a shrink first ends the old communicator's calls. */
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1

/** Flags and hints that are accepted, and change nothing. */
#define NCCL_WIN_DEFAULT 0
#define NCCL_WIN_COLL_SYMMETRIC 1
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096
#define NCCL_CTA_POLICY_DEFAULT 0
#define NCCL_CTA_POLICY_EFFICIENCY 1
#define NCCL_CTA_POLICY_ZERO 2
#define NCCL_REVOKE_DEFAULT 0

/** The settings of a communicator, of which `blocking` and `maxCTAs` have an effect. */
typedef struct ncclConfig_v22800 {
  size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
  int cgaClusterSize;
  int minCTAs;
  int maxCTAs;
  const char* netName;
  int splitShare;
  int trafficClass;
  const char* commName;
  int collnetEnable;
  int CTAPolicy;
  int shrinkShare;
  int nvlsCTAs;
  int nChannelsPerNetPeer;
  int nvlinkCentricSched;
} ncclConfig_t;

/** Every ncclConfig_t starts as this. */
#define NCCL_CONFIG_INITIALIZER \
  {sizeof(ncclConfig_t),        \
   0xcafebeef,                  \
   NCCL_VERSION_CODE,           \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   NULL,                        \
   INT_MIN,                     \
   INT_MIN,                     \
   NULL,                        \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN}

/** The argument of ncclGroupSimulateEnd. */
typedef struct ncclSimInfo_v22200 {
  size_t size;
  unsigned magic;
  unsigned version;
  float estimatedTime;
} ncclSimInfo_t;

/** Every ncclSimInfo_t starts as this. */
#define NCCL_SIM_INFO_INITIALIZER \
  {sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT}

/* Every function has a second name with a leading p, for profilers that replace the first. */
#define PLENUM_NCCL_DECLARE(result, name, parameters) \
  result name parameters;                             \
  result p##name parameters

/* clang-format off */

/** Gives NCCL_VERSION_CODE. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclGetVersion, (int* version));
/** A few words for a result. */
PLENUM_NCCL_DECLARE(const char*, ncclGetErrorString, (ncclResult_t result));
/** The cause of this process's last failure. The text lasts until the thread asks again. */
PLENUM_NCCL_DECLARE(const char*, ncclGetLastError, (ncclComm_t comm));
/** Reads NCCL_DEBUG and NCCL_DEBUG_FILE anew. */
PLENUM_NCCL_DECLARE(void, ncclResetDebugInit, (void));

/** Starts a rendezvous in this process, for one communicator. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclGetUniqueId, (ncclUniqueId* id));
/** Joins as one rank, on the current GPU. One thread joins several ranks inside a group. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommInitRank,
    (ncclComm_t* comm, int ranks, ncclUniqueId id, int rank));
/** The same with settings, which may be null. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommInitRankConfig,
    (ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config));
/** The same with several ids, which all ranks pass in one order. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommInitRankScalable,
    (ncclComm_t* comm, int ranks, int rank, int id_count, ncclUniqueId* ids, ncclConfig_t* config));
/** Makes all ranks in this process. Without `devices`, rank r takes GPU r modulo their number. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommInitAll,
    (ncclComm_t* comms, int ranks, const int* devices));
/** Makes a communicator of the ranks that pass one colour, ordered by key. All ranks call it. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommSplit,
    (ncclComm_t comm, int color, int key, ncclComm_t* part, ncclConfig_t* config));
/** Makes a communicator of all ranks but the excluded, which make no call. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommShrink,
    (ncclComm_t comm, int* excluded, int excluded_count, ncclComm_t* rest, ncclConfig_t* config,
     int flags));

/** Waits for this rank's calls. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommFinalize, (ncclComm_t comm));
/** Waits for them, and frees this rank. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommDestroy, (ncclComm_t comm));
/** Frees this rank, from any thread. If it has a call under way, that fails on all ranks. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommAbort, (ncclComm_t comm));

/** Gives ncclSuccess, ncclInProgress, or why the communicator has failed. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t* state));
/** Gives the number of ranks. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommCount, (ncclComm_t comm, int* ranks));
/** Gives this rank's GPU. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommCuDevice, (ncclComm_t comm, int* device));
/** Gives this rank's number. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommUserRank, (ncclComm_t comm, int* rank));

/** Allocates memory on the current GPU that a window can share. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclMemAlloc, (void** memory, size_t bytes));
/** Frees it. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclMemFree, (void* memory));
/** Gives a handle for memory of this rank's. Calls run as they would without it. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommRegister,
    (ncclComm_t comm, void* memory, size_t bytes, void** handle));
/** Ends that handle. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommDeregister, (ncclComm_t comm, void* handle));
/** Lets the other processes use memory in place. All ranks call it. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommWindowRegister,
    (ncclComm_t comm, void* memory, size_t bytes, ncclWindow_t* window, int flags));
/** Ends that. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t window));

/** Makes a sum that first multiplies this rank's elements by a factor of their type. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclRedOpCreatePreMulSum,
    (ncclRedOp_t* op, void* factor, ncclDataType_t type, ncclScalarResidence_t residence,
     ncclComm_t comm));
/** Ends it. Calls that have been made with it, in an open group too, still run. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclRedOpDestroy, (ncclRedOp_t op, ncclComm_t comm));

/* A count is that of one rank's block, in elements. */

/** Reduces `in` over all ranks into every rank's `out`. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclAllReduce,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
     cudaStream_t stream));
/** Reduces `in` over all ranks into the root's `out`. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclReduce,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
     ncclComm_t comm, cudaStream_t stream));
/** Gives rank r the reduction of block r of all ranks' `in`. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclReduceScatter,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
     cudaStream_t stream));
/** Copies the root's `in` to every rank's `out`. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclBroadcast,
    (const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
     cudaStream_t stream));
/** The same, in place. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclBcast,
    (void* inout, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
     cudaStream_t stream));
/** Lays every rank's `in` side by side in every rank's `out`. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclAllGather,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
     cudaStream_t stream));
/** Lays every rank's `in` side by side in the root's `out`. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclGather,
    (const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
     cudaStream_t stream));
/** Gives rank r block r of the root's `in`. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclScatter,
    (const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
     cudaStream_t stream));
/** Copies block r of `in` to this rank's block of the `out` of rank r. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclAlltoAll,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
     cudaStream_t stream));
/** Sends `in` to a peer, which receives as many bytes. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclSend,
    (const void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
     cudaStream_t stream));
/** Receives the next message from a peer. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclRecv,
    (void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream));

/** Holds back this thread's calls. Groups nest. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclGroupStart, (void));
/** Issues them together if it ends the outermost group, or none if one has been refused. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclGroupEnd, (void));

/** Not offered: ends a group, drops its calls, and fails. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclGroupSimulateEnd, (ncclSimInfo_t* info));
/** Not offered: fails. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommRevoke, (ncclComm_t comm, int flags));

/* clang-format on */

#undef PLENUM_NCCL_DECLARE

#if defined(__cplusplus)
}
#endif
/* NOLINTEND(modernize-*, readability-*) */

#endif
