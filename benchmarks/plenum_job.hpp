#pragma once

#include "job.hpp"

#include <plenum/core/algorithm.hpp>
#include <plenum/core/options.hpp>

#include <string>

namespace bench {

inline plenum::algorithm algorithm_of(const job& given) {
  using enum plenum::algorithm;
  for (const auto forced :
       {packets, direct, recursive_doubling, halving_doubling, ring, tree, pairwise}) {
    if (given.algorithm == to_string(forced)) return forced;
  }
  return automatic;
}

inline plenum::options options_of(const job& given, int rank = 0) {
  plenum::options options;
  options.max_blocks = given.max_blocks;
  if (given.own_hosts) options.host_id = std::to_string(rank);
  return options;
}

}  // namespace bench
