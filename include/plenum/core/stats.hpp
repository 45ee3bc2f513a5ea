#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/core/peers.hpp>

#include <cstddef>
#include <string_view>

namespace plenum {

/// What a call did for this rank. Empty inside a group. New fields are only ever added at the end.
struct stats {
  /// The algorithm that ran.
  plenum::algorithm algorithm = plenum::algorithm::automatic;

  /// The name of the transport that carried it.
  std::string_view transport = {};

  /// How many times this rank waited for its peers.
  std::size_t steps = 0;

  /// The payload bytes that this rank read from and wrote to other ranks, or sent and received.
  std::size_t bytes = 0;

  /// The number of kernels that did this rank's work. A kernel that serves several ranks counts for
  /// each of them that is in its process.
  std::size_t launches = 0;

  /// For a receive on the host, or a `probe`: the rank that sent the message.
  int peer = no_peer;

  /// The tag with which that message was sent.
  int tag = 0;

  /// Its number of elements.
  std::size_t count = 0;

  /// Compares every field.
  friend bool operator==(const stats&, const stats&) = default;
};

}  // namespace plenum
