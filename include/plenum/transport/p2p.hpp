#pragma once

#include <plenum/core/config.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/concepts.hpp>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string_view>

namespace plenum::transport {

/// Connects the ranks of one process, which use each other's pointers as they are.
struct p2p {
  /// As shown in `stats`.
  static constexpr std::string_view name = "p2p";

  /// As shown by `describe()` for ranks that it does not reach.
  static constexpr std::string_view obstacle = "another process";

  /// Refers to the region. A peer copies the region itself, and so shares ownership of its memory.
  class handle {
    [[maybe_unused]] std::uint64_t bytes_[2] = {};  // a detail::offered<region>::handle
  };

  /// Whether both ranks are in one process.
  static bool reaches(const endpoint& a, const endpoint& b) noexcept {
    return a.host == b.host && a.process == b.process;
  }

  /// Offers `memory` for as long as this object lives.
  PLENUM_DECL handle share(const region& memory);

  /// The region behind a peer's handle. Throws if the peer has failed and no longer offers it.
  PLENUM_DECL static region map(handle shared, std::chrono::duration<double> timeout);

 private:
  std::shared_ptr<const void> offer_;
};

}  // namespace plenum::transport

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/transport/p2p.ipp>
#endif
