#pragma once

#include <plenum/core/config.hpp>

#include <cstddef>

namespace decorations {

struct scale {
  float factor;
  PLENUM_HOST_DEVICE float operator()(float x) const { return x * factor; }
};

struct add {
  const float* residual;
  PLENUM_HOST_DEVICE float operator()(float x, std::size_t i) const { return x + residual[i]; }
};

}  // namespace decorations
