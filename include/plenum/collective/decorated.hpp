#pragma once

#include <plenum/algorithm/traffic.hpp>
#include <plenum/communicator/call.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/light_span.hpp>
#include <plenum/core/signature.hpp>
#include <plenum/op/element.hpp>
#include <plenum/op/hooks.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>

namespace plenum::detail {

/// Turns a call on floats into the same on elements of half their size.
inline void narrow_call(call& request, element_code carried, rank_state& rank) {
  request.signature.element = carried;
  request.signature.element_bytes /= 2;
  request.signature.narrowed = true;
  request.input_bytes /= 2;
  request.output_bytes /= 2;
  request.used_input_bytes /= 2;
  if (request.routes == nullptr || request.signature.pattern().folds) return;
  for (auto& [given, taken] : light_span(rank.routes(), static_cast<std::size_t>(rank.size()))) {
    given = {given.offset / 2, given.length / 2};
    taken = {taken.offset / 2, taken.length / 2};
  }
}

/// Points a call at the memory that its passes fill and drain. That is its output where it can be.
inline void redirect(call& request, rank_state& rank, bool maps_input) {
  const signature& what = request.signature;
  const traffic ends(what, rank.size(), 0);
  request.callers = request.buffers;
  if (!ends.has_output(rank.rank())) request.output_bytes = 0;
  if (!maps_input) return;
  if (!what.narrowed && !what.pattern().has_blocks() && ends.has_output(rank.rank())) {
    request.buffers.input = request.buffers.output;
    request.input_bytes = request.output_bytes;
    return;
  }
  request.input_bytes = request.used_input_bytes;
  const std::size_t gap = round_up(request.input_bytes, 256);
  std::byte* const spare = rank.spare(gap + (what.narrowed ? request.output_bytes : 0));
  request.buffers = {spare, what.narrowed ? spare + gap : request.buffers.output};
}

/// A reduction with the hooks and the wire format of its call, in which a `T` travels as `Carried`.
template <class Space, class Reduction, class T, class Carried, class Before, class After>
struct decorated {
  static constexpr bool narrows = !std::same_as<T, Carried>;
  static constexpr bool maps_input = narrows || !std::same_as<Before, unchanged>;
  static constexpr bool maps_output = narrows || !std::same_as<After, unchanged>;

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
  static const decorated& of(const call& request) {
    return *static_cast<const decorated*>(request.reduction);
  }

  static std::size_t run(const call& request, pass when, stream_handle stream) {
    const decorated& self = of(request);
    const pattern& kind = request.signature.pattern();
    std::size_t launches = 0;
    // The gaps between the blocks of a `_v` call are not the call's to touch.
    const auto map = [&](const auto& each, map_job job, bool has_gaps, segment route::* side) {
      const std::size_t parts = sizeof(Carried) / request.part_bytes();
      for (int peer = 0; peer < (has_gaps ? self.ranks : 1); ++peer) {
        if (has_gaps) {
          job.first = (request.routes[peer].*side).offset / parts;
          job.count = (request.routes[peer].*side).length / parts;
        }
        if (job.count != 0) launches += backend<Space>::map(request, each, job, stream);
      }
    };
    if (when == pass::before && maps_input) {
      map(inward{self.own.before},
          {request.callers.input, const_cast<std::byte*>(request.buffers.input), 0,
           request.used_input_bytes / sizeof(Carried)},
          request.routes != nullptr && kind.splits_input, &route::given);
    } else if (when == pass::after && maps_output) {
      map(outward{self.own.after},
          {request.buffers.output, request.callers.output, 0,
           request.output_bytes / sizeof(Carried)},
          request.routes != nullptr && kind.splits_output, &route::taken);
    }
    return launches;
  }
};

}  // namespace plenum::detail
