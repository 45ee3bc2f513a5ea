#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/launched_job.hpp>
#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/util/text.hpp>

#include <sys/socket.h>
#include <unistd.h>

#include <climits>
#include <string_view>

namespace plenum::detail {

inline bool is_on_one_host(const launcher& source, int size) {
  if (is_set(source.hosts)) return number_setting(source.hosts, 1, INT_MAX) == 1;
  if (is_set(source.local_size)) return number_setting(source.local_size, 1, size) == size;
  const std::string_view master = &source == &plain_variables ? setting("MASTER_ADDR") : "";
  return master == "localhost" || master == "::1" || master.starts_with("127.");
}

inline std::string list_settings(const launcher::names& names) {
  std::string text;
  for (const char* name : names) {
    if (name != nullptr) text += concat(name, "=", setting(name), "\n");
  }
  return text;
}

/// MPICH gives a job no name, but its ranks on one host share the process behind `PMI_FD`.
inline std::string process_manager() {
  if (!is_set("PMI_FD")) {
    return is_set("PMI_PORT") ? std::string(setting("PMI_PORT")) : concat(getppid());
  }
  ucred manager{};
  socklen_t size = sizeof(manager);
  const auto descriptor = static_cast<int>(number_setting("PMI_FD", 0, INT_MAX));
  const bool known =
      getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &manager, &size) == 0 && manager.pid > 0;
  return concat(known ? manager.pid : getppid());
}

launched_job launched_job::read() {
  const launcher* const found = find_launcher();
  if (found == nullptr) return {};
  const launcher& source = *found;
  if (!is_set(source.size()) && is_set(source.rank)) {
    throw_invalid_argument(source.rank, " shows that this process is one rank of a job, but ",
                           source.size(), " is not set; set it to the number of ranks");
  }
  launched_job job;
  job.size = static_cast<int>(number_setting(source.size(), 1, most_ranks));
  job.rank = static_cast<int>(number_setting(source.rank, 0, job.size - 1));
  job.on_one_host = is_on_one_host(source, job.size);
  if (is_set(source.id[0])) job.id = list_settings(source.id);
  job.details = concat(list_settings(source.details), "user ", geteuid());
  if (is_set(source.key)) job.key = setting(source.key);
  if (job.on_one_host && source.has_process_manager) job.id += process_manager();
  if (job.on_one_host && !job.id.empty()) job.id += list_settings(source.local_id) + job.details;
  return job;
}

}  // namespace plenum::detail
