#pragma once

#include <plenum/interop/nccl/calls.hpp>
#include <plenum/interop/nccl/group.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/lifetime.hpp>
#include <plenum/interop/nccl/results.hpp>

#include <cstddef>
#include <iterator>

// The C functions, which one file of a program compiles.
// NOLINTBEGIN(misc-definitions-in-headers, *-naming, *-macro-parentheses)

// A profiler may replace the first name, and call the second.
#define PLENUM_NCCL_DEFINE(result, name, parameters)           \
  [[gnu::weak, gnu::alias("p" #name)]] result name parameters; \
  result p##name parameters

namespace plenum::detail::nccl {

using code = collective_code;

inline ncclResult_t ask(ncclComm_t comm, int* answer, int (rank_state::*query)() const) noexcept {
  return guarded([&] {
    const auto subject = member::of(comm);
    required(answer, "the answer") = (*access::state(subject->made()).*query)();
  });
}

[[noreturn]] inline void lack_device_api() {
  misuse("plenum does not offer NCCL's device API; use NVIDIA's library for this program");
}

/// `ncclTeam_t`.
struct team {
  int size;
  int rank;
  int stride;
};

}  // namespace plenum::detail::nccl

namespace plenum_detail_nccl = plenum::detail::nccl;

extern "C" {

PLENUM_NCCL_DEFINE(ncclResult_t, ncclGetVersion, (int* version)) {
  return plenum_detail_nccl::guarded(
      [&] { plenum_detail_nccl::required(version, "the version") = NCCL_VERSION_CODE; });
}

PLENUM_NCCL_DEFINE(const char*, ncclGetErrorString, (ncclResult_t result)) {
  constexpr const char* texts[] = {"no error",
                                   "unhandled cuda error (ncclGetLastError says more)",
                                   "unhandled system error (ncclGetLastError says more)",
                                   "internal error",
                                   "invalid argument (ncclGetLastError says more)",
                                   "invalid usage (ncclGetLastError says more)",
                                   "a rank is gone or silent (ncclGetLastError says which)",
                                   "in progress"};
  const int number = plenum_detail_nccl::number_of(result);
  return number >= 0 && number < std::ssize(texts) ? texts[number] : "unknown result";
}

PLENUM_NCCL_DEFINE(const char*, ncclGetLastError, (ncclComm_t /*comm*/)) {
  static thread_local char copy[2048];
  plenum_detail_nccl::guarded([] {
    copy[plenum_detail_nccl::log::get().last_error().copy(copy, sizeof(copy) - 1)] = '\0';
  });
  return copy;
}

PLENUM_NCCL_DEFINE(void, ncclResetDebugInit, ()) {
  plenum_detail_nccl::guarded([] { plenum_detail_nccl::log::get().read_settings(); });
}

void ncclResetDebugInitInternal() { pncclResetDebugInit(); }

PLENUM_NCCL_DEFINE(ncclResult_t, ncclGetUniqueId, (ncclUniqueId * id)) {
  return plenum_detail_nccl::guarded([&] {
    ncclUniqueId& place = plenum_detail_nccl::required(id, "the id");
    place = plenum_detail_nccl::create_id();
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommInitRankScalable,
                   (ncclComm_t * comm, int ranks, int rank, int id_count, ncclUniqueId* ids,
                    ncclConfig_t* config)) {
  return plenum_detail_nccl::group::attempt(
      [&] { return plenum_detail_nccl::join(comm, ranks, rank, ids, id_count, config); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommInitRankConfig,
                   (ncclComm_t * comm, int ranks, ncclUniqueId id, int rank,
                    ncclConfig_t* config)) {
  return pncclCommInitRankScalable(comm, ranks, rank, 1, &id, config);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommInitRank,
                   (ncclComm_t * comm, int ranks, ncclUniqueId id, int rank)) {
  return pncclCommInitRankScalable(comm, ranks, rank, 1, &id, nullptr);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommInitAll,
                   (ncclComm_t * comms, int ranks, const int* devices)) {
  return plenum_detail_nccl::guarded([&] { plenum_detail_nccl::join_all(comms, ranks, devices); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommSplit,
                   (ncclComm_t comm, int color, int key, ncclComm_t* part, ncclConfig_t* config)) {
  return plenum_detail_nccl::group::attempt(
      [&] { return plenum_detail_nccl::split(comm, color, key, part, config); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommShrink,
                   (ncclComm_t comm, int* excluded, int excluded_count, ncclComm_t* rest,
                    ncclConfig_t* config, int flags)) {
  return plenum_detail_nccl::group::attempt([&] {
    return plenum_detail_nccl::shrink(comm, excluded, excluded_count, rest, config, flags);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommFinalize, (ncclComm_t comm)) {
  return plenum_detail_nccl::group::attempt(
      [&] { return comm == nullptr ? ncclSuccess : plenum_detail_nccl::finalize(comm); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommDestroy, (ncclComm_t comm)) {
  return plenum_detail_nccl::guarded([&] { plenum_detail_nccl::destroy(comm); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommAbort, (ncclComm_t comm)) {
  return plenum_detail_nccl::guarded([&] {
    if (comm != nullptr) plenum_detail_nccl::member::take(comm)->abort();
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t* state)) {
  return plenum_detail_nccl::guarded([&] {
    const auto subject = plenum_detail_nccl::member::of(comm);
    ncclResult_t& place = plenum_detail_nccl::required(state, "the state");
    place =
        plenum_detail_nccl::guarded([&] { return subject->poll() ? ncclSuccess : ncclInProgress; });
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommCount, (ncclComm_t comm, int* ranks)) {
  return plenum_detail_nccl::ask(comm, ranks, &plenum::detail::rank_state::size);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommCuDevice, (ncclComm_t comm, int* device)) {
  return plenum_detail_nccl::ask(comm, device, &plenum::detail::rank_state::device);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommUserRank, (ncclComm_t comm, int* rank)) {
  return plenum_detail_nccl::ask(comm, rank, &plenum::detail::rank_state::rank);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclMemAlloc, (void** memory, size_t bytes)) {
  return plenum_detail_nccl::guarded([&] {
    void*& place = plenum_detail_nccl::required(memory, "the address") = nullptr;
    if (bytes != 0) place = plenum_detail_nccl::allocate(bytes);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclMemFree, (void* memory)) {
  return plenum_detail_nccl::guarded([&] {
    if (memory != nullptr) plenum_detail_nccl::release(memory);
  });
}

// A rank calls it alone, and memory is mapped only by all at once.
PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommRegister,
                   (ncclComm_t comm, void* memory, size_t bytes, void** handle)) {
  return plenum_detail_nccl::guarded([&] {
    void*& place = plenum_detail_nccl::required(handle, "the handle") = nullptr;
    plenum::detail::check_address("registered memory", memory, bytes, 1, 1);
    plenum_detail_nccl::add_registration(*plenum_detail_nccl::member::of(comm), place);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommDeregister, (ncclComm_t comm, void* handle)) {
  return plenum_detail_nccl::guarded([&] { plenum_detail_nccl::end_registration(comm, handle); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommWindowRegister,
                   (ncclComm_t comm, void* memory, size_t bytes, ncclWindow_t* window,
                    int /*flags*/)) {
  return plenum_detail_nccl::group::attempt(
      [&] { return plenum_detail_nccl::open_window(comm, memory, bytes, window); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t window)) {
  return plenum_detail_nccl::guarded([&] { plenum_detail_nccl::end_registration(comm, window); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclRedOpCreatePreMulSum,
                   (ncclRedOp_t * op, void* factor, ncclDataType_t type,
                    ncclScalarResidence_t residence, ncclComm_t comm)) {
  return plenum_detail_nccl::guarded([&] {
    ncclRedOp_t& place = plenum_detail_nccl::required(op, "the operation");
    place = plenum_detail_nccl::create_factor(*plenum_detail_nccl::member::of(comm), factor, type,
                                              plenum_detail_nccl::number_of(residence));
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclRedOpDestroy, (ncclRedOp_t op, ncclComm_t comm)) {
  return plenum_detail_nccl::guarded(
      [&] { plenum_detail_nccl::destroy_factor(comm, plenum_detail_nccl::number_of(op)); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclAllReduce,
                   (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                    ncclComm_t comm, cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::all_reduce, in, out, count, type, comm, stream, op});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclReduce,
                   (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                    int root, ncclComm_t comm, cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::reduce, in, out, count, type, comm, stream, op, root});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclReduceScatter,
                   (const void* in, void* out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                    ncclComm_t comm, cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::reduce_scatter, in, out, count, type, comm, stream, op});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclBroadcast,
                   (const void* in, void* out, size_t count, ncclDataType_t type, int root,
                    ncclComm_t comm, cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::broadcast, in, out, count, type, comm, stream, {}, root});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclBcast,
                   (void* inout, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                    cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::broadcast, inout, inout, count, type, comm, stream, {}, root});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclAllGather,
                   (const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
                    cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::all_gather, in, out, count, type, comm, stream});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclGather,
                   (const void* in, void* out, size_t count, ncclDataType_t type, int root,
                    ncclComm_t comm, cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::gather, in, out, count, type, comm, stream, {}, root});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclScatter,
                   (const void* in, void* out, size_t count, ncclDataType_t type, int root,
                    ncclComm_t comm, cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::scatter, in, out, count, type, comm, stream, {}, root});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclAlltoAll,
                   (const void* in, void* out, size_t count, ncclDataType_t type, ncclComm_t comm,
                    cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::all_to_all, in, out, count, type, comm, stream});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclSend,
                   (const void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                    cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::message, in, nullptr, count, type, comm, stream, {}, peer, true});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclRecv,
                   (void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                    cudaStream_t stream)) {
  return plenum_detail_nccl::issue(
      {plenum_detail_nccl::code::message, nullptr, out, count, type, comm, stream, {}, peer});
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclGroupStart, ()) {
  return plenum_detail_nccl::guarded(plenum_detail_nccl::group::open);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclGroupEnd, ()) {
  return plenum_detail_nccl::guarded(plenum_detail_nccl::group::close);
}

// What is not offered is still defined, or a preloaded library would leave it to NVIDIA's.

PLENUM_NCCL_DEFINE(ncclResult_t, ncclGroupSimulateEnd, (ncclSimInfo_t* /*info*/)) {
  const ncclResult_t refusal = plenum_detail_nccl::group::attempt([] {
    plenum_detail_nccl::misuse(
        "plenum does not estimate a group's time; call ncclGroupEnd and measure it");
  });
  pncclGroupEnd();
  return refusal;
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommRevoke, (ncclComm_t /*comm*/, int /*flags*/)) {
  return plenum_detail_nccl::guarded([] {
    plenum_detail_nccl::misuse(
        "plenum does not revoke; call ncclCommAbort, or ncclCommShrink with NCCL_SHRINK_ABORT");
  });
}

#define PLENUM_NCCL_LACK(result, name, answer)                        \
  PLENUM_NCCL_DEFINE(result, name, ()) {                              \
    plenum_detail_nccl::guarded(plenum_detail_nccl::lack_device_api); \
    return answer;                                                    \
  }

// These read no argument, and C's names do not depend on them.
PLENUM_NCCL_LACK(ncclResult_t, ncclDevCommCreate, ncclInvalidUsage)
PLENUM_NCCL_LACK(ncclResult_t, ncclDevCommDestroy, ncclInvalidUsage)
PLENUM_NCCL_LACK(ncclResult_t, ncclGinBarrierCreateRequirement, ncclInvalidUsage)
PLENUM_NCCL_LACK(ncclResult_t, ncclLsaBarrierCreateRequirement, ncclInvalidUsage)
PLENUM_NCCL_LACK(ncclResult_t, ncclLLA2ACreateRequirement, ncclInvalidUsage)
PLENUM_NCCL_LACK(int, ncclLLA2ACalcSlots, 0)
PLENUM_NCCL_LACK(int, ncclTeamRankToLsa, -1)
PLENUM_NCCL_LACK(int, ncclTeamRankToWorld, -1)
PLENUM_NCCL_LACK(plenum_detail_nccl::team, ncclTeamLsa, {})
PLENUM_NCCL_LACK(plenum_detail_nccl::team, ncclTeamRail, {})
PLENUM_NCCL_LACK(plenum_detail_nccl::team, ncclTeamWorld, {})

}  // extern "C"

#undef PLENUM_NCCL_LACK
#undef PLENUM_NCCL_DEFINE
// NOLINTEND(misc-definitions-in-headers, *-naming, *-macro-parentheses)
