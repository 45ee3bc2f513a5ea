#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/interop/nccl/comm_state.hpp>
#include <plenum/interop/nccl/include/nccl.h>
#include <plenum/interop/nccl/log.hpp>
#include <plenum/interop/nccl/results.hpp>
#include <plenum/interop/nccl/settings.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

// What a program can ask about a communicator, and about the library's settings.

namespace plenum::detail::nccl {

inline ncclResult_t ask(ncclComm_t comm, int* answer, int (rank_state::*query)() const) noexcept {
  return guarded([&] {
    const auto target = comm_state::of(comm);
    required(answer, "the answer") = (*access::state(target->made()).*query)();
  });
}

/// The start of `ncclCommProperties_t`, which NVIDIA declares among its device-side headers. All
/// later fields are about the device API, and 0 says that it is absent.
struct properties {
  std::size_t size = 0;
  unsigned magic = 0;
  unsigned version = 0;
  int rank = 0;
  int ranks = 0;
  int device = 0;
  int nvml_device = -1;
  bool has_device_api = false;
  bool has_multimem = false;
  int network_kind = 0;
  int islands = 0;
  bool has_one_sided_calls = false;
  int rail_network_kind = 0;
  std::uint64_t hash = 0;
};

/// The caller's struct may be of an older or a newer version.
inline void query_properties(ncclComm_t comm, properties* answer) {
  const auto target = comm_state::of(comm);
  const properties& given = required(answer, "the properties");
  require_initialised(given, "ncclCommProperties_t", "NCCL_COMM_PROPERTIES_INITIALIZER");
  const rank_state& rank = *access::state(target->made());
  const peer_table& peers = rank.island().peer_table();
  const properties found{.size = given.size,
                         .magic = given.magic,
                         .version = given.version,
                         .rank = rank.rank(),
                         .ranks = rank.size(),
                         .device = rank.device(),
                         .islands = peers.places().count(),
                         .has_one_sided_calls = true,
                         .hash = sign(peers.key(), "hash")};
  std::memset(static_cast<void*>(answer), 0, found.size);
  std::memcpy(static_cast<void*>(answer), &found, std::min(found.size, sizeof(found)));
}

inline std::uint64_t memory_statistic(ncclComm_t comm, int which) {
  const auto target = comm_state::of(comm);
  const rank_state& rank = *access::state(target->ready());
  const std::size_t freed = target->is_suspended ? target->suspended_bytes.load() : 0;
  const std::size_t to_free = target->is_suspended ? 0 : rank.suspendable_bytes();
  if (which == ncclStatGpuMemSuspend) return freed + to_free;
  if (which == ncclStatGpuMemSuspended) return target->is_suspended ? 1 : 0;
  if (which == ncclStatGpuMemPersist) return rank.held_bytes() - to_free;
  if (which == ncclStatGpuMemTotal) return rank.held_bytes() + freed;
  throw_invalid_argument(which, " is no ncclCommMemStat_t; they are 0 to 3");
}

inline void* memory_of(ncclComm_t comm, ncclWindow_t window) {
  const auto found = comm_state::of(comm)->registrations.find(window);
  if (!found) throw_invalid_argument("the window has ended, or belongs to another communicator");
  return (*found)->memory;
}

/// The NCCL environment variables that plenum reads. A handle is the address of an entry.
inline const char* parameter_names[] = {"NCCL_COMM_ID",       "NCCL_DEBUG",       "NCCL_DEBUG_FILE",
                                        "NCCL_SOCKET_IFNAME", "NCCL_IB_DISABLE",  "NCCL_IB_HCA",
                                        "NCCL_NET",           "NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL",
                                        "NCCL_MIN_CTAS",      "NCCL_MAX_CTAS"};

inline ncclParamHandle_t parameter_named(const char* name) {
  const std::string_view wanted = &required(name, "the name");
  for (const char*& known : parameter_names) {
    if (wanted == known) return reinterpret_cast<ncclParamHandle_t>(&known);
  }
  throw_invalid_argument("plenum has no parameter \"", wanted.substr(0, 100),
                         "\"; ncclParamGetAllParameterKeys lists those that it has");
}

inline const char* name_of_parameter(ncclParamHandle_t handle) {
  for (const char*& known : parameter_names) {
    if (handle == reinterpret_cast<ncclParamHandle_t>(&known)) return known;
  }
  throw_invalid_argument("the handle is not from ncclParamBind");
}

inline std::string value_of(ncclParamHandle_t handle) {
  return std::string(setting(name_of_parameter(handle)));
}

/// Returns the number of bytes written, including the terminating null.
inline int copy_value(ncclParamHandle_t handle, char* to, int room) {
  const std::string value = value_of(handle);
  if (std::cmp_less_equal(room, value.size())) {
    throw_invalid_argument(name_of_parameter(handle), " needs ", value.size() + 1, " bytes, not ",
                           room);
  }
  std::memcpy(&required(to, "the value"), value.c_str(), value.size() + 1);
  return static_cast<int>(value.size()) + 1;
}

[[noreturn]] inline void throw_not_integer(ncclParamHandle_t handle) {
  throw_invalid_argument(name_of_parameter(handle), " is text; read it with ncclParamGetStr");
}

inline void dump_parameters() {
  std::string lines;
  for (const char* name : parameter_names) lines += concat(name, "=", setting(name), "\n");
  log::get().write(log::level::none, lines);
}

}  // namespace plenum::detail::nccl
