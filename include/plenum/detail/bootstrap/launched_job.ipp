#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/launched_job.hpp>
#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/util/text.hpp>

#include <sys/socket.h>
#include <unistd.h>

#include <climits>
#include <cstdint>
#include <optional>
#include <string>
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

/// A port for the job that `id` names, above those that Linux hands out by itself. Jobs whose
/// numbers are close, as are those that start together, get different ports.
inline std::uint16_t port_for(const launcher::names& id) {
  constexpr std::uint64_t first = 61000;
  constexpr std::uint64_t count = 4523;  // a prime, so that no multiple of `spacing` repeats early
  constexpr std::uint64_t spacing = 67;
  std::uint64_t offset = 0;
  for (const char* name : id) {
    if (name == nullptr) continue;
    const std::optional<std::int64_t> number = find_number(name);
    const auto part = number ? static_cast<std::uint64_t>(*number) : digest(setting(name));
    offset = (offset * spacing + part % count) % count;
  }
  return static_cast<std::uint16_t>(first + offset);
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
  const char* const store_variable = source.store == launcher_store::pmi ? "PMI_FD" : "PMIX_RANK";
  if (is_set(store_variable)) job.store = source.store;
  if (is_set(source.root_hosts)) job.root_host = first_host(setting(source.root_hosts));
  job.root_port = port_for(source.id);
  job.is_root = is_set(source.host_index)
                    ? find_number(source.host_index) == 0 && find_number(source.local_rank) == 0
                    : job.rank == 0;
  if (job.on_one_host && source.has_process_manager) job.id += process_manager();
  if (job.on_one_host && !job.id.empty()) job.id += list_settings(source.local_id) + job.details;
  return job;
}

}  // namespace plenum::detail
