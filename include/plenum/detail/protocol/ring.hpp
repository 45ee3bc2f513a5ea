#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/collective.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>

// The ring protocol, for large calls among GPUs that share PCIe links. A rank writes only to the
// inbox of the next, so each link of the machine carries one stream of data each way. Partial
// results travel as accumulators, and so are rounded once. But each slice is folded from another
// rank on, so the operation must commute.

namespace plenum::detail {

/// What a rank does with one piece, between two exchanges of flags. It counts elements.
struct ring_hop {
  std::size_t input = 0;
  std::size_t output = 0;
  std::size_t length = 0;
  bool receives = false;
  bool adds = false;  ///< Whether the rank's own input is a part of it.
  bool stores = false;
  bool sends = false;
};

struct ring_job {
  static constexpr int most_ranks = 32;

  /// An inbox has two slots for each stripe, which steps use by their parity.
  static constexpr std::size_t slot_bytes = 256 * kibibyte;

  rank_buffers mine;
  const std::byte* inbox = nullptr;
  std::byte* next_inbox = nullptr;
  std::size_t count = 0;  ///< The elements of a block.
  std::size_t slice = 0;  ///< Those that travel together: an all-reduce has a slice for each rank.
  std::size_t piece = 0;  ///< Those of a slice that a stripe takes in one round.
  std::size_t rounds = 0;
  detail::pattern pattern = {};
  int ranks = 0;
  int place = 0;  ///< This rank's, in `order`. With a root, the chain starts at place 0.
  std::uint8_t order[most_ranks] = {};

  /// Accumulators that are over twice as wide as their elements would cost more than a ring saves.
  static constexpr bool carries(std::size_t element_bytes, std::size_t accumulator_bytes) {
    return accumulator_bytes <= lesser(2 * element_bytes, kibibyte);
  }

  PLENUM_HOST_DEVICE bool is_chain() const { return pattern.from_root || pattern.to_root; }

  /// The hops of a round, unless it `is_chain`.
  PLENUM_HOST_DEVICE int round_hops() const {
    return pattern.splits_input || pattern.splits_output ? ranks : 2 * ranks - 1;
  }

  PLENUM_HOST_DEVICE std::size_t hops() const {
    return is_chain() ? rounds + static_cast<std::size_t>(ranks - 1)
                      : rounds * static_cast<std::size_t>(round_hops());
  }

