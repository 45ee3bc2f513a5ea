#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace plenum::detail {

/// How the ranks of an island name their inputs to each other, in a device call between islands.
/// The functions are empty on all of them if they cannot read each other's in place.
struct registered_inputs {
  /// 0 unless all ranks of the island have mapped this memory.
  std::function<std::uint64_t(std::span<const std::byte>)> handle_of;

  /// Where this rank has mapped what island rank `owner` has named, or null for 0. The proxy's
  /// thread calls it.
  std::function<const std::byte*(int owner, std::uint64_t handle)> resolve;
};

}  // namespace plenum::detail
