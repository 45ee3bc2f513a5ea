#include "support/catch.hpp"
#include "support/variable.hpp"

#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/topology/gpu_choice.hpp>

#include <vector>

namespace gpu_choice_tests {

/// Each request is a host, the selected GPU, and the local rank under the launcher.
std::vector<int> gpus_of(const std::vector<plenum::detail::gpu_request>& all, int visible = 8) {
  std::vector<int> chosen(all.size());
  for (int rank = 0; int& gpu : chosen) gpu = plenum::detail::default_gpu(all, rank++, visible);
  return chosen;
}

TEST_CASE("a rank keeps the GPU that its thread has selected") {
  CHECK(gpus_of({{1, 4, 4}, {1, 5, 5}, {1, 6, 6}, {1, 7, 7}}) == std::vector{4, 5, 6, 7});
  CHECK(gpus_of({{1, 1, 0}, {1, 0, 1}}) == std::vector{1, 0});
  CHECK(gpus_of({{1, 3, -1}, {1, 3, -1}}) == std::vector{3, 3});
}

TEST_CASE("ranks of a host that are all on GPU 0 go by their local ranks in the launcher's job") {
  CHECK(gpus_of({{1, 0, 4}, {1, 0, 5}, {1, 0, 7}, {1, 0, 6}}) == std::vector{4, 5, 7, 6});
  CHECK(gpus_of({{1, 0, 5}}) == std::vector{5});
  CHECK(gpus_of({{1, 0, 4}, {1, 0, 5}}, 4) == std::vector{0, 1});
  CHECK(gpus_of({{1, 0, 2}, {2, 0, 2}, {1, 6, 3}, {2, 0, 3}}) == std::vector{0, 2, 6, 3});
}

TEST_CASE("where no launcher tells them apart, they go by their order on the host") {
  CHECK(gpus_of({{1, 0, -1}, {2, 0, -1}, {1, 0, -1}, {1, 0, -1}}, 2) == std::vector{0, 0, 1, 0});
  CHECK(gpus_of({{1, 0, 3}, {1, 0, 3}}) == std::vector{0, 1});
  CHECK(gpus_of({{1, 0, 3}, {1, 0, -1}}) == std::vector{0, 1});
}

TEST_CASE("each launcher gives a local rank") {
  const auto [marker, name] = GENERATE(
      table<const char*, const char*>({{"TORCHELASTIC_RUN_ID", "LOCAL_RANK"},
                                       {"RANK", "LOCAL_RANK"},
                                       {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"},
                                       {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK"},
                                       {"MPI_LOCALNRANKS", "MPI_LOCALRANKID"},
                                       {"FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID"},
                                       {"SLURM_STEP_ID", "SLURM_LOCALID"},
                                       {"PALS_RANKID", "PALS_LOCAL_RANKID"},
                                       {"PMI_RANK", "PMI_LOCAL_RANK"}}));
  CAPTURE(marker);
  const rig::variable started(marker, "9");
  CHECK(plenum::detail::launchers_local_rank() == -1);
  const rig::variable local(name, " 5\r");
  CHECK(plenum::detail::launchers_local_rank() == 5);
}

}  // namespace gpu_choice_tests
