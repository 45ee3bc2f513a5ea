#pragma once

#include <concepts>

namespace plenum {

/// Memory that the host's threads read and write. Calls on it block.
struct host_space {};

/// Memory that a GPU's kernels read and write. Calls on it are ordered by streams.
struct device_space {};

/// Where a communicator's buffers live.
template <class Space>
concept memory_space = std::same_as<Space, host_space> || std::same_as<Space, device_space>;

}  // namespace plenum