  PLENUM_HOST_DEVICE ring_hop hop(std::size_t number, unsigned stripe, unsigned stripes) const {
    const auto piece_of = [&](segment whole, std::size_t round) {
      return whole.window((round * stripes + stripe) * piece, piece);
    };
    if (is_chain()) {
      // A round reaches each rank one hop after the rank before it.
      const std::size_t round = number - static_cast<std::size_t>(place);
      const segment part = round < rounds ? piece_of({0, count}, round) : segment{};
      const bool is_last = place + 1 == ranks;
      return {part.offset,
              part.offset,
              part.length,
              place != 0,
              pattern.folds || place == 0,
              !pattern.folds || is_last,
              !is_last};
    }
    const auto hops_each = static_cast<std::size_t>(round_hops());
    const auto turn = static_cast<int>(number % hops_each);
    // A fold ends at the rank that owns the slice, and that is where its result starts out.
    const std::size_t owner = order[(2 * ranks + place - turn - (pattern.folds ? 1 : 0)) % ranks];
    const bool has_blocks = pattern.splits_input || pattern.splits_output;
    const segment part =
        piece_of(has_blocks ? segment{0, count} : segment{0, count}.window(owner * slice, slice),
                 number / hops_each);
    return {part.offset + (pattern.splits_input ? owner * count : 0),
            part.offset + (pattern.splits_output ? owner * count : 0),
            part.length,
            turn != 0,
            pattern.folds ? turn < ranks : turn == 0,
            !pattern.folds || turn + 1 >= ranks,
            turn + 1 != round_hops()};
  }
};

/// A team's fold of a hop: of `input`, and of `partial` unless that is null. `to` gets elements if
/// the hop `stores`, and otherwise accumulators.
PLENUM_EITHER_SIDE
template <team Team, class Reduction>
PLENUM_HOST_DEVICE void fold_hop(const Team& team, const Reduction& reduction, const ring_hop& hop,
                                 const std::byte* partial, const std::byte* input, std::byte* to,
                                 int ranks) {
  using element = typename Reduction::element;
  using accumulator = typename Reduction::accumulator;
  // An inbox may be in host memory, so a thread has several loads in flight.
  constexpr std::size_t depth = sizeof(accumulator) <= 8 ? Team::batch : 1;
  const std::size_t stride = team.threads();
  PLENUM_NO_UNROLL
  for (std::size_t first = team.thread(); first < hop.length; first += depth * stride) {
    raw_array<accumulator, 1> totals[depth] = {};
    raw_array<element, 1> terms[depth] = {};
    PLENUM_UNROLL
    for (std::size_t j = 0; j < depth; ++j) {
      const std::size_t i = first + j * stride;
      if (i >= hop.length) break;
      terms[j].set(0, read_element<element>(input + i * sizeof(element)));
      if (hop.receives) {
        totals[j].set(0, read_element<accumulator>(partial + i * sizeof(accumulator)));
      }
    }
    PLENUM_UNROLL
    for (std::size_t j = 0; j < depth; ++j) {
      const std::size_t i = first + j * stride;
      if (i >= hop.length) break;
      const accumulator term = Reduction::lift(terms[j].get(0));
      const accumulator total =
          hop.receives ? Team::combine(reduction.op, totals[j].get(0), term) : term;
      if (hop.stores) {
        write_element(to + i * sizeof(element), Reduction::finish(total, ranks));
      } else {
        write_element(to + i * sizeof(accumulator), total);
      }
    }
  }
}

/// Makes the hop's piece, and then forwards it if it has gone to the output. The two are passes of
/// one loop, so that a kernel has one copy of the code that moves data.
PLENUM_EITHER_SIDE
template <team Team, class Reduction>
PLENUM_HOST_DEVICE void run_hop(const stripe<Team>& my_stripe, const ring_job& job,
                                const ring_hop& hop, const Reduction& reduction) {
  constexpr std::size_t size = sizeof(typename Reduction::element);
  const Team& team = my_stripe.team();
  const std::size_t slots = 2 * std::size_t{team.stripe()};
  const std::byte* const arrived =
      job.inbox + (slots + my_stripe.step() % 2) * ring_job::slot_bytes;
  std::byte* const onward =
      job.next_inbox + (slots + (my_stripe.step() + 1) % 2) * ring_job::slot_bytes;
  const std::byte* const from = hop.adds ? job.mine.input + hop.input * size : arrived;
  std::byte* const to = hop.stores ? job.mine.output + hop.output * size : onward;

  PLENUM_NO_UNROLL
  for (int pass = 0; pass < (hop.stores && hop.sends ? 2 : 1); ++pass) {
    if (pass == 1) team.sync();
    if constexpr (!std::same_as<Reduction, byte_copy>) {
      if (pass == 0 && hop.adds) {
        fold_hop(team, reduction, hop, arrived, from, to, job.ranks);
        continue;
      }
    }
    team.move(single_copy{pass == 1 ? onward : to, pass == 1 ? to : from, hop.length * size},
              false);
  }
}

/// Runs this stripe's part of the job.
PLENUM_EITHER_SIDE
template <team Team, class Reduction>
PLENUM_HOST_DEVICE bool run_ring(stripe<Team>& my_stripe, const ring_job& job,
                                 const Reduction& reduction) {
  PLENUM_NO_UNROLL
  for (std::size_t number = 0; number < job.hops(); ++number) {
    if (number != 0 && !my_stripe.exchange()) {
      my_stripe.poison_flags();
      return false;
    }
    const ring_hop hop = job.hop(number, my_stripe.team().stripe(), my_stripe.team().stripes());
    if (hop.length != 0) run_hop(my_stripe, job, hop, reduction);
  }
  return true;
}

}  // namespace plenum::detail
