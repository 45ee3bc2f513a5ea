#pragma once

// Machines with eight GPUs, described for tests that run without them.

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace rig {

/// Each has two sockets. A socket has two PCIe switches, and a switch two GPUs and a network card.
/// Neighbours in the numbering are on different sockets, so the order of the ranks is a bad ring.
struct machine {
  static constexpr int gpus = 8;

  std::string_view name;
  unsigned nvlinks;  ///< Of each GPU, to an NVSwitch.
  bool has_peer_access;
  bool hides_gpus = false;  ///< Whether each process sees only one.

  static constexpr int socket_of(int gpu) { return gpu % 2; }
  static constexpr int switch_of(int gpu) { return gpu % 4; }

  /// As CUDA writes it.
  static std::string bus_id(int gpu) { return bus(gpu, 10 + gpu / 4, "ABC") + ":00.0"; }

  /// Writes what Linux would show of the machine in /sys.
  static void write_sysfs(const std::filesystem::path& root) {
    const auto add = [&](int gpu, int port, const std::filesystem::path& link) {
      const std::filesystem::path device = root / "devices" / ("pci" + bus(gpu, 0)) /
                                           (bus(gpu, 0) + ":01.0") / (bus(gpu, 1) + ":00.0") /
                                           (bus(gpu, 2) + ":0" + std::to_string(port) + ".0") /
                                           (bus(gpu, 10 + port) + ":00.0");
      create_directories(device);
      std::ofstream(device / "numa_node") << socket_of(gpu) << '\n';
      create_directories((root / link).parent_path());
      create_directory_symlink(device, root / link);
    };
    for (int gpu = 0; gpu < gpus; ++gpu) {
      add(gpu, gpu / 4, "bus/pci/devices/" + bus(gpu, 10 + gpu / 4) + ":00.0");
      if (gpu < 4) add(gpu, 2, "class/infiniband/mlx5_" + std::to_string(gpu) + "/device");
    }
  }

 private:
  static std::string bus(int gpu, int number, std::string_view letters = "abc") {
    return "0000:" + std::to_string(switch_of(gpu) + 1) +
           (number < 10 ? static_cast<char>('0' + number)
                        : letters[static_cast<std::size_t>(number - 10)]);
  }
};

inline constexpr machine machines[] = {{"nvswitch", 18, true},
                                       {"pcie", 0, true},
                                       {"no_peer_access", 0, false},
                                       {"hidden", 18, true, true}};

inline const machine& machine_named(std::string_view name) {
  for (const machine& next : machines) {
    if (next.name == name) return next;
  }
  throw std::invalid_argument("there is no machine called " + std::string(name));
}

}  // namespace rig
