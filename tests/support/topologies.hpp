#pragma once

// What plenum makes of the machines of machines.hpp.

#include "support/machines.hpp"
#include "support/variable.hpp"

#include <plenum/detail/topology/gpu_links.hpp>

#include <unistd.h>

#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

namespace rig {

/// Shows the machines' /sys to plenum for as long as it lives.
struct made_up_sysfs {
  std::filesystem::path root =
      std::filesystem::temp_directory_path() / ("plenum-sysfs-" + std::to_string(getpid()));
  variable setting{"PLENUM_SYSFS", root};

  made_up_sysfs() { machine::write_sysfs(root); }
  made_up_sysfs(const made_up_sysfs&) = delete;
  made_up_sysfs& operator=(const made_up_sysfs&) = delete;
  ~made_up_sysfs() {
    std::error_code ignored;
    remove_all(root, ignored);
  }
};

/// The reports of ranks on these `gpus`.
inline std::vector<plenum::detail::gpu_report> reports_of(
    const machine& box, const std::vector<int>& gpus,
    plenum::gpu_path limit = plenum::options().peer_access_limit) {
  using plenum::detail::gpu_report;
  const made_up_sysfs files;
  std::vector<gpu_report> all;
  for (const int gpu : gpus) {
    all.push_back(
        {plenum::detail::pci_location::of_bus_id(machine::bus_id(gpu)), box.nvlinks, limit});
    std::ranges::fill(all.back().with,
                      (box.has_peer_access ? gpu_report::access : 0) |
                          (box.nvlinks != 0 ? gpu_report::nvlink | gpu_report::atomics : 0));
  }
  return all;
}

inline std::vector<int> numbers_below(std::size_t count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

/// The topology of a process for each report.
inline plenum::detail::topology topology_of(
    const std::vector<plenum::detail::gpu_report>& reports) {
  const std::vector<int> ranks = numbers_below(reports.size());
  plenum::detail::topology made{.gpus = ranks, .resident_stripes = 132, .processes = ranks};
  plenum::detail::gpu_links(ranks, reports).apply(made, ranks);
  return made;
}

}  // namespace rig
