#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/offered.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/concepts.hpp>

#include <chrono>
#include <optional>
#include <string_view>
#include <utility>

namespace plenum::transport {

/// Connects the ranks of one process, which use each other's pointers as they are.
struct p2p {
  /// As shown in `stats`.
  static constexpr std::string_view name = "p2p";

  /// As shown by `describe()` for ranks that it does not reach.
  static constexpr std::string_view obstacle = "another process";

  /// A peer copies the region itself, and so shares in owning its memory.
  using handle = detail::offered<region>::handle;

  /// Whether both ranks are in one process.
  static bool reaches(const endpoint& a, const endpoint& b) noexcept {
    return a.host == b.host && a.process == b.process;
  }

  /// Offers `memory` for as long as this object lives.
  handle share(const region& memory) { return offer_.emplace(memory).get(); }

  /// The region behind a peer's handle. Throws if the peer has failed and withdrawn it.
  static region map(handle shared, std::chrono::duration<double> /*timeout*/) {
    if (std::optional<region> found = shared.copy()) return std::move(*found);
    throw error(errc::peer_lost, "a peer has withdrawn it");
  }

 private:
  std::optional<detail::offered<region>> offer_;
};

}  // namespace plenum::transport
