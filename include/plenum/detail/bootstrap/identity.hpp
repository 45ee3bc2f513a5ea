#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/per_process.hpp>
#include <plenum/detail/util/text.hpp>

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <string>

namespace plenum::detail {

inline std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

/// Equal for processes that run under the same kernel and have the same host name.
inline std::uint64_t machine_identity() {
  char boot[40] = {};
  if (std::FILE* const file = std::fopen("/proc/sys/kernel/random/boot_id", "re")) {
    boot[std::fread(boot, 1, sizeof(boot) - 1, file)] = '\0';
    std::fclose(file);
  } else if (errno == EMFILE || errno == ENFILE) {
    throw_no_descriptor("tell which machine this is");
  }
  return digest(concat(boot, host_name()));
}

inline std::uint64_t namespace_identity(const char* path) {
  struct stat link{};
  return stat(path, &link) == 0 ? link.st_ino : 0;
}

/// Equal for the processes of a machine that can use each other's abstract Unix sockets.
inline std::uint64_t network_identity() {
  return digest(concat(namespace_identity("/proc/self/ns/net"), " ", geteuid()));
}

/// Identifies this process. A PID is not enough, because PIDs repeat across PID namespaces.
inline std::uint64_t process_identity() {
  struct cache {
    std::atomic<std::uint64_t> identity;
  };
  std::atomic<std::uint64_t>& known = of_this_process<cache>().identity;
  if (known == 0) {
    known = digest(
        concat(machine_identity(), " ", namespace_identity("/proc/self/ns/pid"), " ", getpid()));
  }
  return known;
}

}  // namespace plenum::detail
