#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/block_chunk.hpp>
#include <plenum/op/quantize.hpp>
#include <plenum/op/reduction.hpp>
#include <plenum/op/rows.hpp>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace plenum {
namespace detail {

/// Stands in for a buffer that was not passed.
struct no_buffer {};

/// The functor of `rms_norm`, for `after_rows`.
template <class T, class Weight>
class normalize_row {
 public:
  using real = std::conditional_t<std::same_as<T, double>, double, float>;

  /// `residual` and `scales` may be null.
  normalize_row(std::span<const Weight> weight, double epsilon, T* residual, float* scales)
      : weight_(weight.data()),
        residual_(residual),
        scales_(scales),
        epsilon_(static_cast<real>(epsilon)),
        per_element_(1 / static_cast<real>(weight.size())) {}

  /// The time goes into instructions, so a short row must not pay for a second pack.
  template <class Block, class Out>
  PLENUM_HOST_DEVICE void operator()(const Block& /*block*/, const row<T, Out>& next) const {
    next.size <= pack* Block::threads ? run<Block, 1>(next) : run<Block, 2>(next);
  }

  const Weight* weight() const noexcept { return weight_; }
  const T* residual() const noexcept { return residual_; }
  const float* scales() const noexcept { return scales_; }

 private:
  static constexpr std::size_t pack = 8;

  struct row_totals {
    real squares;
    std::uint32_t peak;  ///< Of the weighted values, if they are to be quantized.
  };

  struct add_totals {
    PLENUM_HOST_DEVICE row_totals operator()(const row_totals& a, const row_totals& b) const {
      return {a.squares + b.squares, greater_magnitude(a.peak, b.peak)};
    }
  };

  /// Most rows are one chunk, which stays in registers while the block sums the squares.
  PLENUM_EITHER_SIDE
  template <class Block, std::size_t Packs, class Out>
  PLENUM_HOST_DEVICE void run(const row<T, Out>& next) const {
    using values = block_chunk<Block, T, Packs, pack>;
    using weights = block_chunk<Block, Weight, Packs, pack>;
    T* const residual = residual_ == nullptr ? nullptr : residual_ + next.index * next.size;
    const std::size_t last = Packs == 1 ? 0 : (next.size - 1) / values::length * values::length;

    values x{};
    weights w{};
    row_totals totals{};
    PLENUM_NO_UNROLL
    for (std::size_t first = 0; first <= last; first += values::length) {
      x = values::load(next.sums, first, next.size);
      w = weights::load(weight_, first, next.size);
      if (residual != nullptr) {
        add(x, values::load(residual, first, next.size));
        x.store(residual, first, next.size);
      }
      measure<quantized_code<Out>>(totals, x, w);
    }

    if constexpr (quantized_code<Out>) {
      totals = Block::reduce(totals, add_totals{});
    } else {
      totals.squares = Block::reduce(totals.squares, sum_op{});
    }
    const real factor = inverse_root(totals.squares * per_element_ + epsilon_);
    float inverse_scale = 1;  // NOLINT(misc-const-correctness): not if the output is quantized.
    if constexpr (quantized_code<Out>) {
      const float scale = scale_for<Out>(magnitude_bits(float_of_bits(totals.peak) * factor));
      if (Block::thread() == 0) scales_[next.index] = scale;
      inverse_scale = 1 / scale;
    }

    PLENUM_NO_UNROLL
    for (std::size_t first = last;; first -= values::length) {
      normalize<Out, block_chunk<Block, Out, Packs, pack>>(x, w, factor, inverse_scale)
          .store(next.out, first, next.size);
      if (first == 0) return;
      x = values::load(residual != nullptr ? residual : next.sums, first - values::length, first);
      w = weights::load(weight_, first - values::length, first);
    }
  }

  PLENUM_HOST_DEVICE static real inverse_root(real value) {
#if defined(__CUDA_ARCH__)
    return rsqrt(value);
#else
    return 1 / std::sqrt(value);
#endif
  }

  template <class Values>
  PLENUM_HOST_DEVICE static void add(Values& x, const Values& terms) {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Values::count; ++i) {
      if constexpr (small_float<T>) {
        x.set(i, __hadd(x.get(i), terms.get(i)));
      } else {
        x.set(i, x.get(i) + terms.get(i));
      }
    }
  }

  template <bool FindsPeak, class Values, class Weights>
  PLENUM_HOST_DEVICE static void measure(row_totals& totals, const Values& x, const Weights& w) {
    real squares = 0;  // summed apart, which keeps the error small where one thread has a whole row
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Values::count; ++i) {
      const real value = widen<real>(x.get(i));
      squares += value * value;
      if constexpr (FindsPeak) {
        totals.peak = greater_magnitude(totals.peak, magnitude_bits(value * widen<real>(w.get(i))));
      }
    }
    totals.squares += squares;
  }

  template <class Out, class Results, class Values, class Weights>
  PLENUM_HOST_DEVICE static Results normalize(const Values& x, const Weights& w, real factor,
                                              [[maybe_unused]] float inverse_scale) {
    Results results;
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Values::count; ++i) {
      const real value = widen<real>(x.get(i)) * widen<real>(w.get(i)) * factor;
      if constexpr (quantized_code<Out>) {
        results.set(i, to_code<Out>(value * inverse_scale));
      } else {
        results.set(i, narrow<Out>(value));
      }
    }
    return results;
  }

  const Weight* weight_;
  T* residual_;
  float* scales_;
  real epsilon_;
  real per_element_;
};

}  // namespace detail

/// An option of `all_reduce`, which then stores `x / sqrt(mean(x * x) + epsilon) * weight` for each
/// row `x` of its results. Write `rms_norm{weight, epsilon}`, and optionally a residual (or `{}`)
/// and scales after those. The buffers are in the communicator's space, and stay in use as long as
/// the call's own.
template <class Weight, class Residual = detail::no_buffer, class Scales = detail::no_buffer>
struct rms_norm {
  /// As long as a row.
  Weight weight;

  /// Not negative.
  double epsilon;

  /// As long as the input. The results are first added to it, and `x` is then its row.
  Residual residual = {};

  /// A `float` for each row, if the output is `__nv_fp8_e4m3` or `std::int8_t`. An element of the
  /// output times its row's scale is the normalized value.
  Scales scales = {};
};

template <class Weight, class Residual = detail::no_buffer, class Scales = detail::no_buffer>
rms_norm(Weight&&, double, Residual&& = {}, Scales&& = {}) -> rms_norm<Weight, Residual, Scales>;

}  // namespace plenum
