#pragma once

#include <plenum/detail/util/text.hpp>

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstddef>
#include <cstdio>
#include <memory>
#include <string>

// Both of these are hints. They do nothing for a negative node, or where the system forbids them.

namespace plenum::detail {

/// Makes the calling thread's new pages come from one NUMA node for a scope, unless the user has
/// chosen a policy, as with `numactl`.
class numa_scope {
 public:
  explicit numa_scope(int node) noexcept {
    using mask = unsigned long;  // NOLINT(google-runtime-int): the kernel's type.
    constexpr int bits = sizeof(mask) * CHAR_BIT;
    int policy = MPOL_DEFAULT;
    if (node < 0 || node >= bits ||
        syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0) != 0) {
      return;
    }
    const mask only = mask{1} << node;
    is_set_ =
        policy == MPOL_DEFAULT && syscall(SYS_set_mempolicy, MPOL_PREFERRED, &only, bits + 1) == 0;
  }
  numa_scope(const numa_scope&) = delete;
  numa_scope& operator=(const numa_scope&) = delete;

  ~numa_scope() {
    if (is_set_) syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0);
  }

 private:
  bool is_set_ = false;
};

/// Keeps the calling thread to those of its cores that are on a node, if it has any there. `nodes`
/// is the kernel's folder of them.
inline void move_thread_to_node(int node, const std::string& nodes = "/sys/devices/system/node") {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> list(
      std::fopen(concat(nodes, "/node", node, "/cpulist").c_str(), "re"), std::fclose);
  cpu_set_t allowed;
  if (!list || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t near;
  CPU_ZERO(&near);
  // The list is like "0-15,32".
  // NOLINTBEGIN(cert-err34-c, bugprone-unchecked-string-to-number-conversion)
  for (std::size_t first = 0; std::fscanf(list.get(), "%zu", &first) == 1; std::fgetc(list.get())) {
    std::size_t last = first;
    if (std::fscanf(list.get(), "-%zu", &last) != 1) last = first;
    for (; first <= last && first < CPU_SETSIZE; ++first) {
      if (CPU_ISSET(first, &allowed)) CPU_SET(first, &near);
    }
  }
  // NOLINTEND(cert-err34-c, bugprone-unchecked-string-to-number-conversion)
  if (CPU_COUNT(&near) != 0) sched_setaffinity(0, sizeof(near), &near);
}

}  // namespace plenum::detail
