#pragma once

#include "support/trial.hpp"

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <random>
#include <span>
#include <vector>

namespace rig {

/// A NaN wins, and -0 is less than +0.
template <class T, class Wide, bool Least>
T extremum(std::span<const T> terms) {
  T best = terms.front();
  for (const T& term : terms) {
    const auto a = static_cast<Wide>(term);
    const auto b = static_cast<Wide>(best);
    if (std::isnan(a)) return term;
    if (a == b ? std::signbit(a) == Least : (a < b) == Least) best = term;
  }
  return best;
}

/// Every built-in operation on floats of type `T`, folded in `Wide` and rounded once. The values
/// are finite, but for `minimum` and `maximum`, which get any bit pattern.
template <class T, class Wide>
std::vector<trial> float_trials() {
  const auto number = [](random& source) {
    return T(source() % 8 == 0 ? Wide{0} : std::uniform_real_distribution<Wide>(-3, 3)(source));
  };
  const auto anything = [](random& source) {
    const std::uint64_t bits = source();
    T value{};
    std::memcpy(static_cast<void*>(&value), &bits, sizeof(T));
    const T edges[] = {T(Wide{0}), T(-Wide{0}), T(std::numeric_limits<Wide>::quiet_NaN())};
    const std::uint64_t pick = source() % 24;
    return pick < 12 ? edges[pick == 0 ? 2 : pick % 2] : value;
  };
  const auto widely = [](auto combine, bool averaged = false) {
    return [=](std::span<const T> terms) {
      auto total = static_cast<Wide>(terms.front());
      for (const T& term : terms.subspan(1)) {
        total = static_cast<Wide>(combine(total, static_cast<Wide>(term)));
      }
      return T(averaged ? total / static_cast<Wide>(terms.size()) : total);
    };
  };

  std::vector<trial> all{
      make_trial<T>("sum", plenum::sum, number, widely(std::plus{})),
      make_trial<T>("product", plenum::product, number, widely(std::multiplies{})),
      make_trial<T>("mean", plenum::mean, number, widely(std::plus{}, true)),
      make_trial<T>("minimum", plenum::minimum, anything, extremum<T, Wide, true>),
      make_trial<T>("maximum", plenum::maximum, anything, extremum<T, Wide, false>),
      make_trial<T>("logical_and", plenum::logical_and, number, logical_fold<Wide>(true)),
      make_trial<T>("logical_or", plenum::logical_or, number, logical_fold<Wide>(false))};
  for (trial& kind : all) {
    kind.alike = [](const std::byte* a, const std::byte* b) {
      return std::isnan(static_cast<Wide>(*reinterpret_cast<const T*>(a))) &&
             std::isnan(static_cast<Wide>(*reinterpret_cast<const T*>(b)));
    };
  }
  return all;
}

/// What all ranks get when rank r passes `values[r]`.
template <class T, class Op>
std::vector<float> reduce_values(const way& how, const std::vector<float>& values, Op op) {
  team ranks(static_cast<int>(values.size()), how.options);
  std::vector<float> results(values.size());
  ranks.each([&](member& mine) {
    const array<T> x(mine, {T(values[mine.index()])});
    mine.all_reduce(x, op);
    mine.finish();
    results[mine.index()] = static_cast<float>(x.read().front());
  });
  return results;
}

}  // namespace rig
