#pragma once

#include "support/trial.hpp"

#include <functional>

namespace rig {

/// A sum of floats whose bits depend on the order of the terms.
inline trial sum_trial() {
  const auto draw = [](random& source) {
    return static_cast<float>(static_cast<std::int32_t>(source())) / 1000;
  };
  return make_trial<float>("sum", plenum::sum, draw, left_fold(std::plus{}));
}

}  // namespace rig
