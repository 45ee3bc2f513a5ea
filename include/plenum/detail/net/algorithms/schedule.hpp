#pragma once

#include <plenum/core/algorithm.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/topology/tuning.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <iterator>

// The communication patterns of an all-reduce between islands, as pure functions from a rank and a
// round to a step. A schedule divides the vector into blocks. Every send is received in the same
// round, so no schedule can deadlock.

namespace plenum::detail {

/// Consecutive blocks that are sent to, or received from, one peer.
struct transfer {
  int peer = nobody;
  int first = 0;
  int blocks = 0;
};

/// What becomes of received blocks.
enum class arrival {
  replaces,  ///< They overwrite this rank's.
  precedes,  ///< They are the left operand.
  follows,   ///< They are the right operand.
  waits,     ///< They are put aside, to be folded in rank order after the last reducing round.
};

struct step {
  transfer send = {};
  transfer receive = {};
  arrival use = arrival::replaces;
};

class schedule {
 public:
  static constexpr algorithm kinds[] = {algorithm::recursive_doubling, algorithm::halving_doubling,
                                        algorithm::ring, algorithm::tree, algorithm::pairwise};

  static constexpr bool is_kind(algorithm which) {
    return std::find(std::begin(kinds), std::end(kinds), which) != std::end(kinds);
  }

  constexpr schedule(algorithm kind, int size)
      : kind_(kind), size_(size), levels_(floor_log2(size)), surplus_(size - (1 << levels_)) {}

  constexpr algorithm kind() const { return kind_; }
  constexpr int size() const { return size_; }

  /// Whether the lower rank is always the left operand.
  constexpr bool keeps_order() const { return kind_ != algorithm::ring; }

  /// Whether the result is the left fold.
  constexpr bool folds_left() const { return kind_ == algorithm::pairwise; }

  constexpr int blocks() const {
    if (kind_ == algorithm::ring || kind_ == algorithm::pairwise) return size_;
    return kind_ == algorithm::halving_doubling ? 1 << levels_ : 1;
  }

  constexpr int rounds() const {
    switch (kind_) {
      case algorithm::recursive_doubling: return levels_ + 2 * uneven();
      case algorithm::halving_doubling:
      case algorithm::tree: return 2 * (levels_ + uneven());
      default: return 2 * (size_ - 1);
    }
  }

  /// The rounds that combine. The rest spread the result.
  constexpr int reducing_rounds() const {
    return kind_ == algorithm::recursive_doubling ? levels_ + uneven() : rounds() / 2;
  }

  /// The sum over the rounds of the most that any rank sends, in whole vectors.
  constexpr double volume() const {
    if (blocks() == 1) return rounds();
    const double halves = 2.0 * (blocks() - 1) / blocks();
    return kind_ == algorithm::halving_doubling ? halves + 2 * uneven() : halves;
  }

  constexpr step at(int rank, int round) const {
    switch (kind_) {
      case algorithm::ring: return ring(rank, round);
      case algorithm::tree: return tree(rank, round);
      case algorithm::pairwise: return pairwise(rank, round);
      default: return butterfly(rank, round);
    }
  }

 private:
  static constexpr int floor_log2(int value) {
    return std::countr_zero(std::bit_floor(static_cast<unsigned>(value)));
  }

  constexpr int uneven() const { return surplus_ != 0 ? 1 : 0; }
  constexpr int wrap(int rank) const { return (rank + 2 * size_) % size_; }

  constexpr step ring(int rank, int round) const {
    return {{wrap(rank + 1), wrap(rank - round), 1},
            {wrap(rank - 1), wrap(rank - round - 1), 1},
            round < size_ - 1 ? arrival::precedes : arrival::replaces};
  }

  constexpr step pairwise(int rank, int round) const {
    const int distance = round % (size_ - 1) + 1;
    const int to = wrap(rank + distance);
    const int from = wrap(rank - distance);
    if (round >= size_ - 1) return {{to, rank, 1}, {from, from, 1}};
    return {{to, to, 1}, {from, rank, 1}, arrival::waits};
  }

