#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/interop/mpi_device_support.hpp>

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace mpi_device_support_tests {
namespace {

struct situation {
  std::string library;
  std::map<std::string, std::string> settings = {};
  std::optional<bool> cuda_query = {};
  std::optional<bool> gpu_query = {};

  std::string serialized_error() const {
    const auto read = [this](const char* name) {
      return settings.contains(name) ? std::string_view(settings.at(name)) : std::string_view();
    };
    const auto found =
        plenum::detail::decide_device_support({library, cuda_query, gpu_query, read});
    return (found.takes_device_pointers ? "yes: " : "no: ") + found.reason;
  }
};

constexpr const char* open_mpi = "Open MPI v4.1.4, package: Debian OpenMPI";
constexpr const char* mpich = "MPICH Version:\t3.4.2\nMPICH Device:\tch4:ofi";
constexpr const char* mvapich = "MVAPICH2 Version      :\t2.3.7";
constexpr const char* cray = "MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)";
constexpr const char* parastation = "MPICH Version:\t4.1.1\n=== ParaStation MPI 5.9.2-1 ===";
constexpr const char* unsure = "no: this MPI cannot be asked, and no switch of its own is set";

}  // namespace

TEST_CASE("the override beats the query, and the query beats the vendor's variable") {
  const std::string wish = "PLENUM_MPI_DEVICE_POINTERS";
  const std::pair<situation, const char*> rows[] = {
      {{open_mpi, {{wish, "On"}}, false}, "yes: PLENUM_MPI_DEVICE_POINTERS is \"On\""},
      {{cray, {{wish, "0"}, {"MPICH_GPU_SUPPORT_ENABLED", "1"}}, true, true},
       "no: PLENUM_MPI_DEVICE_POINTERS is \"0\""},
      {{open_mpi, {}, true}, "yes: MPIX_Query_cuda_support says yes"},
      {{mpich, {{"MPIR_CVAR_ENABLE_GPU", "1"}}, false, true},
       "no: MPIX_Query_cuda_support says no"},
      {{cray, {}, {}, true}, "yes: MPIX_GPU_query_support says yes"},
      {{cray, {{"MPICH_GPU_SUPPORT_ENABLED", "1"}}, {}, false},
       "no: MPIX_GPU_query_support says no"},
      {{mvapich, {{"MV2_USE_CUDA", "1"}}}, "yes: MV2_USE_CUDA is 1"},
      {{mvapich, {{"MV2_USE_CUDA", "true"}}}, "no: MV2_USE_CUDA is true"},
      {{mvapich, {{"MVP_ENABLE_GPU", "1"}}}, "yes: MVP_ENABLE_GPU is 1"},
      {{mvapich, {{"MVP_ENABLE_GPU", "0"}, {"MV2_USE_CUDA", "1"}}}, "no: MVP_ENABLE_GPU is 0"},
      {{mpich, {{"MPIR_CVAR_ENABLE_GPU", "1"}}}, "yes: MPIR_CVAR_ENABLE_GPU is 1"},
      {{cray, {{"MPICH_GPU_SUPPORT_ENABLED", "1"}}}, "yes: MPICH_GPU_SUPPORT_ENABLED is 1"},
      {{parastation, {{"PSP_CUDA", "1"}}}, "yes: PSP_CUDA is 1"},
      {{parastation, {{"PSP_CUDA", "0"}}}, "no: PSP_CUDA is 0"},
      {{mpich}, unsure},
      {{cray, {{"MPIR_CVAR_ENABLE_GPU", "1"}}}, unsure},
      {{open_mpi, {{"MV2_USE_CUDA", "1"}, {"PSP_CUDA", "1"}}}, unsure}};
  for (const auto& [given, expected] : rows) CHECK(given.serialized_error() == expected);

  const situation typo{open_mpi, {{wish, "maybe"}}};
  CHECK(rig::outcome::of([&] { typo.serialized_error(); }) ==
        rig::refusal("is \"maybe\"; set it to 0 or 1"));
}

}  // namespace mpi_device_support_tests
