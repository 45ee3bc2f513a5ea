#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

// A plan's thirty operations come down to these few instructions, which the interpreter and the
// verifier both read. They measure in cells: a plan's `buffer_alignment`, widened at a call until
// it holds whole elements.

namespace plenum::detail {

/// Packets have an area of their own, where no plain data can pass for a flag.
enum class plan_area : std::uint8_t { input, output, scratch, packets };

enum class plan_verb : std::uint8_t {
  move,  ///< Copies one source, or folds several, into all destinations.
  post,  ///< Leaves one copy to a port.
  flush,
  signal,
  wait,
  release,
  acquire,
  barrier,
};

enum class plan_fold : std::uint8_t { sum, min, max };

inline constexpr std::size_t most_plan_blocks = 1024;

/// Some chunks of a rank's, or a counter.
struct plan_operand {
  int rank = 0;
  plan_area area = plan_area::input;
  std::uint32_t index = 0;  ///< Of the first chunk, or of the counter on its own rank.
  std::uint32_t slot = 0;   ///< The cells that a chunk has in a scratch pool, if it is in one.

  /// For packets that are awaited, who writes them. For a link, its counter at the other end. For
  /// the destination of a post, the link. For a barrier, how many blocks meet there.
  int other = 0;
};

struct cell_range {
  std::size_t first = 0;
  std::size_t length = 0;
};

struct plan_instruction {
  static constexpr int most_operands = 64;  ///< On either side.

  plan_verb verb = plan_verb::move;
  plan_fold fold = plan_fold::sum;
  bool is_paired = false;         ///< Whether each source goes to a destination of its own.
  bool is_fenced = false;         ///< Whether its packets order the plain words around them.
  std::uint8_t sources = 0;       ///< Or counters. Those in packet form come first.
  std::uint8_t destinations = 0;  ///< Those in packet form come last.
  std::uint8_t packet_sources = 0;
  std::uint8_t packet_destinations = 0;
  std::uint32_t operands = 0;  ///< Where they begin in the rank's list.
  std::uint32_t chunks = 0;
  std::uint32_t share = 0;
  std::uint32_t shares = 1;

  std::uint32_t window = 0;       ///< The cells of a pass, if it is in a pipeline.
  std::uint32_t loop_chunks = 0;  ///< How far the pipeline runs.
  std::uint32_t loop_length = 0;  ///< Its instructions, if this is the last.

  /// The cells of `operand` in one pass, if a chunk has `chunk` of them.
  PLENUM_HOST_DEVICE constexpr cell_range locate(const plan_operand& operand, std::size_t chunk,
                                                 std::size_t pass) const {
    const bool is_pooled = operand.slot != 0;
    cell_range range{operand.index * (is_pooled ? lesser(chunk, operand.slot) : chunk),
                     chunks * chunk};
    if (shares != 1) {
      const std::size_t even = range.length / shares;
      const std::size_t temp_storage = range.length - even * shares;
      range = {range.first + share * even + lesser(share, temp_storage),
               even + (share < temp_storage ? 1 : 0)};
    }
    if (window == 0) return range;
    const std::size_t passed = pass * window;
    if (passed >= range.length) return {range.first, 0};
    return {range.first + (is_pooled ? passed % operand.slot : passed),
            lesser(range.length - passed, window)};
  }
};

/// How far a block has got.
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
