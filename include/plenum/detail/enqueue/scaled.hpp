#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/scaled_wire.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/enqueue/hooks.hpp>
#include <plenum/op/codes.hpp>
#include <plenum/op/scaled.hpp>

#include <cstddef>

namespace plenum::detail {

/// Gives a call with `wire<scaled<Code>>` its passes.
template <class Space, const collective& Collective, class T, class Code, class Hooks>
class scaled_call {
  using wire = scaled_wire<T, Code, Hooks>;
  using prologue = scaling_pass<typename wire::buffers, true>;
  using epilogue = scaling_pass<typename wire::buffers, false>;

 public:
  /// Turns a checked call on elements of `T` into one on tiles, and returns its reduction.
  template <bool MayFuse, bool MaySpanIslands>
  static wire decorate(call& made, const rank_handle& rank, const Hooks& own) {
    const auto ranks = static_cast<std::size_t>(rank.size());
    const bool is_mean = made.signature.operation == operation_code::mean;
    const typename wire::buffers unscaled{
        reinterpret_cast<const T*>(made.buffers.input), reinterpret_cast<T*>(made.buffers.output),
        made.signature.count, is_mean ? 1 / static_cast<float>(ranks) : 1, own};
    rank.prepare(made);  // checks the caller's buffers, before they are redirected
    made.shape = Collective.pattern.folds ? reduction_shape::of<wire>() : reduction_shape{};
    made.passes = passes_for<MayFuse, MaySpanIslands>();
    scale_call(made, element_code_of<Code>(), *rank.state());
    return {{},
            unscaled,
            made.buffers,
            Collective.pattern.splits_input ? ranks : 1,
            Collective.pattern.splits_output ? ranks : 1};
  }

 private:
  template <bool MayFuse, bool MaySpanIslands>
  static const passes* passes_for() {
    static const passes all = [] {
      passes made{run, entry_points<Space>::template block_pass_kernels<prologue, epilogue>()};
      if constexpr (MayFuse) {
        made.fused_kernels =
            entry_points<Space>::template fused_kernels<Collective.work, wire, MaySpanIslands>();
      }
      return made;
    }();
    return &all;
  }

  static std::size_t run(const call& call, pass when, stream_handle stream) {
    const wire& self = *static_cast<const wire*>(call.reduction);
    return when == pass::prologue ? entry_points<Space>::run(call, self.prologue(), stream)
                                  : entry_points<Space>::run(call, self.epilogue(), stream);
  }
};

}  // namespace plenum::detail
