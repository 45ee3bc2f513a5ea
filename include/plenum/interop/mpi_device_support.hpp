#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/text.hpp>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace plenum {

/// Whether an MPI accepts pointers to device memory. New fields are only ever added at the end.
struct mpi_device_support {
  /// True only if there is evidence that it does.
  bool takes_device_pointers = false;

  /// Where the answer comes from, for people to read.
  std::string reason;
};

namespace detail {

/// What can be found out about an MPI.
struct mpi_facts {
  std::string library;             ///< From `MPI_Get_library_version`.
  std::optional<bool> cuda_query;  ///< From `MPIX_Query_cuda_support`, if there is one.
  std::optional<bool> gpu_query;   ///< From `MPIX_GPU_query_support`.
  std::function<std::string_view(const char*)> setting;
};

/// Reads only the running MPI's own variable, since clusters often set those of several. MPICH
/// comes last, because the others derive from it and mention it in their version strings.
inline std::optional<mpi_device_support> read_vendor_variable(const mpi_facts& facts) {
  struct vendor {
    std::string_view name;
    const char* variables[2];
  };
  constexpr vendor vendors[] = {{"mvapich", {"MVP_ENABLE_GPU", "MV2_USE_CUDA"}},
                                {"cray", {"MPICH_GPU_SUPPORT_ENABLED"}},
                                {"parastation", {"PSP_CUDA"}},
                                {"mpich", {"MPIR_CVAR_ENABLE_GPU"}}};
  const std::string library = lower_case(facts.library);
  for (const vendor& next : vendors) {
    if (library.find(next.name) == std::string::npos) continue;
    for (const char* const name : next.variables) {
      const std::string_view value = name == nullptr ? "" : facts.setting(name);
      if (value.empty()) continue;
      // Some MPIs parse the value as a number, so "true" means 0.
      return mpi_device_support{value == "1", concat(name, " is ", value.substr(0, 100))};
    }
    break;
  }
  return std::nullopt;
}

inline mpi_device_support decide_device_support(const mpi_facts& facts) {
  if (const std::string_view forced = facts.setting("PLENUM_MPI_DEVICE_POINTERS");
      !forced.empty()) {
    const std::string reason =
        concat("PLENUM_MPI_DEVICE_POINTERS is \"", forced.substr(0, 100), "\"");
    const std::optional<bool> answer = parse_switch(forced);
    if (!answer) throw_invalid_argument(reason, "; set it to 0 or 1");
    return {*answer, reason};
  }
  const auto says = [](const char* query, bool answer) {
    return mpi_device_support{answer, concat(query, answer ? " says yes" : " says no")};
  };
  if (facts.cuda_query) return says("MPIX_Query_cuda_support", *facts.cuda_query);
  if (facts.gpu_query) return says("MPIX_GPU_query_support", *facts.gpu_query);
  return read_vendor_variable(facts).value_or(
      mpi_device_support{false, "this MPI cannot be asked, and no switch of its own is set"});
}

}  // namespace detail
}  // namespace plenum
