#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/hooks.hpp>

#include <algorithm>
#include <cstddef>
#include <utility>

namespace plenum::detail {

void narrow_call(call& call, element_code carried, rank_state& rank) {
  call.signature.element = carried;
  call.signature.element_bytes /= 2;
  call.signature.narrowed = true;
  call.input_bytes /= 2;
  call.output_bytes /= 2;
  call.used_input_bytes /= 2;
  if (call.extents == nullptr || call.signature.pattern().folds) return;
  for (auto& [sent, received] : rank.extents()) {
    sent = {sent.offset / 2, sent.length / 2};
    received = {received.offset / 2, received.length / 2};
  }
}

void redirect(call& call, rank_state& rank, pass_effects effects) {
  call.callers = call.buffers;
  call.applies_own_hooks = call.passes->fused_kernels != nullptr && rank.local().fuses_hooks();
  if (call.applies_own_hooks) return;

  const signature& what = call.signature;
  const bool has_output = call_extents(what, rank.size(), 0).has_output(rank.rank());
  const bool has_blocks = what.pattern().has_blocks();
  const bool overlaps = std::exchange(call.needs_input_copy, false);
  // `after` may read the old value of the element that it replaces, so that value must survive the
  // call. Without an index it can do so only if the output has a single element, and the length of
  // a `_v` call's output does not show whether it has.
  const bool reads_output =
      effects.takes_index || what.irregular || call.output_bytes == what.element_bytes;
  const bool moves_output = effects.maps_output && (what.narrowed || reads_output || overlaps);
  const bool moves_input =
      effects.maps_input && (moves_output || overlaps || has_blocks || !has_output);

  if (!has_output) call.output_bytes = 0;
  if (effects.maps_input && !moves_input) {
    call.buffers.input = call.buffers.output;
    call.input_bytes = call.output_bytes;
  }
  if (moves_input) call.input_bytes = call.used_input_bytes;

  // A call without blocks runs in place in the temporary storage.
  const std::size_t input_room = moves_input ? call.input_bytes : 0;
  const std::size_t output_start = has_blocks ? round_up(input_room, 256) : 0;
  std::byte* const temp_storage =
      rank.temp_storage(std::max(input_room, moves_output ? output_start + call.output_bytes : 0));
  if (moves_input) call.buffers.input = temp_storage;
  if (moves_output) call.buffers.output = temp_storage + output_start;
}

}  // namespace plenum::detail
