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

/// The format's names for reductions, indexed by `plan_fold`.
inline constexpr std::string_view fold_names[] = {"sum", "min", "max"};

/// The buffer layout and the expected result that a plan's "collective" key implies.
struct plan_collective {
  enum class result { unknown, reduction, blocks, one_root, any_peer };

  std::string_view name;
  result kind = result::unknown;
  bool splits_input = false;  ///< Whether the input has one block for each rank.
  bool splits_output = false;

  /// Looks up a collective by name, ignoring case, blanks, hyphens and underscores.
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

  bool is_known() const { return kind != result::unknown; }
};

/// The position in the JSON document of the operation that an instruction came from.
struct plan_origin {
  std::string_view name;
  std::size_t block = 0;
  std::size_t index = 0;
  int inner = -1;  ///< The index inside a pipeline, or -1.
};

/// One rank's end of a link. Its index in `links` is also the index of its counter.
struct link_end {
  int peer = 0;
  bool is_port = false;
  int peer_end = -1;  ///< The index of the same link on the peer, or -1 if it has none.
};

struct rank_program {
  std::vector<plan_instruction> code;
  std::vector<plan_origin> origins;
  std::vector<plan_operand> operands;
  std::vector<std::uint32_t> block_starts{0};  ///< Offsets into `code`, followed by its size.

  std::vector<link_end> links;
  std::vector<std::uint64_t> counters;  ///< Initial values: links, then semaphores, then barriers.
  std::uint32_t scratch_chunks = 0;

  std::vector<int> partners;  ///< Ranks that this one accesses or signals, or the reverse.
  std::vector<int> mapped;    ///< Ranks whose memory this one loads or stores directly.
  std::size_t waits = 0;      ///< The most waiting instructions in any one block.
  double remote_chunks = 0;   ///< Chunks read from or written to other ranks.

  std::size_t blocks() const { return block_starts.size() - 1; }

  std::span<const plan_operand> sources_of(const plan_instruction& next) const {
    return std::span(operands).subspan(next.operands, next.sources);
  }
  std::span<const plan_operand> destinations_of(const plan_instruction& next) const {
    return std::span(operands).subspan(next.operands + next.sources, next.destinations);
  }
};

/// A parsed and checked plan, lowered to instructions.
struct plan_program {
  std::string source;  ///< The file name or label that error messages show.
  std::string name;
  std::string collective_name;
  std::string text;
  std::uint64_t digest = 0;

  plan_collective collective;
  std::string shape_error;  ///< Set if the chunk counts do not suit the named collective.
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
  /// The longest chunk that fits the scratch pool, in cells (defined in instruction.hpp).
  std::size_t most_cells = std::numeric_limits<std::size_t>::max();
  bool shares_buffers = false;  ///< Whether peers or ports access a caller's input or output.
  bool writes_input = false;
  bool has_packets = false;
  bool folds[3] = {};  ///< Which reductions are used, indexed by `plan_fold`.

  int ranks() const { return static_cast<int>(programs.size()); }
  const rank_program& of(int rank) const { return programs[static_cast<std::size_t>(rank)]; }

  std::size_t input_parts() const { return collective.splits_input ? programs.size() : 1; }
  std::size_t output_parts() const { return collective.splits_output ? programs.size() : 1; }

  /// The number of chunks in the buffer whose size counts as the message size.
  std::size_t message_chunks() const {
    return output_parts() > input_parts() ? output_chunks : input_chunks;
  }

  /// The first chunk of a rank's input or output. In place, both lie in the larger buffer.
  plan_operand start_of(plan_area buffer, int rank) const {
    if (!is_in_place) return {rank, buffer};
    const plan_area larger = input_chunks > output_chunks ? plan_area::input : plan_area::output;
    const bool is_part = buffer != larger && input_parts() != output_parts();
    const std::uint32_t chunks = buffer == plan_area::input ? input_chunks : output_chunks;
    return {rank, larger, is_part ? static_cast<std::uint32_t>(rank) * chunks : 0};
  }

  /// Names an instruction for error messages, as in "gpus[1].threadblocks[0].ops[3] (put)".
  std::string place_of(int rank, std::size_t instruction) const {
    const plan_origin& where = of(rank).origins[instruction];
    return concat("gpus[", rank, "].threadblocks[", where.block, "].ops[", where.index, "]",
                  where.inner < 0 ? "" : concat(".ops[", where.inner, "]"), " (", where.name, ")");
  }
};

}  // namespace plenum::detail
