#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/element.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>

namespace plenum::detail {

/// What a call's prologue and epilogue do.
struct pass_effects {
  bool maps_input = false;
  bool maps_output = false;
  bool takes_index = false;  ///< Whether `after` may take the index of its element.
};

// The next three are for a call that has been checked, and has got its `passes`.

/// Points a call at the memory that its prologue fills and its epilogue reads. That is the call's
/// output buffer where possible, and otherwise the rank's temporary storage. A call whose kernel
/// runs the passes while it stages the data keeps its buffers.
PLENUM_DECL void redirect(call& call, rank_state& rank, pass_effects effects);

/// Turns a call on floats into the same call on their wire format, whose elements are half as
/// large, and redirects it.
PLENUM_DECL void narrow_call(call& call, element_code carried, rank_state& rank);

/// The same for a scaled wire, whose elements are tiles.
PLENUM_DECL void scale_call(call& call, element_code code, rank_state& rank);

/// Decides where the passes run, for a call that keeps its buffers.
PLENUM_DECL void place_passes(call& call, rank_state& rank);

/// Temporary storage for the results of an all-reduce whose output has another type.
PLENUM_DECL std::byte* room_for_sums(rank_state& rank, std::size_t bytes);

/// A reduction with its call's `before` and `after` hooks. A `T` is sent as a `Carried`.
template <class Space, class Reduction, class T, class Carried, class Before, class After>
struct hooked_call {
  static constexpr bool narrows = !std::same_as<T, Carried>;
  static constexpr bool maps_input = narrows || !std::same_as<Before, unchanged>;
  static constexpr bool maps_output = narrows || !std::same_as<After, unchanged>;

  static constexpr pass_effects effects{maps_input, maps_output,
                                        entry_points<Space>::template may_take_index<After, T>()};

  using prologue_map = element_map<T, T, Carried, Before>;
  using epilogue_map = element_map<T, Carried, T, After>;
  using fused = hooked_reduction<Reduction, hooks<Before, After>>;

  Reduction reduction;  ///< Must be first: kernels without hooks read it at this address.
  hooks<Before, After> own;
  int ranks;

  /// Gives a checked call the passes. With `MayFuse`, an all-reduce kernel may apply the hooks
  /// itself.
  template <bool MayFuse>
  static void decorate(call& made, const rank_handle& rank) {
    rank.prepare(made);  // checks the caller's buffers, before they are redirected
    made.shape = reduction_shape::of<Reduction>();
    made.passes = passes_for<MayFuse>();
    narrows ? narrow_call(made, element_code_of<Carried>(), *rank.state())
            : redirect(made, *rank.state(), effects);
  }

 private:
  template <bool MayFuse>
  static const passes* passes_for() {
    static const passes all = [] {
      passes made{run, entry_points<Space>::template pass_kernels<prologue_map, epilogue_map>()};
      if constexpr (MayFuse && !narrows && sizeof(typename Reduction::element) == sizeof(T) &&
                    sizeof(fused) <= passes::most_fused_bytes) {
        made.fused_kernels =
            entry_points<Space>::template fused_kernels<island_work::uniform, fused>();
        made.add_hooks = [](std::byte* to, int rank, bool is_only, const call& call) {
          store_as(to, of(call).reduction);
          fused& whole = *reinterpret_cast<fused*>(to);
          whole.of_ranks.set(is_only ? 0 : static_cast<std::size_t>(rank), of(call).own);
          whole.only_rank = is_only ? rank : nobody;
        };
      }
      return made;
    }();
    return &all;
  }

  static const hooked_call& of(const call& call) {
    return *static_cast<const hooked_call*>(call.reduction);
  }

  static std::size_t run(const call& call, pass when, stream_handle stream) {
    const hooked_call& self = of(call);
    const pattern& kind = call.signature.pattern();
    std::size_t launches = 0;
    // In a `_v` call each block is mapped separately, since the gaps must not be touched.
    const auto map = [&](const auto& each, map_job job, bool has_gaps,
                         segment peer_extents::* side) {
      const std::size_t parts = sizeof(Carried) / call.part_bytes();
      for (int peer = 0; peer < (has_gaps ? self.ranks : 1); ++peer) {
        if (has_gaps) {
          job.first = (call.extents[peer].*side).offset / parts;
          job.count = (call.extents[peer].*side).length / parts;
        }
        if (job.count != 0) launches += entry_points<Space>::map(call, each, job, stream);
      }
    };
    if (when == pass::prologue && maps_input) {
      map(prologue_map{self.own.before},
          {call.callers.input, const_cast<std::byte*>(call.buffers.input), 0,
           call.used_input_bytes / sizeof(Carried)},
          call.extents != nullptr && kind.splits_input, &peer_extents::given);
    } else if (when == pass::epilogue && maps_output) {
      map(epilogue_map{self.own.after},
          {call.buffers.output, call.callers.output, 0, call.output_bytes / sizeof(Carried)},
          call.extents != nullptr && kind.splits_output, &peer_extents::taken);
    }
    return launches;
  }
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/enqueue/hooks.ipp>
#endif
