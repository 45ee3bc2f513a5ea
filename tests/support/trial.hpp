#pragma once

// An all-reduce of random data, checked bit for bit against a sequential fold.

#include "support/rig.hpp"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <vector>

namespace rig {

using random = std::mt19937_64;

/// Where a trial's buffers lie.
enum class placement {
  aligned,
  in_place,
  shifted,  ///< All one element off.
  skewed,   ///< Each off by its own amount.
};

/// One element type and operation, with the types erased so that the checks compile once.
struct trial {
  std::string name;
  std::size_t element_bytes;
  std::size_t alignment;
  std::function<void(random&, std::byte*)> draw;
  std::function<void(const std::byte* terms, std::size_t ranks, std::byte* result)> fold;
  std::function<plenum::stats(member&, const std::byte*, std::byte*, std::size_t,
                              plenum::algorithm)>
      call;

  /// For results that may differ from the reference in their bits, as NaNs do.
  std::function<bool(const std::byte*, const std::byte*)> alike = {};

  /// Runs it once.
  void check(team& ranks, std::size_t count, placement place, plenum::algorithm algorithm) const;

  /// Runs it by every algorithm and placement, at lengths with heads, bodies and tails.
  void check(team& ranks) const;
};

/// `draw(random)` gives a `T`, and `fold(terms)` the right result for the ranks' values.
template <class T, class Op, class Draw, class Fold>
trial make_trial(std::string name, Op op, Draw draw, Fold fold) {
  const auto put = [](std::byte* to, const T& value) {
    std::memcpy(to, static_cast<const void*>(&value), sizeof(T));
  };
  return {std::move(name),
          sizeof(T),
          alignof(T),
          [=](random& source, std::byte* to) { put(to, draw(source)); },
          [=](const std::byte* terms, std::size_t ranks, std::byte* to) {
            put(to, fold(std::span(reinterpret_cast<const T*>(terms), ranks)));
          },
          [op](member& mine, const std::byte* in, std::byte* out, std::size_t count,
               plenum::algorithm algorithm) {
            return mine.all_reduce(std::span(reinterpret_cast<const T*>(in), count),
                                   std::span(reinterpret_cast<T*>(out), count), op, algorithm);
          }};
}

/// Makes a `fold` of a function of two operands.
template <class Combine>
auto left_fold(Combine combine) {
  return [combine]<class T>(std::span<const T> terms) {
    T total = terms.front();
    for (const T& term : terms.subspan(1)) total = static_cast<T>(combine(total, term));
    return total;
  };
}

/// A `fold` that gives 1 if all terms are not zero, or else if any is, and otherwise 0.
template <class Wide = double>
auto logical_fold(bool needs_all) {
  return [needs_all]<class T>(std::span<const T> terms) {
    std::size_t truths = 0;
    for (const T& term : terms) truths += static_cast<Wide>(term) != 0 ? 1U : 0U;
    return static_cast<T>(static_cast<Wide>(truths >= (needs_all ? terms.size() : 1) ? 1 : 0));
  };
}

/// Checks the trials in every way, on a few ranks.
void check_all(const std::vector<trial>& trials);

}  // namespace rig
