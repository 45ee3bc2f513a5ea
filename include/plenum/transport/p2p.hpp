#pragma once

#include <plenum/memory/region.hpp>
#include <plenum/transport/concepts.hpp>

#include <chrono>
#include <string_view>

namespace plenum::transport {

/// Connects the ranks of one process, which use each other's pointers as they are.
struct p2p {
  /// As shown in `stats`.
  static constexpr std::string_view name = "p2p";

  /// As shown by `describe()` for ranks that it does not reach.
  static constexpr std::string_view obstacle = "another process";

  /// A peer copies the region itself, and so shares in owning its memory.
  using handle = const region*;

  /// Whether both ranks are in one process.
  static bool reaches(const endpoint& a, const endpoint& b) noexcept {
    return a.host == b.host && a.process == b.process;
  }

  /// The handle of `memory`.
  static handle share(const region& memory) noexcept { return &memory; }

  /// The region behind a peer's handle.
  static region map(handle shared, std::chrono::duration<double> /*timeout*/) noexcept {
    return *shared;
  }
};

}  // namespace plenum::transport
