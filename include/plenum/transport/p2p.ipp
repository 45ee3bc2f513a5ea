#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/offered.hpp>
#include <plenum/transport/p2p.hpp>

#include <bit>
#include <optional>
#include <utility>

namespace plenum::transport {

p2p::handle p2p::share(const region& memory) {
  auto offer = std::make_shared<detail::offered<region>>(memory);
  const auto shared = std::bit_cast<handle>(offer->get());
  offer_ = std::move(offer);
  return shared;
}

region p2p::map(handle shared, std::chrono::duration<double> /*timeout*/) {
  std::optional<region> found = std::bit_cast<detail::offered<region>::handle>(shared).copy();
  if (found) return std::move(*found);
  throw error(errc::peer_lost, "a peer has withdrawn it");
}

}  // namespace plenum::transport
