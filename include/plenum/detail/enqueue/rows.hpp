#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/row_pass.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/enqueue/buffer_types.hpp>
#include <plenum/detail/enqueue/hooks.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/op/rms_norm.hpp>
#include <plenum/op/rows.hpp>

#include <concepts>
#include <cstddef>
#include <span>
#include <string_view>
#include <type_traits>

// Adds `after_rows` or `rms_norm` to an all-reduce.

namespace plenum::detail {

template <class Space, class T, class Out, class Function>
const row_hook<Function>& as_row_hook(const row_hook<Function>& given, const rank_handle& /*rank*/,
                                      std::span<Out> /*out*/) {
  return given;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

/// The elements of a buffer in an `rms_norm`, or none of `Otherwise` if it was not passed.
template <class Space, class Otherwise, class Buffer>
auto norm_buffer(std::string_view role, const std::type_identity_t<Buffer>& buffer,
                 const rank_handle& rank) {
  if constexpr (std::same_as<Buffer, no_buffer>) {
    return std::span<Otherwise>();
  } else {
    static_assert(std::is_reference_v<Buffer> ||
                      (std::is_trivially_destructible_v<Buffer> && !held_inline<Buffer>),
                  "plenum: the buffers of rms_norm must outlive the call; pass named ones");
    return checked_buffer<Space>(role, buffer, rank);
  }
}

template <class Space, class T, class Out, class Weight, class Residual, class Scales>
auto as_row_hook(const rms_norm<Weight, Residual, Scales>& given, const rank_handle& rank,
                 std::span<Out> out) {
  const auto weight = norm_buffer<Space, void, Weight>("weight", given.weight, rank);
  const auto residual = norm_buffer<Space, T, Residual>("residual", given.residual, rank);
  const auto scales = norm_buffer<Space, float, Scales>("list of scales", given.scales, rank);
  using weight_type = typename decltype(weight)::value_type;
  constexpr bool has_scales = !std::same_as<Scales, no_buffer>;
  static_assert((quantizable<T> || std::same_as<T, double>) &&
                    (quantizable<weight_type> || std::same_as<weight_type, T>),
                "plenum: rms_norm takes floats, doubles, __half or __nv_bfloat16");
  static_assert(std::same_as<decltype(residual), const std::span<T>>,
                "plenum: the residual of rms_norm has the input's element type, and is not const");
  static_assert(has_scales ? quantized_code<Out> && quantizable<T> &&
                                 std::same_as<decltype(scales), const std::span<float>>
                           : quantizable<Out> || std::same_as<Out, T>,
                "plenum: rms_norm stores __nv_fp8_e4m3 or std::int8_t if, and only if, it gets "
                "floats for the scales: rms_norm{weight, epsilon, residual or {}, scales}");

  const std::size_t rows = count_rows("input", out.size(), weight.size());
  if (!(given.epsilon >= 0)) {
    throw_invalid_argument("the epsilon of rms_norm is negative or NaN; pass 0 or more");
  }
  if (!std::same_as<Residual, no_buffer>) require_length("residual", residual.size(), out.size());
  if (has_scales) require_length("list of scales", scales.size(), rows);
  require_apart({{"output", out}, {"weight", weight}, {"residual", residual}, {"scales", scales}});
  return after_rows(weight.size(), normalize_row<T, weight_type>(weight, given.epsilon,
                                                                 residual.data(), scales.data()));
}

/// What a user's functor touches beside its row is unknown.
template <class Function>
extra_buffers extras_of(const row_hook<Function>& /*hook*/, std::size_t /*rows*/) {
  return {};
}

template <class T, class Weight>
extra_buffers extras_of(const row_hook<normalize_row<T, Weight>>& hook, std::size_t rows) {
  const normalize_row<T, Weight>& norm = hook.function;
  return {raw_bytes(norm.weight(), hook.length),
          {raw_bytes(norm.residual(), norm.residual() == nullptr ? 0 : rows * hook.length),
           raw_bytes(norm.scales(), norm.scales() == nullptr ? 0 : rows)}};
}

/// Checks the rows of a call whose input has `count` elements of `T`. The all-reduce is to store
/// its results in the `sums` of the pass: the output, or temporary storage if that has another
/// type.
template <class Space, class T, class Out, class Option>
auto make_row_pass(const Option& given, const rank_handle& rank, std::size_t count,
                   std::span<Out> out) {
  require_length("output", out.size(), count);
  const auto& hook = as_row_hook<Space, T>(given, rank, out);
  row_pass<T, Out, decltype(hook.function)> made{hook, nullptr, out.data(),
                                                 count_rows("input", count, hook.length)};
  if constexpr (std::same_as<T, Out>) {
    made.sums = out.data();
  } else {
    checked_buffer<Space>("output", out, rank);
    made.sums = reinterpret_cast<const T*>(room_for_sums(*rank.state(), count * sizeof(T)));
  }
  return made;
}

/// Gives a call whose reduction is an `Inner` a `Pass` after all others.
template <class Space, class Inner, class Pass>
class row_call {
  using whole = with_rows<Inner, Pass>;

 public:
  /// Only a call without other passes `MayFuse` this one.
  template <bool MayFuse, bool MaySpanIslands>
  static whole decorate(call& made, const rank_handle& rank, const Inner& inner, const Pass& rows) {
    static const passes all = [&] {
      passes with{run, entry_points<Space>::template block_pass_kernels<Pass>()};
      with.inner = made.passes;  // the same in all calls with these types
      with.in_island = pass_place::around;
      if constexpr (MayFuse) {
        with.fused_kernels = entry_points<Space>::template fused_kernels<island_work::uniform,
                                                                         whole, MaySpanIslands>();
      }
      return with;
    }();
    made.callers_input = made.reads();
    made.callers_output = raw_bytes(rows.out, rows.rows * rows.hook.length);
    made.extras = extras_of(rows.hook, rows.rows);
    made.passes = &all;
    place_passes(made, *rank.state());
    return {inner, rows};
  }

 private:
  static std::size_t run(const call& call, pass when, stream_handle stream) {
    const passes* const inner = call.passes->inner;
    const std::size_t launches = inner == nullptr ? 0 : inner->run(call, when, stream);
    if (when == pass::prologue) return launches;
    const whole& self = *static_cast<const whole*>(call.reduction);
    return launches + entry_points<Space>::run(call, self.rows, stream);
  }
};

}  // namespace plenum::detail
