#include "support/catch.hpp"
#include "support/variable.hpp"

#include <plenum/detail/bootstrap/launched_job.hpp>

#include <cstdint>
#include <set>
#include <string>

namespace launched_job_tests {

using plenum::detail::launched_job;

namespace {

launched_job slurm_step(const std::string& hosts, int job = 1, int step = 0) {
  const rig::variable set[] = {{"SLURM_JOB_ID", std::to_string(job)},
                               {"SLURM_STEP_ID", std::to_string(step)},
                               {"SLURM_PROCID", "1"},
                               {"SLURM_STEP_NUM_TASKS", "2"},
                               {"SLURM_STEP_NUM_NODES", "2"},
                               {"SLURM_STEP_NODELIST", hosts}};
  return launched_job::read();
}

}  // namespace

TEST_CASE("the ranks meet on the first host of Slurm's list") {
  CHECK(slurm_step("gpu-a,gpu-b").root_host == "gpu-a");
  CHECK(slurm_step("gpu-[007-012,020],login").root_host == "gpu-007");
  CHECK(slurm_step("n[3,5-9]").root_host == "n3");
  CHECK(slurm_step("rack[2-3]node[07].example,n[1-2]").root_host == "rack2node07.example");
  CHECK(slurm_step("n[3-").root_host.empty());
  CHECK(slurm_step(std::string(300, 'n')).root_host.empty());
}

TEST_CASE("jobs and steps that start at about the same time have different ports") {
  std::set<std::uint16_t> ports;
  for (int job = 0; job < 60; ++job) {
    for (int step = 0; step < 60; ++step) {
      ports.insert(slurm_step("n", 8'123'456 + job, step).root_port);
    }
  }
  CHECK(ports.size() == 3600);
  CHECK(*ports.begin() >= 61000);
}

}  // namespace launched_job_tests
