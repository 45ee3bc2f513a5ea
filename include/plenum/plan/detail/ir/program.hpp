#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plenum::detail {

/// What a plan's `collective` says of its buffers.
struct plan_collective {
  enum class result { unknown, reduction, blocks, one_root, any_peer };

  std::string_view name;
  result gives = result::unknown;
  bool splits_input = false;
  bool splits_output = false;

  /// Case, blanks, hyphens and underscores do not matter.
  static plan_collective named(std::string_view spelling) {
    std::string name = lower_case(spelling);
    std::erase_if(name, [](char next) { return next == '_' || next == '-' || next == ' '; });
    constexpr plan_collective known[] = {{"allreduce", result::reduction},
                                         {"reducescatter", result::reduction, true, false},
                                         {"allgather", result::blocks, false, true},
                                         {"alltoall", result::blocks, true, true},
                                         {"broadcast", result::one_root},
                                         {"sendrecv", result::any_peer}};
    for (const plan_collective& next : known) {
      if (next.name == name) return next;
    }
    return {};
  }

  bool is_known() const { return gives != result::unknown; }
};

/// Where an operation stands in its file.
struct plan_origin {
  std::string_view name;
  std::size_t block = 0;
  std::size_t index = 0;
  int inner = -1;  ///< Within a pipeline.
};

/// A rank's end of a link. Its number is that of its counter.
struct link_end {
  int peer = 0;
  bool is_port = false;
  int far_end = -1;
};

struct rank_program {
  std::vector<plan_instruction> code;
  std::vector<plan_origin> origins;
  std::vector<plan_operand> operands;
  std::vector<std::uint32_t> block_starts{0};  ///< And the end of the last.

  std::vector<link_end> links;
  std::vector<std::uint64_t> counters;  ///< As they start: of links, semaphores and barriers.
  std::uint32_t scratch_chunks = 0;

  std::vector<int> partners;  ///< The ranks that it touches or signals, and that do so to it.
  std::vector<int> mapped;    ///< Those whose memory it loads or stores itself.
  std::size_t waits = 0;      ///< In its busiest block.
  double remote_chunks = 0;

  std::size_t blocks() const { return block_starts.size() - 1; }

  std::span<const plan_operand> sources_of(const plan_instruction& next) const {
    return std::span(operands).subspan(next.operands, next.sources);
  }
  std::span<const plan_operand> destinations_of(const plan_instruction& next) const {
    return std::span(operands).subspan(next.operands + next.sources, next.destinations);
  }
};

/// A plan that has passed every check, as instructions.
struct plan_program {
  std::string source;  ///< What messages call it.
  std::string name;
  std::string collective_name;
  std::string text;
  std::uint64_t digest = 0;

  plan_collective collective;
  std::string misfit;  ///< Why the collective counts as unknown, although its name is known.
  bool is_in_place = false;
  bool doubles_scratch = false;
  std::size_t alignment = 0;
  std::uint64_t least_bytes = 0;
  std::uint64_t most_bytes = 0;
  std::uint32_t input_chunks = 0;
  std::uint32_t output_chunks = 0;
  std::vector<rank_program> programs;

  std::size_t most_blocks = 1;
  std::size_t most_links = 0;
  std::size_t most_cells = std::numeric_limits<std::size_t>::max();  ///< Of a chunk.
  bool shares_buffers = false;  ///< Whether peers or ports use the callers' own.
  bool writes_input = false;
  bool has_packets = false;
  bool folds[3] = {};

  int ranks() const { return static_cast<int>(programs.size()); }
  const rank_program& of(int rank) const { return programs[static_cast<std::size_t>(rank)]; }

  std::size_t input_parts() const { return collective.splits_input ? programs.size() : 1; }
  std::size_t output_parts() const { return collective.splits_output ? programs.size() : 1; }

  /// The chunks by which a message is measured.
  std::size_t message_chunks() const {
    return output_parts() > input_parts() ? output_chunks : input_chunks;
  }

  /// Where a rank's input or output begins. In place, both lie in the larger.
  plan_operand start_of(plan_area buffer, int rank) const {
    if (!is_in_place) return {rank, buffer};
    const plan_area larger = input_chunks > output_chunks ? plan_area::input : plan_area::output;
    const bool is_part = buffer != larger && input_parts() != output_parts();
    const std::uint32_t chunks = buffer == plan_area::input ? input_chunks : output_chunks;
    return {rank, larger, is_part ? static_cast<std::uint32_t>(rank) * chunks : 0};
  }

  /// "gpus[1].threadblocks[0].ops[3] (put)"
  std::string place_of(int rank, std::size_t instruction) const {
    const plan_origin& where = of(rank).origins[instruction];
    return concat("gpus[", rank, "].threadblocks[", where.block, "].ops[", where.index, "]",
                  where.inner < 0 ? "" : concat(".ops[", where.inner, "]"), " (", where.name, ")");
  }
};

}  // namespace plenum::detail
