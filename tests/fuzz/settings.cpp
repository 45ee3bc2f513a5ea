#include "fuzz/target.hpp"

#include <plenum/detail/bootstrap/job_key.hpp>
#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/topology/tuning_file.hpp>
#include <plenum/detail/trace/logger.hpp>

#include <unistd.h>

#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

using namespace plenum::detail;

/// The input is a tuning file. Then each line sets a variable, which its first byte chooses.
void examine(std::string_view input) {
  for (const char* start : {"", "version = 1\n", "version = 1\ngpu_links.2.direct_lane_bytes"}) {
    may_be_refused([&] {
      const tuning_file read = tuning_file::parse(concat(start, input), "input");
      require(read.for_island(fabric::gpu_links, 2).direct_lane_bytes != 0, "a divisor");
    });
  }

  static constexpr const char* names[] = {"TORCHELASTIC_RUN_ID",
                                          "RANK",
                                          "WORLD_SIZE",
                                          "LOCAL_WORLD_SIZE",
                                          "MASTER_PORT",
                                          "OMPI_COMM_WORLD_RANK",
                                          "OMPI_COMM_WORLD_SIZE",
                                          "OMPI_COMM_WORLD_LOCAL_SIZE",
                                          "MV2_COMM_WORLD_RANK",
                                          "MV2_COMM_WORLD_SIZE",
                                          "MV2_COMM_WORLD_LOCAL_SIZE",
                                          "MPI_LOCALNRANKS",
                                          "PMI_RANK",
                                          "PMI_SIZE",
                                          "PMI_FD",
                                          "PMI_PORT",
                                          "SLURM_PROCID",
                                          "SLURM_STEP_ID",
                                          "SLURM_STEP_NUM_TASKS",
                                          "SLURM_STEP_NUM_NODES",
                                          "SLURM_STEP_NODELIST",
                                          "SLURM_JOB_ID",
                                          "SLURM_NODEID",
                                          "LOCAL_RANK",
                                          "MASTER_ADDR",
                                          "FLUX_TASK_RANK",
                                          "FLUX_JOB_SIZE",
                                          "FLUX_JOB_NNODES",
                                          "PALS_RANKID",
                                          "PALS_LOCAL_SIZE",
                                          "PMIX_RANK",
                                          "PLENUM_ROOT",
                                          "PLENUM_SECRET",
                                          "PLENUM_ENCRYPT",
                                          "PLENUM_LOG"};
  std::vector<std::string> settings;
  while (!input.empty()) {
    const std::string_view line = input.substr(0, input.find('\n', 1));
    settings.push_back(
        concat(names[static_cast<unsigned char>(line[0]) % std::size(names)], "=", line.substr(1)));
    input.remove_prefix(lesser(line.size() + 1, input.size()));
  }
  // `setenv` would keep every value for good.
  std::vector<char*> made_up(settings.size() + 1);
  for (std::size_t i = 0; i < settings.size(); ++i) made_up[i] = settings[i].data();
  char** const real = std::exchange(environ, made_up.data());

  may_be_refused([] {
    launched_job job = launched_job::read();
    job.user_secret = user_secret_of({});
    require(job.rank >= 0 && job.rank < job.size && job.size <= most_ranks, "a rank of its job");
    require(launchers_local_rank() < most_ranks, "a local rank within the limit");
    require(job.root_host.size() < 256 && (job.size == 1 || job.root_port >= 61000), "a root");
    require(key_of(job, false) != secret{}, "a key");
  });
  may_be_refused([] {
    const host_and_port root = host_and_port::parse(setting("PLENUM_ROOT"), "PLENUM_ROOT");
    require(!root.host.empty() && root.port != 0, "a host and a port");
    static_cast<void>(root.literal());
  });
  may_be_refused([] { chosen_encryption({}); });
  may_be_refused([] { const logger log(0); });
  environ = real;
}
