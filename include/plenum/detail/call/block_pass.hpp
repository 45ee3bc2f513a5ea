#pragma once

#include <plenum/core/config.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// The calling thread as a block of one. `cuda_block` is its counterpart on the device.
struct host_block {
  static constexpr unsigned threads = 1;

  PLENUM_HOST_DEVICE static constexpr unsigned thread() { return 0; }
  PLENUM_HOST_DEVICE static void sync() {}

  /// Gives every thread the reduction of all threads' values, always in the same order.
  PLENUM_EITHER_SIDE
  template <class T, class Op>
  PLENUM_HOST_DEVICE static T reduce(const T& value, const Op& /*op*/) {
    return value;
  }

  /// Gives each thread `total` plus the values of the lower threads, and adds all to `total`.
  template <class T>
  PLENUM_HOST_DEVICE static T exclusive_sum(T value, T& total) {
    total += value;
    return total - value;
  }

  /// The greatest value of each `Threads` consecutive threads, which are at most a warp.
  template <unsigned Threads>
  PLENUM_HOST_DEVICE static std::uint32_t greatest_of(std::uint32_t value) {
    return value;
  }

  /// Calls a user's functor on this block's side, host or device.
  template <class Function, class Argument>
  void apply(const Function& function, const Argument& argument) const {
    function(*this, argument);
  }
};

/// A pass over a rank's own memory that falls into independent items, each the work of a block. It
/// runs on the host, in a kernel of its own, or inside the kernel of its call.
template <class T>
concept block_pass = requires(const T& pass, host_block block, std::size_t item) {
  { T::threads } -> std::convertible_to<unsigned>;  // of a block on the device
  { pass.items() } -> std::same_as<std::size_t>;
  pass(block, item);
};

/// A reduction whose call's kernel runs such a pass before, or after, its other work.
template <class Reduction>
concept has_prologue = requires(const Reduction& reduction) { reduction.prologue(); };

template <class Reduction>
concept has_epilogue = requires(const Reduction& reduction) { reduction.epilogue(); };

/// The threads of a block in a pass that may run inside such a kernel.
inline constexpr unsigned fused_pass_threads = 512;

}  // namespace plenum::detail
