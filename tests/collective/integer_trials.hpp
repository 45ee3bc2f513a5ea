#pragma once

#include "support/trial.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

namespace rig {

/// Every built-in operation on integers of type `T`, whose extremes and zero come up often.
template <class T>
std::vector<trial> integer_trials() {
  const auto draw = [](random& source) {
    constexpr T edges[] = {0, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
    const std::uint64_t pick = source() % 16;
    return pick < std::size(edges) ? edges[pick] : static_cast<T>(source());
  };
  const auto wrapping = [](auto op) {
    return left_fold([op](T a, T b) {
      return op(static_cast<std::uint64_t>(a), static_cast<std::uint64_t>(b));
    });
  };
  const auto mean = [](std::span<const T> terms) {
    __extension__ using wide = __int128;
    return static_cast<T>(std::accumulate(terms.begin(), terms.end(), wide{0}) / std::ssize(terms));
  };
  return {make_trial<T>("sum", plenum::sum, draw, wrapping(std::plus{})),
          make_trial<T>("product", plenum::product, draw, wrapping(std::multiplies{})),
          make_trial<T>("minimum", plenum::minimum, draw, left_fold(std::ranges::min)),
          make_trial<T>("maximum", plenum::maximum, draw, left_fold(std::ranges::max)),
          make_trial<T>("mean", plenum::mean, draw, mean),
          make_trial<T>("bit_and", plenum::bit_and, draw, left_fold(std::bit_and{})),
          make_trial<T>("bit_or", plenum::bit_or, draw, left_fold(std::bit_or{})),
          make_trial<T>("bit_xor", plenum::bit_xor, draw, left_fold(std::bit_xor{})),
          make_trial<T>("logical_and", plenum::logical_and, draw, logical_fold(true)),
          make_trial<T>("logical_or", plenum::logical_or, draw, logical_fold(false))};
}

}  // namespace rig
