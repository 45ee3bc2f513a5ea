#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/launcher_store.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>

// Which launcher started this process, and which environment variables it sets.

namespace plenum::detail {

/// Returns nothing if `name` is null, or if the variable is not set to a whole number.
inline std::optional<std::int64_t> find_number(const char* name) {
  const std::string_view text = name == nullptr ? "" : setting(name);
  std::int64_t value = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

inline std::int64_t number_setting(const char* name, std::int64_t least, std::int64_t most) {
  const std::optional<std::int64_t> value = find_number(name);
  if (value && *value >= least && *value <= most) return *value;
  const std::string_view text = setting(name);
  throw_invalid_argument(name,
                         text.empty() ? " is not set" : concat(" is \"", text.substr(0, 100), "\""),
                         ", but must be a whole number from ", least, " to ", most);
}

inline bool is_set(const char* name) { return name != nullptr && !setting(name).empty(); }

/// The first host of a list such as Slurm's "rack[2-3]node[07,09],login". A single name or address
/// is such a list too. The result is empty if the list is malformed.
inline std::string first_host(std::string_view list) {
  constexpr std::size_t longest_name = 255;
  std::string host;
  while (!list.empty() && list.front() != ',') {
    const std::size_t end = list.front() == '[' ? list.find(']') : 0;
    if (end == std::string_view::npos || host.size() > longest_name) return {};
    host += end == 0 ? list.substr(0, 1) : list.substr(1, list.find_first_of("-,]") - 1);
    list.remove_prefix(end + 1);
  }
  return host.size() > longest_name ? "" : host;
}

/// The names of one launcher's environment variables, or null where it has no such variable.
struct launcher {
  using names = const char* [3];

  names markers = {};  ///< If any is set, this launcher started the process.
  const char* rank = nullptr;
  names sizes = {};  ///< The first one that is set is used.
  const char* local_rank = nullptr;
  const char* local_size = nullptr;
  const char* hosts = nullptr;
  names id = {};        ///< The job's name, equal on all hosts. There is none unless id[0] is set.
  names details = {};   ///< These also tell jobs apart, but may differ between a job's hosts.
  names local_id = {};  ///< Added to the name if the job is on one host.
  const char* key = nullptr;         ///< A random value that only the job's processes know.
  const char* root_hosts = nullptr;  ///< A list of hosts. The ranks meet on the first.
  const char* host_index = nullptr;  ///< Into that list. Without it, rank 0's host is the first.
  launcher_store store = launcher_store::none;
  bool has_process_manager = false;

  /// Whether a single task of it may run a launcher that comes later in `launchers`.
  bool is_scheduler = false;

  const char* size() const {
    const char* chosen = nullptr;
    for (const char* name : sizes) {
      if (name != nullptr && !is_set(chosen)) chosen = name;
    }
    return chosen;
  }

  bool is_present() const {
    return std::any_of(std::begin(markers), std::end(markers), [](const char* marker) {
      if (!is_set(marker)) return false;
      if (std::string_view(marker) != "SLURM_STEP_ID") return true;
      // Slurm sets no step for a batch script, and a reserved number for an interactive shell.
      constexpr std::int64_t first_reserved = 0xfffffff0;
      const std::int64_t step = find_number(marker).value_or(0);
      return step >= 0 && step < first_reserved;
    });
  }

  bool shows_several_ranks() const {
    return find_number(rank).value_or(0) > 0 || find_number(size()).value_or(0) > 1;
  }
};

/// One launcher can start another, so this list runs from the innermost to the outermost.
inline constexpr launcher launchers[] = {
    // torchrun. Each host's agent counts only the restarts that its own workers have caused.
    {.markers = {"TORCHELASTIC_RUN_ID"},
     .rank = "RANK",
     .sizes = {"WORLD_SIZE"},
     .local_rank = "LOCAL_RANK",
     .local_size = "LOCAL_WORLD_SIZE",
     .id = {"MASTER_PORT", "TORCHELASTIC_RUN_ID"},
     .details = {"MASTER_ADDR"},
     .local_id = {"TORCHELASTIC_RESTART_COUNT"},
     .root_hosts = "MASTER_ADDR"},
    // Open MPI.
    {.markers = {"OMPI_COMM_WORLD_RANK"},
     .rank = "OMPI_COMM_WORLD_RANK",
     .sizes = {"OMPI_COMM_WORLD_SIZE"},
     .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
     .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
     .id = {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"},
     .local_id = {"PMIX_SERVER_URI2", "PMIX_SERVER_TMPDIR"},
     .key = "OMPI_MCA_orte_precondition_transports",
     .store = launcher_store::pmix},
    // MVAPICH 2.
    {.markers = {"MV2_COMM_WORLD_RANK"},
     .rank = "MV2_COMM_WORLD_RANK",
     .sizes = {"MV2_COMM_WORLD_SIZE"},
     .local_rank = "MV2_COMM_WORLD_LOCAL_RANK",
     .local_size = "MV2_COMM_WORLD_LOCAL_SIZE",
     .id = {"MPIRUN_ID"},
     .store = launcher_store::pmi,
     .has_process_manager = true},
    // Hydra, the launcher of MPICH and its relatives.
    {.markers = {"MPI_LOCALNRANKS"},
     .rank = "PMI_RANK",
     .sizes = {"PMI_SIZE"},
     .local_rank = "MPI_LOCALRANKID",
     .local_size = "MPI_LOCALNRANKS",
     .store = launcher_store::pmi,
     .has_process_manager = true},
    // Flux.
    {.markers = {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
     .rank = "FLUX_TASK_RANK",
     .sizes = {"FLUX_JOB_SIZE"},
     .local_rank = "FLUX_TASK_LOCAL_ID",
     .hosts = "FLUX_JOB_NNODES",
     .id = {"FLUX_JOB_ID"},
     .store = launcher_store::pmi,
     .is_scheduler = true},
    // srun. Its PMI accepts only one client for each task, so that is left to the program's MPI.
    {.markers = {"SLURM_STEP_ID"},
     .rank = "SLURM_PROCID",
     .sizes = {"SLURM_STEP_NUM_TASKS"},
     .local_rank = "SLURM_LOCALID",
     .hosts = "SLURM_STEP_NUM_NODES",
     .id = {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_CLUSTER_NAME"},
     .details = {"SLURM_RESTART_COUNT"},
     .root_hosts = "SLURM_STEP_NODELIST",
     .host_index = "SLURM_NODEID",
     .is_scheduler = true},
    // HPE's PALS, which has no variable of its own for the size.
    {.markers = {"PALS_RANKID"},
     .rank = "PALS_RANKID",
     .sizes = {"PMI_SIZE", "WORLD_SIZE"},
     .local_rank = "PALS_LOCAL_RANKID",
     .local_size = "PALS_LOCAL_SIZE",
     .id = {"PALS_APID"},
     .store = launcher_store::pmix},
    // Any other that speaks PMI.
    {.markers = {"PMI_RANK", "PMI_SIZE", "PMI_ID"},
     .rank = "PMI_RANK",
     .sizes = {"PMI_SIZE"},
     .local_rank = "PMI_LOCAL_RANK",
     .local_size = "PMI_LOCAL_SIZE",
     .id = {"PMI_JOBID"},
     .store = launcher_store::pmi},
    // Any other that speaks PMIx, which has no variable for the size. Open MPI's `MPI_Init` also
    // sets these, and the first of `sizes`, in a process that was started by hand.
    {.markers = {"PMIX_RANK"},
     .rank = "PMIX_RANK",
     .sizes = {"OMPI_MCA_orte_ess_num_procs", "WORLD_SIZE"},
     .id = {"PMIX_NAMESPACE"},
     .store = launcher_store::pmix},
};

/// PyTorch's variables without torchrun, as DeepSpeed, Kubernetes operators and scripts set them.
inline constexpr launcher plain_variables = {.rank = "RANK",
                                             .sizes = {"WORLD_SIZE"},
                                             .local_rank = "LOCAL_RANK",
                                             .local_size = "LOCAL_WORLD_SIZE",
                                             .id = {"MASTER_PORT"},
                                             .details = {"MASTER_ADDR", "SLURM_JOB_ID"},
                                             .root_hosts = "MASTER_ADDR"};

/// The innermost of `launchers` that is present, or null.
inline const launcher* find_listed_launcher() {
  // PMIx gives no size. But a PMIx namespace that is not Slurm's own shows that another launcher
  // runs inside the Slurm step.
  const bool has_foreign_pmix = is_set("SLURM_STEP_ID") && is_set("PMIX_NAMESPACE") &&
                                !setting("PMIX_NAMESPACE").starts_with("slurm");
  const launcher* lone_task = nullptr;
  for (const launcher& next : launchers) {
    if (!next.is_present()) continue;
    const bool is_pmix = std::string_view(next.rank) == "PMIX_RANK";
    if (next.shows_several_ranks() || (is_pmix && has_foreign_pmix)) return &next;
    if (lone_task != nullptr) continue;
    if (!next.is_scheduler) return &next;
    lone_task = &next;
  }
  return lone_task;
}

/// The launcher that started this process, or null.
inline const launcher* find_launcher() {
  const launcher* const listed = find_listed_launcher();
  if (!is_set("RANK") || !is_set("WORLD_SIZE")) {
    return listed == nullptr && plain_variables.shows_several_ranks() ? &plain_variables : listed;
  }
  if (listed == nullptr) return &plain_variables;
  if (std::string_view(listed->rank) == "RANK") return listed;
  // If WORLD_SIZE exceeds the launcher's size, each launched process has started several ranks.
  const std::int64_t listed_size = std::string_view(listed->size()) == "WORLD_SIZE"
                                       ? 0
                                       : find_number(listed->size()).value_or(0);
  return find_number("WORLD_SIZE").value_or(0) > listed_size ? &plain_variables : listed;
}

/// This process's number among those that the launcher has started on this host, or -1.
inline int launchers_local_rank() {
  const launcher* const found = find_launcher();
  const std::int64_t rank = found == nullptr ? -1 : find_number(found->local_rank).value_or(-1);
  return rank >= 0 && rank < most_ranks ? static_cast<int>(rank) : -1;
}

}  // namespace plenum::detail
