#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/hooks.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/interop/detail/any_reduction.hpp>
#include <plenum/op/element.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/operation.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <type_traits>

// NCCL's pre-multiplied sum and integer average: each is a sum with a prologue or an epilogue.

namespace plenum::detail::nccl {

template <class T>
concept scalable = complete<T> && (integer<T> || small_float<T> || one_of<T, float, double>);

template <class T>
struct multiply {
  const T* on_device;  ///< If not null, the factor is read from here instead.
  raw_array<T, 1> factor;

  PLENUM_HOST_DEVICE T operator()(const T& value) const {
    using wide = std::conditional_t<small_float<T>, float, T>;
    return narrow<T>(product_op()(widen<wide>(value),
                                  widen<wide>(on_device != nullptr ? *on_device : factor.get(0))));
  }
};

/// NCCL's integer average divides a sum that may have wrapped, whereas `mean` never overflows.
template <class T>
struct divide {
  int ranks;

  PLENUM_HOST_DEVICE T operator()(const T& total) const {
    return static_cast<T>(total / static_cast<std::common_type_t<T, int>>(ranks));
  }
};

template <class Space, class T, class Before, class After>
void add_passes(call& made, any_reduction& reduction, const rank_handle& rank,
                hooks<Before, After> own) {
  using hooked = hooked_call<Space, reduction_t<T, sum_op>, T, T, Before, After>;
  reduction.hold(hooked{{}, own, rank.size()});
  hooked::template decorate<false>(made, rank);
}

/// Makes a sum scale its input first. The factor is at `on_device`, or at `value` if that is null.
template <class Space>
void premultiply(call& made, any_reduction& reduction, const rank_handle& rank, data_type type,
                 const void* on_device, const std::byte* value) {
  any_elements::visit(type, "data_type", [&]<class T, data_type>() {
    if constexpr (scalable<T>) {
      multiply<T> hook{static_cast<const T*>(on_device), {}};
      hook.factor.set(0, load_as<T>(value));
      add_passes<Space, T>(made, reduction, rank, hooks<multiply<T>, unchanged>{hook, {}});
    }
  });
}

/// Turns a sum of integers into their average.
template <class Space>
void postdivide(call& made, any_reduction& reduction, const rank_handle& rank, data_type type) {
  made.signature.operation = operation_code::mean;
  any_elements::visit(type, "data_type", [&]<class T, data_type>() {
    if constexpr (integer<T>) {
      add_passes<Space, T>(made, reduction, rank, hooks<unchanged, divide<T>>{{}, {rank.size()}});
    }
  });
}

}  // namespace plenum::detail::nccl
