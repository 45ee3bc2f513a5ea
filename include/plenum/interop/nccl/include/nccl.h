/* The NCCL interface of plenum: names, values and layouts that are binary compatible with NVIDIA's
 * library. docs/nccl.md says where the two differ. */

#ifndef NCCL_H_
#define NCCL_H_

/* NOLINTBEGIN(modernize-*, readability-*): it is C, with the names that programs know. */
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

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
typedef struct CUevent_st* cudaEvent_t;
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
  ncclTimeout, /**< Never returned: a timeout is ncclRemoteError. */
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

/** The second field of every struct that has an initializer. */
#define NCCL_API_MAGIC 0xcafebeef

/** The colour of a rank that joins no part of a split. */
#define NCCL_SPLIT_NOCOLOR (-1)

/** Whether a shrink first ends the old communicator's calls. */
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1

/** Flags and hints that are accepted, and change nothing. */
#define NCCL_WIN_DEFAULT 0
#define NCCL_WIN_COLL_SYMMETRIC 1
#define NCCL_WIN_STRICT_ORDERING 2
#define NCCL_WIN_GIN_ONLY 4
#define NCCL_WIN_CFT_COUNTED 8
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096
#define NCCL_CTA_POLICY_DEFAULT 0
#define NCCL_CTA_POLICY_EFFICIENCY 1
#define NCCL_CTA_POLICY_ZERO 2
#define NCCL_REVOKE_DEFAULT 0
#define NCCL_SUSPEND_MEM 1

/** Values for fields of ncclConfig_t that change nothing. */
typedef enum {
  ncclHostCftDefault = INT_MIN,
  ncclHostCftEnable = 1,
  ncclHostCftDisable,
  ncclHostCftFallback
} ncclHostCftMode_t;
typedef enum {
  ncclNvlsHostModeDefault = INT_MIN,
  ncclNvlsHostModeEnable = 0,
  ncclNvlsHostModeDisableTransport,
  ncclNvlsHostModeDisableSymmetricMultimem,
  ncclNvlsHostModeDisable = INT_MAX
} ncclNvlsHostMode_t;

/** The settings of a communicator, of which `blocking` and `maxCTAs` have an effect. */
typedef struct ncclConfig_v23100 {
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
  int graphUsageMode;
  int numRmaCtx;
  int maxP2pPeers;
  int graphStreamOrdering;
  int launchOrderImplicit;
  int numRmaSig;
  int rmaEagerInit;
  int hostCftMode;
  int nvlsHostMode;
} ncclConfig_t;

/* clang-format off */
/** Every ncclConfig_t starts as this. */
#define NCCL_CONFIG_INITIALIZER                                                        \
  {sizeof(ncclConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE,                            \
   INT_MIN, INT_MIN, INT_MIN, INT_MIN, NULL, INT_MIN, INT_MIN, NULL, INT_MIN, INT_MIN, \
   INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN,    \
   INT_MIN, INT_MIN, INT_MIN, INT_MIN}
/* clang-format on */

/** A list of options for one vendor's library or another's. plenum has none. */
typedef struct ncclConfigExt {
  struct ncclConfigExt* next;
  struct {
    int vendorId;
    int optionId;
  } key;
  union {
    int i;
    const char* s;
    void* raw;
  } val;
} ncclConfigExt_t;

/** The settings of one collective. `maxCTAs`, which all ranks pass alike, lowers the
 * communicator's, and `launchCompletionEvent` is recorded just ahead of the launch. The rest change
 * nothing. */
typedef struct ncclCollConfig_v23200 {
  size_t size;
  unsigned magic;
  unsigned version;
  ncclConfigExt_t* ext;
  int minCTAs;
  int maxCTAs;
  int nvlsCTAs;
  int cgaClusterSize;
  const char* algSelection;
  int forceAlgSelection;
  int CTAPolicy;
  uint64_t userProfilerTag;
  cudaEvent_t launchCompletionEvent;
} ncclCollConfig_t;

/* clang-format off */
/** Every ncclCollConfig_t starts as this. */
#define NCCL_COLLCONFIG_INITIALIZER                             \
  {sizeof(ncclCollConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, \
   NULL, INT_MIN, INT_MIN, INT_MIN, INT_MIN, NULL, 1, INT_MIN, 0, NULL}
/* clang-format on */

/** The argument of ncclSetEncryption, and its modes. */
typedef enum { NCCL_ENCRYPTION_MODE_NONE, NCCL_ENCRYPTION_MODE_PSK } ncclEncryptionMode_t;
typedef struct ncclEncryptionConfig_v23200 {
  size_t size;
  unsigned magic;
  unsigned version;
  int mode;
  const char* psk;
} ncclEncryptionConfig_t;

/** Every ncclEncryptionConfig_t starts as this. */
#define NCCL_ENCRYPTION_CONFIG_INITIALIZER \
  {sizeof(ncclEncryptionConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, 0, NULL}

/** What ncclCommMemStats is to give. The second is 0 or 1, and the others are bytes. */
typedef enum {
  ncclStatGpuMemSuspend,
  ncclStatGpuMemSuspended,
  ncclStatGpuMemPersist,
  ncclStatGpuMemTotal
} ncclCommMemStat_t;

/** An argument of ncclWaitSignal. */
typedef struct {
  int opCnt;
  int peer;
  int sigIdx;
  int ctx;
} ncclWaitSignalDesc_t;

/** One of NCCL's environment variables that plenum reads. */
typedef struct ncclParamHandle* ncclParamHandle_t;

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
/** The cause of this thread's last failure if it has not asked since, and otherwise of this
 *  process's. The text lasts until the thread asks again. */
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
/** Makes the id for one ncclCommGrow. This process must live until the ranks have joined. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommGetUniqueId, (ncclComm_t comm, ncclUniqueId* id));
/** Makes a communicator of `ranks`. Old ranks pass `comm` and rank -1, and at least one of them the
 *  id. New ranks pass a null `comm`, the id, and a rank above the old ones. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommGrow,
    (ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank, ncclComm_t* grown,
     ncclConfig_t* config));
/** Ends the calls in progress, and refuses new ones. The communicator can still be split, shrunk,
 *  grown and destroyed. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommRevoke, (ncclComm_t comm, int flags));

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
/** Gives the bytes of GPU memory that this rank holds. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommMemStats,
    (ncclComm_t comm, ncclCommMemStat_t which, uint64_t* answer));

/** Allocates memory on the current GPU that a window can share. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclMemAlloc, (void** memory, size_t bytes));
/** Frees it. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclMemFree, (void* memory));
/** Gives a handle for memory of this rank's. Other processes then use it in place. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommRegister,
    (ncclComm_t comm, void* memory, size_t bytes, void** handle));
/** Ends that handle. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommDeregister, (ncclComm_t comm, void* handle));
/** Lets the other processes use memory in place. All ranks call it. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommWindowRegister,
    (ncclComm_t comm, void* memory, size_t bytes, ncclWindow_t* window, int flags));
/** Ends that. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t window));
/** Gives the memory that a window was made of. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclWinGetUserPtr,
    (ncclComm_t comm, ncclWindow_t window, void** memory));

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

/* The same, each with settings, which may be null. */

PLENUM_NCCL_DECLARE(ncclResult_t, ncclAllReduceConfig,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
     cudaStream_t stream, const ncclCollConfig_t* config));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclReduceConfig,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
     ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclReduceScatterConfig,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
     cudaStream_t stream, const ncclCollConfig_t* config));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclBroadcastConfig,
    (const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
     cudaStream_t stream, const ncclCollConfig_t* config));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclAllGatherConfig,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
     cudaStream_t stream, const ncclCollConfig_t* config));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclGatherConfig,
    (const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
     cudaStream_t stream, const ncclCollConfig_t* config));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclScatterConfig,
    (const void* in, void* out, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
     cudaStream_t stream, const ncclCollConfig_t* config));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclAlltoAllConfig,
    (const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
     cudaStream_t stream, const ncclCollConfig_t* config));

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

