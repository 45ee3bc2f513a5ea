#pragma once

#include "job.hpp"

#include <plenum/core/algorithm.hpp>

namespace bench {

inline plenum::algorithm algorithm_of(const job& given) {
  for (const auto forced : {plenum::algorithm::packets, plenum::algorithm::direct}) {
    if (given.algorithm == to_string(forced)) return forced;
  }
  return plenum::algorithm::automatic;
}

}  // namespace bench
