#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/comm/rank.hpp>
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

/// Turns a call on floats into the same on elements of half their size.
inline void narrow_call(call& request, element_code carried, rank_state& rank) {
  request.signature.element = carried;
  request.signature.element_bytes /= 2;
  request.signature.narrowed = true;
  request.input_bytes /= 2;
  request.output_bytes /= 2;
  request.used_input_bytes /= 2;
  if (request.extents == nullptr || request.signature.pattern().folds) return;
  for (auto& [given, taken] : std::span(rank.extents(), static_cast<std::size_t>(rank.size()))) {
    given = {given.offset / 2, given.length / 2};
    taken = {taken.offset / 2, taken.length / 2};
  }
}

/// What a call's passes do.
struct pass_effects {
  bool maps_input = false;
  bool maps_output = false;
  bool takes_index = false;  ///< Whether `after` may be told which element it replaces.
};

/// Points a call at the memory that its passes fill and drain. That is its output where it can be,
/// and otherwise the rank's spare memory.
inline void redirect(call& request, rank_state& rank, pass_effects effects) {
  const signature& what = request.signature;
  const bool has_output = call_extents(what, rank.size(), 0).has_output(rank.rank());
  const bool has_blocks = what.pattern().has_blocks();
  const bool overlaps = std::exchange(request.needs_input_copy, false);
  // `after` may read the element that it replaces. Without an index it can know which that is only
  // if there is just one, which the length of a `_v` call's output does not show.
  const bool reads_output =
      effects.takes_index || what.irregular || request.output_bytes == what.element_bytes;
  const bool moves_output = effects.maps_output && (what.narrowed || reads_output || overlaps);
  const bool moves_input =
      effects.maps_input && (moves_output || overlaps || has_blocks || !has_output);

  request.callers = request.buffers;
  if (!has_output) request.output_bytes = 0;
  if (effects.maps_input && !moves_input) {
    request.buffers.input = request.buffers.output;
    request.input_bytes = request.output_bytes;
  }
  if (moves_input) request.input_bytes = request.used_input_bytes;

  // A call without blocks runs in place there.
  const std::size_t input_room = moves_input ? request.input_bytes : 0;
  const std::size_t output_start = has_blocks ? round_up(input_room, 256) : 0;
  std::byte* const temp_storage = rank.temp_storage(
      std::max(input_room, moves_output ? output_start + request.output_bytes : 0));
  if (moves_input) request.buffers.input = temp_storage;
  if (moves_output) request.buffers.output = temp_storage + output_start;
}

/// A reduction with the hooks and the wire format of its call, in which a `T` travels as `Carried`.
template <class Space, class Reduction, class T, class Carried, class Before, class After>
struct hooked_call {
  static constexpr bool narrows = !std::same_as<T, Carried>;
  static constexpr bool maps_input = narrows || !std::same_as<Before, unchanged>;
  static constexpr bool maps_output = narrows || !std::same_as<After, unchanged>;

  static constexpr pass_effects effects{maps_input, maps_output,
                                        backend<Space>::template may_take_index<After, T>()};

  using inward = element_map<T, T, Carried, Before>;
  using outward = element_map<T, Carried, T, After>;
  using fused = hooked_reduction<Reduction, hooks<Before, After>>;

  Reduction reduction;  ///< First, so that the kernels that take only this find it.
  hooks<Before, After> own;
  int ranks;

  template <collective_code Code>
  static const passes* passes_for() {
    static const passes all = [] {
      passes made{run, backend<Space>::template pass_program<inward, outward>()};
      if constexpr (Code == collective_code::all_reduce && !narrows &&
                    sizeof(typename Reduction::element) == sizeof(T) &&
                    sizeof(fused) <= passes::most_fused_bytes) {
        made.fused_program = backend<Space>::template fused_program<fused>();
        made.enlist = [](std::byte* to, int rank, const call& request) {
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
        if (job.count != 0) launches += backend<Space>::map(request, each, job, stream);
      }
    };
    if (when == pass::before && maps_input) {
      map(inward{self.own.before},
          {request.callers.input, const_cast<std::byte*>(request.buffers.input), 0,
           request.used_input_bytes / sizeof(Carried)},
          request.extents != nullptr && kind.splits_input, &peer_extents::given);
    } else if (when == pass::after && maps_output) {
      map(outward{self.own.after},
          {request.buffers.output, request.callers.output, 0,
           request.output_bytes / sizeof(Carried)},
          request.extents != nullptr && kind.splits_output, &peer_extents::taken);
    }
    return launches;
  }
};

}  // namespace plenum::detail
