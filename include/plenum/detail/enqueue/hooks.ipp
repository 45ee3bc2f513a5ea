#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/hooks.hpp>

#include <algorithm>
#include <cstddef>
#include <utility>

namespace plenum::detail {

void narrow_call(call& request, element_code carried, rank_state& rank) {
  request.signature.element = carried;
  request.signature.element_bytes /= 2;
  request.signature.narrowed = true;
  request.input_bytes /= 2;
  request.output_bytes /= 2;
  request.used_input_bytes /= 2;
  if (request.extents == nullptr || request.signature.pattern().folds) return;
  for (auto& [given, taken] : rank.extents()) {
    given = {given.offset / 2, given.length / 2};
    taken = {taken.offset / 2, taken.length / 2};
  }
}

void redirect(call& request, rank_state& rank, pass_effects effects) {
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

}  // namespace plenum::detail
