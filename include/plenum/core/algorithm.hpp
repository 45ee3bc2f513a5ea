#pragma once

#include <cstdint>
#include <string_view>

namespace plenum {

/// How a collective moves its data. Pass one to a call to override plenum's choice. `packets`,
/// `direct` and `copy_engines` apply where all ranks map each other's memory, and the rest where
/// some do not. The descriptions are those of an all-reduce.
enum class algorithm : std::uint8_t {
  automatic,  ///< Chosen by size and placement.
  packets,    ///< One-shot (NCCL's LL): every rank sends all its data to all, flags included.
  direct,     ///< Two-shot: every rank reduces one slice from all inputs into all outputs.
  recursive_doubling,  ///< Pairs exchange whole vectors, at doubling distances.
  halving_doubling,    ///< Pairs exchange halves, then quarters and so on, and gather them back.
  ring,                ///< Slices go round the ring twice. Needs a commutative operation.
  tree,                ///< Whole vectors go up a binomial tree, and the result comes down.
  pairwise,            ///< Every rank gets one slice from all others, and sends them its result.
  /// For a device call that only moves registered memory between processes: every rank fetches its
  /// result with the GPU's copy engines, and no kernel runs meanwhile.
  copy_engines,
};

/// The enumerator's name.
constexpr std::string_view to_string(algorithm which) {
  switch (which) {
    case algorithm::automatic: return "automatic";
    case algorithm::packets: return "packets";
    case algorithm::direct: return "direct";
    case algorithm::recursive_doubling: return "recursive_doubling";
    case algorithm::halving_doubling: return "halving_doubling";
    case algorithm::ring: return "ring";
    case algorithm::tree: return "tree";
    case algorithm::pairwise: return "pairwise";
    case algorithm::copy_engines: return "copy_engines";
  }
  return "unknown";
}

}  // namespace plenum