/** Gives the names of the parameters. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetAllParameterKeys, (const char*** names, int* count));
/** Gives the text of one, which lasts until the thread asks again. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetParameter,
    (const char* name, const char** value, int* length));
/** Gives its handle. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamBind, (ncclParamHandle_t* handle, const char* name));
/** Gives its text, which lasts until the thread asks again. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetStr, (ncclParamHandle_t handle, const char** value));
/** Copies its text, with the final zero. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGet,
    (ncclParamHandle_t handle, void* value, int room, int* length));
/** These fail, since all parameters are text. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetI8, (ncclParamHandle_t handle, int8_t* value));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetI16, (ncclParamHandle_t handle, int16_t* value));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetI32, (ncclParamHandle_t handle, int32_t* value));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetI64, (ncclParamHandle_t handle, int64_t* value));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetU8, (ncclParamHandle_t handle, uint8_t* value));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetU16, (ncclParamHandle_t handle, uint16_t* value));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetU32, (ncclParamHandle_t handle, uint32_t* value));
PLENUM_NCCL_DECLARE(ncclResult_t, ncclParamGetU64, (ncclParamHandle_t handle, uint64_t* value));
/** Writes all parameters to the log. */
PLENUM_NCCL_DECLARE(void, ncclParamDumpAll, (void));

/** Applies to the ids and communicators that this process makes from now on. With
 * NCCL_ENCRYPTION_MODE_PSK, ranks must also know `psk`, a string of at least 32 characters.
 * NCCL_ENCRYPTION_MODE_NONE turns encryption off. NULL restores the default, which is to encrypt
 * TCP between machines with the job's own secret. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclSetEncryption, (const ncclEncryptionConfig_t* config));
/** Not offered: ends a group, drops its calls, and fails. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclGroupSimulateEnd, (ncclSimInfo_t* info));

/** Frees the scratch memory, after this rank's calls have ended. All ranks call it. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommSuspend, (ncclComm_t comm, int flags));
/** Allocates it again, so that calls can go on. All ranks call it. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclCommResume, (ncclComm_t comm));

/** Copies `in` to the window of `peer`, from byte `offset` on, and then signals that peer. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclPutSignal,
    (const void* in, size_t count, ncclDataType_t type, int peer, ncclWindow_t window,
     size_t offset, int signal, int context, unsigned flags, ncclComm_t comm, cudaStream_t stream));
/** Only signals. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclSignal,
    (int peer, int signal, int context, unsigned flags, ncclComm_t comm, cudaStream_t stream));
/** Makes the stream wait for further signals, and for the puts before those. */
PLENUM_NCCL_DECLARE(ncclResult_t, ncclWaitSignal,
    (int count, ncclWaitSignalDesc_t* signals, ncclComm_t comm, cudaStream_t stream));

/* clang-format on */

#undef PLENUM_NCCL_DECLARE

#if defined(__cplusplus)
}
#endif
/* NOLINTEND(modernize-*, readability-*) */

#endif
