#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// How a rank's staging buffer is cut into slots. Each stripe has a slot for every sender, step
/// parity and `area`. A peer may write the slots of its next call while this rank still reads
/// those of the last, so the cut must be the same in all calls that no barrier separates.
struct staging_shape {
  enum area : unsigned { inputs, results };

  static constexpr std::size_t slots_per_sender = 4;

  unsigned stripes = 0;
  std::size_t slot_bytes = 0;

  /// The shape for up to `most_stripes`, or for fewer if their slots would be too small to pay.
  static constexpr staging_shape fitting(std::size_t bytes, int ranks, unsigned most_stripes) {
    constexpr std::size_t least_slot = 4 * kibibyte;
    const std::size_t room = bytes / slots_per_sender / static_cast<std::size_t>(ranks);
    const std::size_t stripes = std::clamp<std::size_t>(room / least_slot, 1, most_stripes);
    const std::size_t slot = room / stripes;
    return {static_cast<unsigned>(stripes), slot - slot % (slot < kibibyte ? 16 : kibibyte)};
  }
};

/// How a rank's peers get at its data in a two-shot call.
enum class route : std::uint8_t {
  in_place,  ///< The host has found the buffers of all ranks.
  offered,   ///< This rank offers its buffers. The call is in place if all do, and else staged.
  staged,    ///< The data goes through staging buffers.
};

/// How a job divides into rounds if it is staged. A round has up to three phases: each rank pushes
/// pieces of its input to the ranks that work on them; those work, and push their results; and each
/// rank copies the results to its output.
struct staging {
  std::size_t slice = 0;  ///< The elements in the longest slice.
  detail::route route = route::in_place;
  bool pushes_inputs = true;   ///< Whether any rank has work in the first phase.
  bool pushes_results = true;  ///< Whether any rank has work in the last phase.
  bool only_sends = false;     ///< Whether this rank can leave without hearing from its peers.

  std::byte* const* buffers = nullptr;  ///< The staging buffers of all ranks.
  std::size_t slot_bytes = 0;
  std::size_t granule = 0;     ///< A piece is a multiple of so many elements,
  std::size_t most_piece = 0;  ///< and at most so many.
  std::size_t piece = 0;       ///< The elements of each slice that a stripe moves in a round.
  std::size_t rounds = 1;

  /// Prepares the job for staging buffers of this `shape`, in pieces of whole `granule_bytes` if
  /// they fit.
  void stage(std::byte* const* all, const staging_shape& shape, int ranks, unsigned stripes,
             std::size_t element_bytes, std::size_t granule_bytes) {
    const std::size_t room = shape.slot_bytes / element_bytes;
    granule = elements_to_fill(granule_bytes, element_bytes);
    if (room < granule) granule = elements_to_fill(16, element_bytes);
    if (room < granule) {
      throw error(errc::invalid_usage,
                  concat("options.scratch_bytes is too small for elements of ", element_bytes,
                         " bytes on ", ranks, " ranks; raise it to ",
                         round_up(granule * element_bytes, kibibyte) * shape.stripes *
                             staging_shape::slots_per_sender * static_cast<std::size_t>(ranks)));
    }
    buffers = all;
    slot_bytes = shape.slot_bytes;
    most_piece = room / granule * granule;
    divide(slice, stripes);
  }

  /// Spreads slices of up to `longest` elements over the stripes and rounds.
  PLENUM_HOST_DEVICE void divide(std::size_t longest, unsigned stripes) {
    slice = longest;
    if (buffers == nullptr) return;
    const std::size_t share = longest == 0 ? 1 : ceil_div(longest, stripes);
    piece = lesser(most_piece, round_up(share, granule));
    rounds = ceil_div(share, piece);
  }

  PLENUM_HOST_DEVICE bool staged() const { return route == route::staged; }

  /// The exchanges of flags that the call takes by its `route`.
  PLENUM_HOST_DEVICE std::size_t steps() const {
    return staged() ? rounds - 1 + (pushes_inputs ? 1 : 0) + (pushes_results ? 1 : 0) : 2;
  }

  /// Where `sender` writes for `owner` in the even steps of a stripe.
  PLENUM_HOST_DEVICE std::byte* slot(int owner, int sender, int ranks, unsigned stripe,
                                     staging_shape::area area) const {
    const unsigned row = stripe * static_cast<unsigned>(ranks) + static_cast<unsigned>(sender);
    return buffers[owner] +
           (row * staging_shape::slots_per_sender + std::size_t{2} * area) * slot_bytes;
  }

  /// What to add to a `slot` for the data that goes with the flag of `step`.
  PLENUM_HOST_DEVICE std::size_t offset_in(std::uint32_t step) const {
    return step % 2 * slot_bytes;
  }
};

}  // namespace plenum::detail
