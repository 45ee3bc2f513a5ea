#pragma once

#include <plenum/bootstrap/address.hpp>
#include <plenum/bootstrap/local_rendezvous.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/bootstrap/root_server.hpp>
#include <plenum/bootstrap/socket_rendezvous.hpp>
#include <plenum/bootstrap/unique_id.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/text.hpp>

#include <sys/socket.h>
#include <unistd.h>

#include <charconv>
#include <climits>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace plenum::detail {

inline std::int64_t number_setting(const char* name, std::int64_t least, std::int64_t most) {
  const std::string_view text = setting(name);
  std::int64_t value = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    refuse(name, text.empty() ? " is not set" : concat(" is \"", text.substr(0, 100), "\""),
           ", but must be a whole number from ", least, " to ", most);
  }
  return value;
}

/// What the environment says about the job that this process is part of.
struct launched_job {
  int rank = 0;
  int size = 1;
  bool on_one_host = true;
  std::string identity;        ///< The same on all hosts.
  std::string local_identity;  ///< Tells the job from all others that run on this host.

  /// Launchers start each other, so the innermost comes first.
  static launched_job read() {
    if (!setting("TORCHELASTIC_RUN_ID").empty()) {
      return of("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE",
                join({"TORCHELASTIC_RUN_ID", "MASTER_PORT"}),
                join({"MASTER_ADDR", "TORCHELASTIC_RESTART_COUNT"}));
    }
    if (!setting("OMPI_COMM_WORLD_RANK").empty()) {
      return of("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                join({"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}),
                join({"PMIX_SERVER_URI2", "PMIX_SERVER_TMPDIR"}));
    }
    if (!setting("MV2_COMM_WORLD_RANK").empty()) {
      return of("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE",
                join({"MPIRUN_ID"}), process_manager());
    }
    if (!setting("MPI_LOCALNRANKS").empty()) {
      return of("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "", process_manager());
    }
    if (in_slurm_step()) {
      launched_job job = of("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS",
                            join({"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID"}), "");
      job.on_one_host = number_setting("SLURM_STEP_NUM_NODES", 1, INT_MAX) == 1;
      return job;
    }
    return {};
  }

 private:
  static launched_job of(const char* rank, const char* size, const char* local_size,
                         const std::string& identity, const std::string& local_identity) {
    const std::int64_t ranks = number_setting(size, 1, most_ranks);
    return {static_cast<int>(number_setting(rank, 0, ranks - 1)), static_cast<int>(ranks),
            number_setting(local_size, 1, ranks) == ranks, identity,
            concat(identity, local_identity)};
  }

  static std::string join(std::initializer_list<const char*> names) {
    std::string text;
    for (const char* name : names) text += concat(name, "=", setting(name), "\n");
    return text;
  }

  /// MPICH gives a job no name, but its ranks on a host share the process behind `PMI_FD`.
  static std::string process_manager() {
    if (setting("PMI_FD").empty()) {
      return join({"PMI_PORT"}) + (setting("PMI_PORT").empty() ? concat(getppid()) : "");
    }
    ucred manager{};
    socklen_t size = sizeof(manager);
    const auto descriptor = static_cast<int>(number_setting("PMI_FD", 0, INT_MAX));
    const bool known =
        getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &manager, &size) == 0 && manager.pid > 0;
    return concat(known ? manager.pid : getppid());
  }

  /// A batch script has no step. An interactive shell has one of the reserved numbers at the top.
  static bool in_slurm_step() {
    constexpr std::int64_t first_reserved = 0xfffffff0;
    if (setting("SLURM_STEP_ID").empty()) return false;
    const std::int64_t step = number_setting("SLURM_STEP_ID", INT_MIN, UINT32_MAX);
    return step >= 0 && step < first_reserved;
  }
};

template <>
struct bootstrap<launched_job> {
  static void run(const launched_job& job, int rank, int size, const options& settings,
                  const join_function& join) {
    if (size == 1) return local_rendezvous::run(1, join);
    const secret key = agreed_secret(job.on_one_host ? job.local_identity : job.identity);
    if (const std::string_view address = setting("PLENUM_ROOT"); !address.empty()) {
      return meet_at(host_and_port::parse(address, "PLENUM_ROOT"), key, rank, size, settings, join);
    }
    if (!job.on_one_host) {
      refuse(
          "this job spans several hosts; set PLENUM_ROOT=host:port to the host of rank 0 and a "
          "free port there");
    }
    const root server{
        {socket_address::abstract(digest(concat(geteuid(), " ", job.local_identity)))}, key, true};
    if (rank == 0) root_server::start(server.addresses.front(), key);
    socket_rendezvous::run(server, rank, size, settings, join);
  }
};

}  // namespace plenum::detail
