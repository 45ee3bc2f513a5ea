#pragma once

#include <plenum/core/gpu_path.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace plenum::detail {

/// The folder in which the kernel describes the machine. Tests make one up.
inline std::filesystem::path sysfs_root() {
  const std::string_view named = setting("PLENUM_SYSFS");
  return named.empty() ? "/sys" : named;
}

/// Where a device is in the tree of PCI bridges. Ranks send these to each other.
struct pci_location {
  /// Its host bridge, root port, two ports for each switch, and the device, joined by slashes.
  /// Empty if the kernel does not say.
  char bridges[180] = {};
  int numa_node = -1;

  /// `device` is any of its folders in sysfs.
  static pci_location of(const std::filesystem::path& device) {
    std::error_code failure;
    const std::string whole = std::filesystem::canonical(device, failure).string();
    pci_location found;
    const std::size_t start = whole.rfind("/pci");
    if (failure || start == std::string::npos) return found;
    whole.copy(found.bridges, sizeof(found.bridges) - 1, start + 1);
    if (int node = 0; std::ifstream(device / "numa_node") >> node) found.numa_node = node;
    return found;
  }

  /// `bus_id` is like "0000:1B:00.0".
  static pci_location of_bus_id(std::string_view bus_id) {
    return of(sysfs_root() / "bus/pci/devices" / lower_case(bus_id));
  }

  /// The way to `other` over PCIe.
  gpu_path path_to(const pci_location& other) const {
    const std::string_view mine = bridges;
    const std::string_view theirs = other.bridges;
    const auto [my_rest, their_rest] = std::ranges::mismatch(mine, theirs);
    const auto slashes = [](auto first, auto last) { return std::count(first, last, '/'); };
    constexpr std::ptrdiff_t down_to_a_switch = 3;
    if (slashes(mine.begin(), my_rest) < down_to_a_switch) {
      return numa_node == other.numa_node ? gpu_path::phb : gpu_path::sys;
    }
    const bool has_one_switch =
        slashes(my_rest, mine.end()) <= 1 && slashes(their_rest, theirs.end()) <= 1;
    return has_one_switch ? gpu_path::pix : gpu_path::pxb;
  }
};

/// The name of the network card that is nearest to `gpu`, and the way there. Of equally near ones
/// it takes an RDMA device, and then the first by name.
inline std::optional<std::pair<gpu_path, std::string>> nearest_card(const pci_location& gpu) {
  std::optional<std::pair<gpu_path, std::string>> best;
  for (const char* const kind : {"class/infiniband", "class/net"}) {
    const auto best_rdma = best;
    std::error_code failure;
    for (const auto& card : std::filesystem::directory_iterator(sysfs_root() / kind, failure)) {
      const pci_location place = pci_location::of(card.path() / "device");
      const std::pair next(gpu.path_to(place), card.path().filename().string());
      const bool ties_with_rdma = best_rdma && next.first == best_rdma->first;
      if (*place.bridges != '\0' && !ties_with_rdma && (!best || next < *best)) best = next;
    }
  }
  return best;
}

}  // namespace plenum::detail
