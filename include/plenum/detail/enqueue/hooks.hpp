#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/element.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/reduction.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <span>
#include <utility>

namespace plenum::detail {

/// What a call's passes do.
struct pass_effects {
  bool maps_input = false;
  bool maps_output = false;
  bool takes_index = false;  ///< Whether `after` may be told which element it replaces.
};

/// Turns a call on floats into the same call on their wire format, whose elements are half as
/// large.
PLENUM_DECL void narrow_call(call& request, element_code carried, rank_state& rank);

/// Points a call at the memory that its prologue fills and its epilogue reads. That is its own
/// output where possible, and otherwise the rank's temporary storage.
PLENUM_DECL void redirect(call& request, rank_state& rank, pass_effects effects);

/// A reduction with the hooks and the wire format of its call, in which a `T` travels as `Carried`.
template <class Space, class Reduction, class T, class Carried, class Before, class After>
struct hooked_call {
  static constexpr bool narrows = !std::same_as<T, Carried>;
  static constexpr bool maps_input = narrows || !std::same_as<Before, unchanged>;
  static constexpr bool maps_output = narrows || !std::same_as<After, unchanged>;

  static constexpr pass_effects effects{maps_input, maps_output,
                                        entry_points<Space>::template may_take_index<After, T>()};

  using inward = element_map<T, T, Carried, Before>;
  using outward = element_map<T, Carried, T, After>;
  using fused = hooked_reduction<Reduction, hooks<Before, After>>;

  Reduction reduction;  ///< First, so that the kernels that take only this find it.
  hooks<Before, After> own;
  int ranks;

  /// Only an all-reduce `MayFuse` its hooks into its kernel.
  template <bool MayFuse>
  static const passes* passes_for() {
    static const passes all = [] {
      passes made{run, entry_points<Space>::template pass_kernels<inward, outward>()};
      if constexpr (MayFuse && !narrows && sizeof(typename Reduction::element) == sizeof(T) &&
                    sizeof(fused) <= passes::most_fused_bytes) {
        made.fused_kernels = entry_points<Space>::template fused_kernels<fused>();
        made.add_hooks = [](std::byte* to, int rank, const call& request) {
          store_as(to, of(request).reduction);
          reinterpret_cast<fused*>(to)->of_ranks.set(static_cast<std::size_t>(rank),
                                                     of(request).own);
        };
      }
      return made;
    }();
    return &all;
  }

 private:
  static const hooked_call& of(const call& request) {
    return *static_cast<const hooked_call*>(request.reduction);
  }

  static std::size_t run(const call& request, pass when, stream_handle stream) {
    const hooked_call& self = of(request);
    const pattern& kind = request.signature.pattern();
    std::size_t launches = 0;
    // The gaps between the blocks of a `_v` call are not the call's to touch.
    const auto map = [&](const auto& each, map_job job, bool has_gaps,
                         segment peer_extents::* side) {
      const std::size_t parts = sizeof(Carried) / request.part_bytes();
      for (int peer = 0; peer < (has_gaps ? self.ranks : 1); ++peer) {
        if (has_gaps) {
          job.first = (request.extents[peer].*side).offset / parts;
          job.count = (request.extents[peer].*side).length / parts;
        }
        if (job.count != 0) launches += entry_points<Space>::map(request, each, job, stream);
      }
    };
    if (when == pass::prologue && maps_input) {
      map(inward{self.own.before},
          {request.callers.input, const_cast<std::byte*>(request.buffers.input), 0,
           request.used_input_bytes / sizeof(Carried)},
          request.extents != nullptr && kind.splits_input, &peer_extents::given);
    } else if (when == pass::epilogue && maps_output) {
      map(outward{self.own.after},
          {request.buffers.output, request.callers.output, 0,
           request.output_bytes / sizeof(Carried)},
          request.extents != nullptr && kind.splits_output, &peer_extents::taken);
    }
    return launches;
  }
};

}  // namespace plenum::detail

#if !defined(PLENUM_SEPARATE_COMPILATION)
#include <plenum/detail/enqueue/hooks.ipp>
#endif
