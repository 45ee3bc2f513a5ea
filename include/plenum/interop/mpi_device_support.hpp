#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/text.hpp>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace plenum {

/// Whether an MPI takes pointers to device memory. New fields only ever join at the end.
struct mpi_device_support {
  /// False unless something shows that it does.
  bool takes_device_pointers = false;

  /// What shows it, for people to read.
  std::string reason;
};

namespace detail {

/// What can be found out about an MPI.
struct mpi_clues {
  std::string library;             ///< From `MPI_Get_library_version`.
  std::optional<bool> cuda_query;  ///< From `MPIX_Query_cuda_support`, if there is one.
  std::optional<bool> gpu_query;   ///< From `MPIX_GPU_query_support`.
  std::function<std::string_view(const char*)> setting;
};

/// A switch counts only for its own MPI, since clusters set those of several. The others derive
/// from MPICH and name it too, so it comes last.
inline std::optional<mpi_device_support> read_vendors_switch(const mpi_clues& clues) {
  struct vendor {
    std::string_view name;
    const char* switches[2];
  };
  constexpr vendor vendors[] = {{"mvapich", {"MVP_ENABLE_GPU", "MV2_USE_CUDA"}},
                                {"cray", {"MPICH_GPU_SUPPORT_ENABLED"}},
                                {"parastation", {"PSP_CUDA"}},
                                {"mpich", {"MPIR_CVAR_ENABLE_GPU"}}};
  const std::string library = lower_case(clues.library);
  for (const vendor& next : vendors) {
    if (library.find(next.name) == std::string::npos) continue;
    for (const char* const name : next.switches) {
      const std::string_view value = name == nullptr ? "" : clues.setting(name);
      if (value.empty()) continue;
      // Some read a number, to which "true" is 0.
      return mpi_device_support{value == "1", concat(name, " is ", value.substr(0, 100))};
    }
    break;
  }
  return std::nullopt;
}

inline mpi_device_support decide_device_support(const mpi_clues& clues) {
  if (const std::string_view wish = clues.setting("PLENUM_MPI_DEVICE_POINTERS"); !wish.empty()) {
    const std::string reason =
        concat("PLENUM_MPI_DEVICE_POINTERS is \"", wish.substr(0, 100), "\"");
    const std::optional<bool> answer = parse_switch(wish);
    if (!answer) throw_invalid_argument(reason, "; set it to 0 or 1");
    return {*answer, reason};
  }
  const auto says = [](const char* query, bool answer) {
    return mpi_device_support{answer, concat(query, answer ? " says yes" : " says no")};
  };
  if (clues.cuda_query) return says("MPIX_Query_cuda_support", *clues.cuda_query);
  if (clues.gpu_query) return says("MPIX_GPU_query_support", *clues.gpu_query);
  return read_vendors_switch(clues).value_or(
      mpi_device_support{false, "this MPI cannot be asked, and no switch of its own is set"});
}

}  // namespace detail
}  // namespace plenum
