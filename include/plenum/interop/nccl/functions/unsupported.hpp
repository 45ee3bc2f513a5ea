#pragma once

#include <plenum/interop/nccl/functions/define.hpp>
#include <plenum/interop/nccl/group.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/results.hpp>

#include <cstddef>

// The C functions that plenum does not offer. Each is still defined, or a program that is linked
// against it would not load. It fails, and `ncclGetLastError` says why.
// NOLINTBEGIN(misc-definitions-in-headers, *-naming, *-macro-parentheses)

namespace plenum::detail::nccl {

inline constexpr const char* no_device_api =
    "plenum does not offer NCCL's device API; use NVIDIA's library for this program";

inline ncclResult_t unsupported(const char* reason) noexcept {
  return guarded([&] { misuse(reason); });
}

/// Fails a call that a group would defer, so that the open group runs none of its calls.
inline ncclResult_t unsupported_in_group(const char* reason) noexcept {
  return group::attempt([&] { misuse(reason); });
}

/// `ncclTeam_t`.
struct team {
  int size;
  int rank;
  int stride;
};

}  // namespace plenum::detail::nccl

extern "C" {

PLENUM_NCCL_DEFINE(ncclResult_t, ncclGroupSimulateEnd, (ncclSimInfo_t* /*info*/)) {
  const ncclResult_t refusal = plenum_detail_nccl::unsupported_in_group(
      "plenum does not estimate a group's time; call ncclGroupEnd and measure it");
  pncclGroupEnd();
  return refusal;
}

// The device API. The stubs omit their parameters, which C linkage allows since none is read.
#define PLENUM_NCCL_UNSUPPORTED(result, name, answer)                   \
  PLENUM_NCCL_DEFINE(result, name, ()) {                                \
    plenum_detail_nccl::unsupported(plenum_detail_nccl::no_device_api); \
    return answer;                                                      \
  }

PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclDevCommCreate, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclDevCommDestroy, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclGetCftDeviceLeInfo, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclGetLsaDevicePointer, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclGetLsaMultimemDevicePointer, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclGetMultimemDeviceLeInfo, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclGetMultimemDevicePointer, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclGetPeerDeviceLeInfo, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclGetPeerDevicePointer, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclGinBarrierCreateRequirement, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclGinInboxA2ACreateRequirement, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclGinOutboxCreateRequirement, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclLLA2ACreateRequirement, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(ncclResult_t, ncclLsaBarrierCreateRequirement, ncclInvalidUsage)
PLENUM_NCCL_UNSUPPORTED(int, ncclLLA2ACalcSlots, 0)
PLENUM_NCCL_UNSUPPORTED(int, ncclTeamRankToLsa, -1)
PLENUM_NCCL_UNSUPPORTED(int, ncclTeamRankToWorld, -1)
PLENUM_NCCL_UNSUPPORTED(plenum_detail_nccl::team, ncclTeamCft, {})
PLENUM_NCCL_UNSUPPORTED(plenum_detail_nccl::team, ncclTeamCftMultimem, {})
PLENUM_NCCL_UNSUPPORTED(plenum_detail_nccl::team, ncclTeamLsa, {})
PLENUM_NCCL_UNSUPPORTED(plenum_detail_nccl::team, ncclTeamRail, {})
PLENUM_NCCL_UNSUPPORTED(plenum_detail_nccl::team, ncclTeamWorld, {})

#undef PLENUM_NCCL_UNSUPPORTED

}  // extern "C"

// NOLINTEND(misc-definitions-in-headers, *-naming, *-macro-parentheses)
