#pragma once

#include <plenum/interop/nccl/calls.hpp>
#include <plenum/interop/nccl/functions/define.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/queries.hpp>
#include <plenum/interop/nccl/results.hpp>

#include <cstdint>
#include <iterator>
#include <string>

// The C functions that answer questions.
// NOLINTBEGIN(misc-definitions-in-headers, *-naming, *-macro-parentheses)

extern "C" {

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommCount, (ncclComm_t comm, int* ranks)) {
  return plenum_detail_nccl::ask(comm, ranks, &plenum::detail::rank_state::size);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommCuDevice, (ncclComm_t comm, int* device)) {
  return plenum_detail_nccl::ask(comm, device, &plenum::detail::rank_state::device);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommUserRank, (ncclComm_t comm, int* rank)) {
  return plenum_detail_nccl::ask(comm, rank, &plenum::detail::rank_state::rank);
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommQueryProperties,
                   (ncclComm_t comm, plenum_detail_nccl::properties* answer)) {
  return plenum_detail_nccl::guarded([&] { plenum_detail_nccl::query_properties(comm, answer); });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclCommMemStats,
                   (ncclComm_t comm, ncclCommMemStat_t which, uint64_t* answer)) {
  return plenum_detail_nccl::guarded([&] {
    uint64_t& place = plenum_detail_nccl::required(answer, "the answer");
    place = plenum_detail_nccl::memory_statistic(comm, plenum_detail_nccl::number_of(which));
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclWinGetUserPtr,
                   (ncclComm_t comm, ncclWindow_t window, void** memory)) {
  return plenum_detail_nccl::guarded([&] {
    void*& place = plenum_detail_nccl::required(memory, "the address") = nullptr;
    place = plenum_detail_nccl::memory_of(comm, window);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclParamGetAllParameterKeys, (const char*** names, int* count)) {
  return plenum_detail_nccl::guarded([&] {
    plenum_detail_nccl::required(names, "the table") = plenum_detail_nccl::parameter_names;
    plenum_detail_nccl::required(count, "its length") =
        std::size(plenum_detail_nccl::parameter_names);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclParamBind, (ncclParamHandle_t * handle, const char* name)) {
  return plenum_detail_nccl::guarded([&] {
    ncclParamHandle_t& place = plenum_detail_nccl::required(handle, "the handle");
    place = plenum_detail_nccl::parameter_named(name);
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclParamGetParameter,
                   (const char* name, const char** value, int* length)) {
  return plenum_detail_nccl::guarded([&] {
    static thread_local std::string text;
    text = plenum_detail_nccl::value_of(plenum_detail_nccl::parameter_named(name));
    plenum_detail_nccl::required(value, "the value") = text.c_str();
    plenum_detail_nccl::required(length, "its length") = static_cast<int>(text.size());
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclParamGetStr, (ncclParamHandle_t handle, const char** value)) {
  return plenum_detail_nccl::guarded([&] {
    static thread_local std::string text;
    text = plenum_detail_nccl::value_of(handle);
    plenum_detail_nccl::required(value, "the value") = text.c_str();
  });
}

PLENUM_NCCL_DEFINE(ncclResult_t, ncclParamGet,
                   (ncclParamHandle_t handle, void* value, int room, int* length)) {
  return plenum_detail_nccl::guarded([&] {
    int& place = plenum_detail_nccl::required(length, "the length") = 0;
    place = plenum_detail_nccl::copy_value(handle, static_cast<char*>(value), room);
  });
}

#define PLENUM_NCCL_GET_INTEGER(name, type)                                                     \
  PLENUM_NCCL_DEFINE(ncclResult_t, name, (ncclParamHandle_t handle, type* /*value*/)) {         \
    return plenum_detail_nccl::guarded([&] { plenum_detail_nccl::throw_not_integer(handle); }); \
  }

PLENUM_NCCL_GET_INTEGER(ncclParamGetI8, int8_t)
PLENUM_NCCL_GET_INTEGER(ncclParamGetI16, int16_t)
PLENUM_NCCL_GET_INTEGER(ncclParamGetI32, int32_t)
PLENUM_NCCL_GET_INTEGER(ncclParamGetI64, int64_t)
PLENUM_NCCL_GET_INTEGER(ncclParamGetU8, uint8_t)
PLENUM_NCCL_GET_INTEGER(ncclParamGetU16, uint16_t)
PLENUM_NCCL_GET_INTEGER(ncclParamGetU32, uint32_t)
PLENUM_NCCL_GET_INTEGER(ncclParamGetU64, uint64_t)

#undef PLENUM_NCCL_GET_INTEGER

PLENUM_NCCL_DEFINE(void, ncclParamDumpAll, ()) {
  plenum_detail_nccl::guarded(plenum_detail_nccl::dump_parameters);
}

}  // extern "C"

// NOLINTEND(misc-definitions-in-headers, *-naming, *-macro-parentheses)
