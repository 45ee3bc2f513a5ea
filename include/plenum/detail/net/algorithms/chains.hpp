#pragma once

#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/net/algorithms/pipeline.hpp>
#include <plenum/detail/net/algorithms/schedule.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>

// Broadcast and scan between islands. In both, ranks forward what they have received.

namespace plenum::detail {

/// Long enough to hide a link's latency, and short enough for a chain to fill quickly.
inline constexpr std::size_t chain_piece_bytes = 512 * kibibyte;

/// One rank of each island, its leader, receives the data along a chain or a tree. The other ranks
/// of the island then copy it from the leader.
class chain_broadcast {
 public:
  explicit chain_broadcast(net_context& call)
      : call_(call),
        islands_(call.islands),
        root_island_(islands_.island_of(call.extents.root())),
        position_((islands_.island + islands_.count() - root_island_) % islands_.count()),
        leader_(islands_.island_rank_of(rank_of(position_))) {}

  void run() {
    const algorithm asked = call_.signature.algorithm;
    by_chain_ = asked == algorithm::ring || (asked != algorithm::tree && islands_.count() > 2 &&
                                             whole_.length > chain_piece_bytes);
    call_.done.algorithm = by_chain_ ? algorithm::ring : algorithm::tree;
    chunk_pipeline(call_, 1, 0, chain_piece_bytes * (by_chain_ ? 1 : 4)).run(*this);
  }

 private:
  friend chunk_pipeline;
  using chunk = chunk_pipeline::chunk;

  /// The leader of the island at `position`, counted from the root's island.
  int rank_of(int position) const {
    if (position == nobody || position == islands_.count()) return nobody;
    return position == 0 ? call_.extents.root()
                         : islands_.rank_at((position + root_island_) % islands_.count(), 0);
  }

  bool is_leader() const { return call_.island_rank() == leader_; }

  const std::byte* data() const {
    return position_ == 0 ? call_.input(part_) : call_.output(part_);
  }

  void pass(int to, int from) {
    call_.exchange(
        {rank_of(to), data(), part_.length, rank_of(from), call_.output(part_), part_.length});
  }

  void follow_chain() {
    if (position_ != 0) pass(nobody, position_ - 1);
    pass(position_ + 1, nobody);
  }

  void follow_tree() {
    const schedule tree(algorithm::tree, islands_.count());
    for (int round = tree.reducing_rounds(); round < tree.rounds(); ++round) {
      const step next = tree.at(position_, round);
      pass(next.send.peer, next.receive.peer);
    }
  }

  std::byte* shared(const chunk& next) const {
    return call_.scratch.of(leader_, island_scratch::result) + next.half;
  }

  static void publish(const chunk& /*next*/) {}
  static void combine(const chunk& /*next*/) {}

  void transfer(const chunk& next) {
    part_ = next.of(whole_);
    if (!is_leader()) return pass(nobody, nobody);
    by_chain_ ? follow_chain() : follow_tree();
    call_.keep_own_block(next.first, next.room);
    if (call_.island_size() != 1) call_.executor.copy(shared(next), data(), part_.length);
  }

  void collect(const chunk& next) {
    const segment part = next.of(whole_);
    if (!is_leader()) call_.read_scratch(call_.output(part), leader_, shared(next), part.length);
  }

  net_context& call_;
  const island_map& islands_;
  int root_island_;
  int position_;
  int leader_;
  bool by_chain_ = false;
  segment whole_{0, call_.extents.longest()};
  segment part_;  ///< What is being transferred.
};

/// Passes a running total from each rank to the next, which gives the left fold. Short vectors use
/// recursive doubling instead.
class chain_scan {
 public:
  explicit chain_scan(net_context& call) : call_(call) {}

  void run() {
    const segment whole{0, call_.extents.longest()};
    const algorithm asked = call_.signature.algorithm;
    const bool doubles = asked == algorithm::recursive_doubling ||
                         (asked != algorithm::ring && !call_.signature.reproducible && ranks_ > 3 &&
                          whole.length * unit_ <= 64 * kibibyte);
    const std::size_t room =
        lesser(call_.scratch.room_for(unit_), ceil_div(chain_piece_bytes, unit_));
    call_.done.algorithm = doubles ? algorithm::recursive_doubling : algorithm::ring;
    std::size_t first = 0;
    do {
      part_ = whole.window(first, room);
      fold(operands::row(call_.input(part_), 0, 1), holding::elements, total_);
      if (exclusive_ && me_ == 0) {
        fold(operands::seed(), holding::elements, carry_);
        add_carry();
      }
      doubles ? double_distances() : follow_chain();
      call_.executor.fold({operands::row(exclusive_ ? carry_ : total_, 0, 1), holding::accumulators,
                           call_.output(part_), holding::elements, part_.length, me_ + 1});
      first += room;
    } while (first < whole.length);
  }

 private:
  void fold(const operands& from, holding holds, std::byte* to) {
    call_.executor.fold({from, holds, to, holding::accumulators, part_.length});
  }
  void add_carry() { fold(operands::pair(carry_, total_), holding::accumulators, total_); }

  /// A rank that is out of range counts as `nobody`.
  void pass(int to, int from) {
    call_.exchange({to < ranks_ ? to : nobody, total_, part_.length * unit_,
                    from >= 0 ? from : nobody, carry_, part_.length * unit_});
  }

  void follow_chain() {
    pass(nobody, me_ - 1);
    if (me_ != 0) add_carry();
    pass(me_ + 1, nobody);
  }

  void double_distances() {
    for (int distance = 1; distance < ranks_; distance *= 2) {
      pass(me_ + distance, me_ - distance);
      if (me_ >= distance) add_carry();
    }
    if (exclusive_) pass(me_ + 1, me_ - 1);
  }

  net_context& call_;
  int me_ = call_.rank();
  int ranks_ = call_.islands.ranks;
  std::size_t unit_ = call_.shape.accumulator_bytes;
  bool exclusive_ = call_.signature.pattern().has_init;
  std::byte* total_ = call_.own(island_scratch::work);
  std::byte* carry_ = call_.own(island_scratch::waiting);  ///< The total of the lower ranks.
  segment part_;
};

}  // namespace plenum::detail
