#pragma once

#include <cstdint>

namespace plenum {

/// The way between two GPUs, from the nearest to the farthest. The names are those of
/// `nvidia-smi topo -m` and of `NCCL_P2P_LEVEL`.
enum class gpu_path : std::uint8_t {
  loc,  ///< None: they are one GPU.
  nvl,  ///< NVLink.
  pix,  ///< One PCIe switch.
  pxb,  ///< Several PCIe switches.
  phb,  ///< The host bridges of one CPU.
  sys,  ///< The link between NUMA nodes.
};

namespace detail {

inline constexpr const char* gpu_path_names[] = {"LOC", "NVL", "PIX", "PXB", "PHB", "SYS"};

constexpr const char* name_path(gpu_path path) { return gpu_path_names[static_cast<int>(path)]; }

}  // namespace detail
}  // namespace plenum
