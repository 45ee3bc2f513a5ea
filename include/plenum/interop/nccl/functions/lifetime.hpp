#pragma once

#include <plenum/interop/nccl/calls.hpp>
#include <plenum/interop/nccl/encryption.hpp>
#include <plenum/interop/nccl/functions/define.hpp>
#include <plenum/interop/nccl/group.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/lifetime.hpp>
#include <plenum/interop/nccl/results.hpp>
#include <plenum/interop/nccl/windows.hpp>

#include <cstddef>
#include <iterator>

// The C functions that create and destroy communicators and their memory.
// NOLINTBEGIN(misc-definitions-in-headers, *-naming, *-macro-parentheses)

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
                                   "in progress",
                                   "timeout"};
  const int number = plenum_detail_nccl::number_of(result);
  return number >= 0 && number < std::ssize(texts) ? texts[number] : "unknown result";
}

PLENUM_NCCL_DEFINE(const char*, ncclGetLastError, (ncclComm_t /*comm*/)) {
  static thread_local plenum_detail_nccl::error_text copy;
  plenum_detail_nccl::guarded([] { copy = plenum_detail_nccl::log::get().last_error(); });
  return copy.c_str();
}

PLENUM_NCCL_DEFINE(void, ncclResetDebugInit, ()) {
  plenum_detail_nccl::guarded([] { plenum_detail_nccl::log::get().read_settings(); });
}

void ncclResetDebugInitInternal() { pncclResetDebugInit(); }

PLENUM_NCCL_DEFINE(ncclResult_t, ncclSetEncryption, (const ncclEncryptionConfig_t* config)) {
  return plenum_detail_nccl::guarded(
      [&] { plenum_detail_nccl::encryption_choice::get().set(config); });
}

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

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommGetUniqueId, (ncclComm_t comm, ncclUniqueId* id)) {
  return plenum_detail_nccl::guarded([&] {
    ncclUniqueId& place = plenum_detail_nccl::required(id, "the id");
    place = plenum_detail_nccl::create_growth_id(comm);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommGrow,
                   (ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank, ncclComm_t* grown,
                    ncclConfig_t* config)) {
  return plenum_detail_nccl::group::attempt([&] {
    return comm == nullptr ? plenum_detail_nccl::join_growing(grown, ranks, rank, id, config)
                           : plenum_detail_nccl::grow(comm, ranks, id, rank, grown, config);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommRevoke, (ncclComm_t comm, int flags)) {
  return plenum_detail_nccl::group::attempt(
      [&] { return comm == nullptr ? ncclSuccess : plenum_detail_nccl::revoke(comm, flags); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommFinalize, (ncclComm_t comm)) {
  return plenum_detail_nccl::group::attempt(
      [&] { return comm == nullptr ? ncclSuccess : plenum_detail_nccl::finalize(comm); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommSuspend, (ncclComm_t comm, int flags)) {
  return plenum_detail_nccl::group::attempt(
      [&] { return plenum_detail_nccl::suspend(comm, flags); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommResume, (ncclComm_t comm)) {
  return plenum_detail_nccl::group::attempt([&] { return plenum_detail_nccl::resume(comm); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommDestroy, (ncclComm_t comm)) {
  return plenum_detail_nccl::guarded([&] { plenum_detail_nccl::destroy(comm); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommAbort, (ncclComm_t comm)) {
  return plenum_detail_nccl::guarded([&] {
    if (comm != nullptr) plenum_detail_nccl::comm_state::take(comm)->abort();
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t* state)) {
  return plenum_detail_nccl::guarded([&] {
    const auto target = plenum_detail_nccl::comm_state::of(comm);
    ncclResult_t& place = plenum_detail_nccl::required(state, "the state");
    place =
        plenum_detail_nccl::guarded([&] { return target->poll() ? ncclSuccess : ncclInProgress; });
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclMemAlloc, (void** memory, size_t bytes)) {
  return plenum_detail_nccl::guarded([&] {
    void*& place = plenum_detail_nccl::required(memory, "the address") = nullptr;
    if (bytes != 0) place = plenum_detail_nccl::allocate_shareable(bytes);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclMemFree, (void* memory)) {
  return plenum_detail_nccl::guarded([&] {
    if (memory != nullptr) plenum_detail_nccl::release_shareable(memory);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommRegister,
                   (ncclComm_t comm, void* memory, size_t bytes, void** handle)) {
  return plenum_detail_nccl::guarded([&] {
    void*& place = plenum_detail_nccl::required(handle, "the handle") = nullptr;
    plenum::detail::check_address("registered memory", memory, bytes, 1, 1);
    place = plenum_detail_nccl::add_registration(comm, memory, bytes);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommDeregister, (ncclComm_t comm, void* handle)) {
  return plenum_detail_nccl::guarded(
      [&] { plenum_detail_nccl::end_registration(comm, handle, false); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommWindowRegister,
                   (ncclComm_t comm, void* memory, size_t bytes, ncclWindow_t* window,
                    int /*flags*/)) {
  return plenum_detail_nccl::group::attempt([&] {
    ncclWindow_t& place = plenum_detail_nccl::required(window, "the window") = nullptr;
    plenum::detail::check_address("window", memory, bytes, 1, 1);
    return plenum_detail_nccl::add_window(comm, memory, bytes, place);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t window)) {
  return plenum_detail_nccl::guarded(
      [&] { plenum_detail_nccl::end_registration(comm, window, true); });
}

}  // extern "C"

// NOLINTEND(misc-definitions-in-headers, *-naming, *-macro-parentheses)
