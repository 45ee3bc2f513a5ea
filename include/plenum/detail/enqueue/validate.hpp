#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/buffer_types.hpp>
#include <plenum/detail/net/algorithms/schedule.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/call_site.hpp>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace plenum::detail {

/// What a caller has said of a call's shape, in elements.
struct extents {
  int root = 0;
  call_site site = {};
  std::span<const std::size_t> send_counts = {};
  std::span<const std::size_t> receive_counts = {};
  const plenum::offsets* offsets = nullptr;
  std::size_t input = 0;
  std::size_t output = 0;
  std::size_t alignment = 1;
};

inline std::string name_of(const signature& what) {
  return concat(what.pattern().name, what.irregular ? "_v" : "");
}

inline void check_rank(std::string_view role, int rank, int ranks) {
  if (rank < 0 || rank >= ranks) {
    throw_invalid_argument("the ", role, " is ", rank, ", but the ranks are 0 to ", ranks - 1);
  }
}

/// Whether a collective has that schedule between islands.
inline bool has_schedule(const signature& what) {
  const pattern& kind = what.pattern();
  const algorithm asked = what.algorithm;
  if (kind.has_blocks()) {
    return asked == algorithm::pairwise || (asked == doubling_for(kind) && !what.irregular);
  }
  if (kind.is_scan) return asked == algorithm::ring || asked == algorithm::recursive_doubling;
  if (!kind.folds) return asked == algorithm::ring || asked == algorithm::tree;
  return !kind.to_root || asked != algorithm::recursive_doubling;
}

inline void check_algorithm(const call& request) {
  const signature& what = request.signature;
  const pattern& kind = what.pattern();
  const std::string_view asked = plenum::to_string(what.algorithm);
  if (what.algorithm == algorithm::packets && !unit_shape::of(request.part_bytes()).fits()) {
    throw_invalid_argument("algorithm::packets cannot carry elements of ", what.element_bytes,
                           " bytes; leave the choice to plenum");
  }
  if (!schedule::is_kind(what.algorithm)) return;
  if (request.is_message() || !has_schedule(what)) {
    throw_invalid_argument("algorithm::", asked, " does not apply to ", name_of(what),
                           "; leave the choice to plenum");
  }
  const bool is_chain = kind.is_scan && what.algorithm == algorithm::ring;
  if (!kind.folds || is_chain || provides(schedule(what.algorithm, 1), order_of(what))) return;
  throw_invalid_argument(
      "algorithm::", asked,
      what.reproducible
          ? concat(" cannot fold from the left, as reproducible asks; ",
                   kind.is_scan ? "ring" : "pairwise", " can")
          : " reorders its operands; wrap the functor in commutative() if that is safe");
}

/// Notes the buffers' sizes, and checks all that does not depend on their blocks.
inline void check_buffers(call& request, const extents& given, int ranks) {
  signature& what = request.signature;
  if (what.pattern().has_root()) {
    check_rank("root", given.root, ranks);
    what.root = given.root;
  }
  check_address("input", request.buffers.input, given.input, what.element_bytes, given.alignment);
  check_address("output", request.buffers.output, given.output, what.element_bytes,
                given.alignment);
  request.input_bytes = given.input * what.element_bytes;
  request.output_bytes = given.output * what.element_bytes;
  if (what.algorithm != algorithm::automatic) check_algorithm(request);
}

/// The buffers may share only the rank's own block, unless the call accepts any overlap.
inline void check_overlap(call& request, const call_extents& flow, int rank) {
  const auto [input, output] = request.buffers;
  const pattern& kind = flow.pattern();
  if (!flow.has_input(rank) || !flow.has_output(rank) ||
      !overlap(input, request.input_bytes, output, request.output_bytes)) {
    return;
  }
  const std::size_t given = flow.sent(rank, rank).offset * request.part_bytes();
  const std::size_t taken = flow.received(rank, rank).offset * request.part_bytes();
  const bool has_layout = !kind.splits_input || !kind.splits_output;
  if (has_layout && input + given == output + taken) {
    // With offsets, the blocks for other ranks may reach into this rank's own.
    for (int peer = 0; request.signature.irregular && kind.folds && peer < flow.ranks(); ++peer) {
      const segment block = flow.sent(rank, peer);
      request.needs_input_copy |=
          peer != rank &&
          overlap(input + block.offset * request.part_bytes(), block.length * request.part_bytes(),
                  output, request.output_bytes);
    }
    return;
  }
  if (request.accepts_overlap) {
    request.needs_input_copy = true;
    return;
  }
  const std::string way_out =
      kind.has_blocks() ? concat("this rank's block, at element ",
                                 (given + taken) / request.signature.element_bytes, " of the ",
                                 kind.splits_input ? "input" : "output", ", or ")
                        : "one buffer, or ";
  throw_invalid_argument("the input and output of ", name_of(request.signature), " overlap; pass ",
                         has_layout ? way_out : "", "two that lie apart");
}

/// Completes a call whose blocks are of one length.
inline void shape_regular(call& request, const extents& given, int rank, int ranks) {
  check_buffers(request, given, ranks);
  signature& what = request.signature;
  const call_extents ends(what, ranks, 0);
  const auto inputs = static_cast<std::size_t>(ends.input_blocks());
  const auto outputs = static_cast<std::size_t>(ends.output_blocks());
  what.count = ends.has_input(rank) ? given.input / inputs : given.output / outputs;
  if ((ends.has_input(rank) && given.input != what.count * inputs) ||
      (ends.has_output(rank) && given.output != what.count * outputs)) {
    const auto blocks = [](std::size_t count) {
      return concat(count, count == 1 ? " block" : " blocks");
    };
    throw_invalid_argument(
        name_of(what), " needs ",
        what.pattern().has_blocks() ? concat("an input of ", blocks(inputs), " and an output of ",
                                             outputs, ", all of one length")
                                    : "buffers of one length",
        ", but the input has ", given.input, " elements and the output ", given.output);
  }
  request.used_input_bytes = ends.has_input(rank) ? request.input_bytes : 0;
  check_overlap(request, {what, ranks, request.parts()}, rank);
}

}  // namespace plenum::detail
