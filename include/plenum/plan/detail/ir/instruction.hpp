#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

// The parser lowers the thirty operations of the MSCCL++ format to these few instructions, which
// both the interpreter and the verifier execute.
//
// A plan divides each buffer into equal chunks, whose size depends on the message. A *cell* is the
// smallest piece into which a chunk can be split, and the unit of all offsets and lengths here. It
// has `buffer_alignment` bytes, widened for each call to a multiple of the element size and of 4.

namespace plenum::detail {

/// The buffers that an operand can name. The format keeps packets (data words with flags, as in the
/// LL protocol) in scratch. Here they have a separate area, so that plain data can never be
/// mistaken for a flag.
enum class plan_area : std::uint8_t { input, output, scratch, packets };

enum class plan_verb : std::uint8_t {
  move,  ///< Copies one source, or reduces several, into all destinations.
  post,  ///< Starts an asynchronous copy over a port link.
  flush,
  signal,
  wait,
  release,
  acquire,
  barrier,
};

enum class plan_fold : std::uint8_t { sum, min, max };

inline constexpr std::size_t most_plan_blocks = 1024;

/// The start of a range of chunks on some rank, or a counter (of a link, semaphore or barrier).
struct plan_operand {
  int rank = 0;
  plan_area area = plan_area::input;
  std::uint32_t index = 0;  ///< The first chunk, or the counter's index on its own rank.
  std::uint32_t slot = 0;   ///< Cells reserved for each chunk in the scratch pool; 0 if not pooled.

  /// Depends on the operand. Packet source: the rank that writes the packets. Link: the index of
  /// its counter on the peer. Destination of a `post`: the link. Barrier: the number of blocks.
  int other = 0;
};

struct cell_range {
  std::size_t first = 0;
  std::size_t length = 0;
};

struct plan_instruction {
  static constexpr int most_operands = 64;  ///< The limit on sources, and on destinations.

  plan_verb verb = plan_verb::move;
  plan_fold fold = plan_fold::sum;
  bool is_paired = false;         ///< Whether source i is copied to destination i.
  bool is_fenced = false;         ///< See `plan_linker::fence_own_packets`.
  std::uint8_t sources = 0;       ///< Number of sources or counters. Packets come first.
  std::uint8_t destinations = 0;  ///< Number of destinations. Packets come last.
  std::uint8_t packet_sources = 0;
  std::uint8_t packet_destinations = 0;
  std::uint32_t operands = 0;  ///< Index of the first one in `rank_program::operands`.
  std::uint32_t chunks = 0;    ///< Length of each operand.
  std::uint32_t share = 0;     ///< This block's index among the blocks that split the operands.
  std::uint32_t shares = 1;

  std::uint32_t window = 0;       ///< Cells handled in each pass of a pipeline; 0 outside one.
  std::uint32_t loop_chunks = 0;  ///< Chunks that the pipeline covers.
  std::uint32_t loop_length = 0;  ///< Instructions in the pipeline; set only on its last one.

  /// The cells of `operand` that this block handles in the given pass of its pipeline (0 outside a
  /// pipeline). `chunk` is the length of a chunk in cells.
  PLENUM_HOST_DEVICE constexpr cell_range locate(const plan_operand& operand, std::size_t chunk,
                                                 std::size_t pass) const {
    const bool is_pooled = operand.slot != 0;
    cell_range range{operand.index * (is_pooled ? lesser(chunk, operand.slot) : chunk),
                     chunks * chunk};
    if (shares != 1) {
      const std::size_t quotient = range.length / shares;
      const std::size_t remainder = range.length - quotient * shares;
      range = {range.first + share * quotient + lesser(share, remainder),
               quotient + (share < remainder ? 1 : 0)};
    }
    if (window == 0) return range;
    const std::size_t passed = pass * window;
    if (passed >= range.length) return {range.first, 0};
    return {range.first + (is_pooled ? passed % operand.slot : passed),
            lesser(range.length - passed, window)};
  }
};

/// The program counter of a block: its next instruction, and the pass (iteration) of its pipeline.
struct plan_position {
  std::uint32_t next = 0;
  std::size_t pass = 0;

  PLENUM_HOST_DEVICE constexpr void advance(const plan_instruction& done, std::size_t chunk) {
    ++next;
    if (done.loop_length == 0) return;
    if (++pass * done.window < done.loop_chunks * chunk) {
      next -= done.loop_length;
    } else {
      pass = 0;
    }
  }
};

}  // namespace plenum::detail
