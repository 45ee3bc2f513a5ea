#pragma once

#include <plenum/core/algorithm.hpp>

#include <cstddef>
#include <string_view>

namespace plenum {

/// What a call did for this rank. Empty inside a group. New fields only ever join at the end.
struct stats {
  /// The algorithm that ran.
  plenum::algorithm algorithm = plenum::algorithm::automatic;

  /// The name of the transport that carried it.
  std::string_view transport = {};

  /// How often this rank's part waited for its peers.
  std::size_t steps = 0;

  /// The payload that this rank's part read from and wrote to other ranks, or sent and received.
  std::size_t bytes = 0;

  /// The kernels that ran this rank's part. One that serves several ranks counts for each in its
  /// process.
  std::size_t launches = 0;

  /// Compares every field.
  friend bool operator==(const stats&, const stats&) = default;
};

}  // namespace plenum