  /// `upper` sends its whole vector to `lower` if `inward`, and otherwise gets the result from it.
  constexpr step one_way(int rank, int lower, int upper, bool inward) const {
    const transfer whole{rank == lower ? upper : lower, 0, blocks()};
    if ((rank == upper) == inward) return {whole};
    return {{}, whole, inward ? arrival::follows : arrival::replaces};
  }

  constexpr step tree(int rank, int round) const {
    const bool inward = round < rounds() / 2;
    const int distance = 1 << (inward ? round : rounds() - 1 - round);
    const int lower = rank & ~distance;
    if (rank % distance != 0 || lower + distance >= size_) return {};
    return one_way(rank, lower, lower + distance, inward);
  }

  // Recursive doubling, or halving and doubling. The nearest ranks exchange first, which keeps the
  // operands in order. This needs a power of two of ranks, so the first `2 * surplus_` ranks pair
  // up, and only one of each pair takes part.
  constexpr step butterfly(int rank, int round) const {
    const bool paired = rank < 2 * surplus_;
    if (surplus_ != 0 && (round == 0 || round == rounds() - 1)) {
      return paired ? one_way(rank, rank & ~1, rank | 1, round == 0) : step{};
    }
    if (paired && rank % 2 == 1) return {};

    const int turn = round - uneven();
    const bool inward = turn < levels_;
    const int level = inward ? turn : 2 * levels_ - 1 - turn;
    const int index = paired ? rank / 2 : rank - surplus_;
    const int other = index ^ (1 << level);
    const int peer = other < surplus_ ? 2 * other : other + surplus_;
    const arrival side = other < index ? arrival::precedes : arrival::follows;
    if (kind_ == algorithm::recursive_doubling) return {{peer, 0, 1}, {peer, 0, 1}, side};

    const transfer mine = half_kept(index, level, peer);
    const transfer theirs = half_kept(other, level, peer);
    return inward ? step{theirs, mine, side} : step{mine, theirs};
  }

  constexpr transfer half_kept(int index, int level, int peer) const {
    transfer kept{peer, 0, blocks()};
    for (int bit = 0; bit <= level; ++bit) {
      kept.blocks /= 2;
      kept.first += (index >> bit & 1) * kept.blocks;
    }
    return kept;
  }

  algorithm kind_;
  int size_;
  int levels_;
  int surplus_;
};

/// The logarithmic algorithm of a collective whose ranks exchange blocks (see bruck.hpp).
constexpr algorithm doubling_for(const pattern& kind) {
  return kind.has_root() ? algorithm::tree : algorithm::recursive_doubling;
}

/// How much order a call needs among its operands.
enum class ordering { none, by_rank, left_fold };

inline ordering order_of(const signature& call) {
  if (call.reproducible) return ordering::left_fold;
  return call.commutes() || call.collective.work == island_work::none ? ordering::none
                                                                      : ordering::by_rank;
}

constexpr bool provides(const schedule& candidate, ordering needed) {
  return needed == ordering::left_fold ? candidate.folds_left()
                                       : needed == ordering::none || candidate.keeps_order();
}

/// The fastest schedule in a latency-bandwidth model of the network. It is a pure function, so all
/// ranks choose the same.
constexpr schedule cheapest_schedule(int size, std::size_t bytes, ordering needed,
                                     std::size_t round_bytes = usual_round_bytes) {
  const auto cost = [&](const schedule& candidate) {
    return candidate.rounds() * static_cast<double>(round_bytes) +
           candidate.volume() * static_cast<double>(bytes);
  };
  // In a tie the earlier kind wins, because it needs fewer connections.
  schedule best(algorithm::pairwise, size);
  for (const algorithm kind : schedule::kinds) {
    const schedule candidate(kind, size);
    const bool wins =
        cost(candidate) < cost(best) || (best.folds_left() && cost(candidate) <= cost(best));
    if (wins && provides(candidate, needed)) best = candidate;
  }
  return best;
}

}  // namespace plenum::detail
