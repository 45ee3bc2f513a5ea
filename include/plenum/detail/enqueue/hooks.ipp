#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/hooks.hpp>

#include <algorithm>
#include <cstddef>
#include <utility>

namespace plenum::detail {

void place_passes(call& call, rank_state& rank) {
  call.passes_run = rank.local().place_passes(call);
}

std::byte* room_for_sums(rank_state& rank, std::size_t bytes) {
  return rank.temp_storage(bytes, rank_state::for_sums);
}

inline void note_callers_buffers(call& call) {
  call.callers = call.buffers;
  call.callers_input = {call.buffers.input, call.input_bytes};
  call.callers_output = {call.buffers.output, call.output_bytes};
}

inline void move_buffers(call& call, rank_state& rank, pass_effects effects) {
  place_passes(call, rank);
  if (call.passes_run == pass_place::while_staging) return;

  const signature& what = call.signature;
  const bool has_blocks = what.pattern().has_blocks();
  const bool overlaps = std::exchange(call.needs_input_copy, false);
  // `after` may read the old value of the element that it replaces, so that value must survive the
  // call. Without an index it can do so only if the output has a single element, and the length of
  // a `_v` call's output does not show whether it has.
  const bool reads_output =
      effects.takes_index || what.irregular || call.output_bytes == what.element_bytes;
  const bool moves_output =
      effects.maps_output && (what.narrowed || what.scaled || reads_output || overlaps);
  const bool moves_input =
      effects.maps_input && (moves_output || overlaps || has_blocks || !call.has_output);

  if (!call.has_output) call.output_bytes = 0;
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

void redirect(call& call, rank_state& rank, pass_effects effects) {
  note_callers_buffers(call);
  move_buffers(call, rank, effects);
}

void narrow_call(call& call, element_code carried, rank_state& rank) {
  note_callers_buffers(call);
  call.signature.element = carried;
  call.signature.element_bytes /= 2;
  call.signature.narrowed = true;
  call.input_bytes /= 2;
  call.output_bytes /= 2;
  call.used_input_bytes /= 2;
  if (call.extents != nullptr && !call.signature.pattern().folds) {
    for (auto& [sent, received] : rank.extents()) {
      sent = {sent.offset / 2, sent.length / 2};
      received = {received.offset / 2, received.length / 2};
    }
  }
  move_buffers(call, rank, {true, true});
}

void scale_call(call& call, element_code code, rank_state& rank) {
  signature& what = call.signature;
  if (what.algorithm != algorithm::automatic) {
    throw_invalid_argument("a scaled wire takes no algorithm::", plenum::to_string(what.algorithm),
                           "; leave the choice to plenum");
  }
  // Any other schedule would quantize a partial sum once more in each of its rounds.
  what.algorithm = algorithm::pairwise;
  note_callers_buffers(call);
  what.scaled = true;
  what.has_fp8_codes = code == element_code::fp8_e4m3;
  const call_extents flow(what, rank.size(), 0);
  call.input_bytes = what.bytes() * static_cast<std::size_t>(flow.input_blocks());
  call.output_bytes = what.bytes() * static_cast<std::size_t>(flow.output_blocks());
  call.used_input_bytes = call.input_bytes;
  move_buffers(call, rank, {true, true});
  // A kernel that converts the data must get whole tiles, even if the call only moves them.
  if (call.passes_run == pass_place::while_staging) {
    call.shape = {sizeof(scaled_tile), sizeof(scaled_tile)};
  }
}

}  // namespace plenum::detail
