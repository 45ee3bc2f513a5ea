#pragma once

#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/net/algorithms/pipeline.hpp>
#include <plenum/detail/topology/island_map.hpp>

#include <cstddef>

// All-gather and reduce-scatter between islands. Each is the reverse of the other.

namespace plenum::detail {

/// Gives each rank one rail peer on every other island: the rank with the same island rank, modulo
/// the size of that island. If `flat`, every rank counts as an island.
struct rails {
  const island_map& map;
  bool flat;

  int islands() const { return flat ? map.ranks : map.count(); }
  int island() const { return flat ? map.rank_at(map.island, map.island_rank) : map.island; }
  int island_rank() const { return flat ? 0 : map.island_rank; }
  int size_of(int number) const { return flat ? 1 : map.size_of(number); }
  int rank_at(int number, int index) const { return flat ? number : map.rank_at(number, index); }

  /// Calls `step(rail_peer, island of rail_peer, served)` for each rail peer of this rank, and for
  /// each rank `served` whose rail peer this rank is. Either may be `nobody`. The two ranks of a
  /// pair see each other in the same step.
  template <class Step>
  void for_each_step(const Step& step) const {
    const int island_size = size_of(island());
    for (int distance = 1; distance < islands(); ++distance) {
      const int ahead = (island() + distance) % islands();
      const int behind = (island() + islands() - distance) % islands();
      const int my_turn = island_rank() / size_of(ahead);
      for (int turn = 0; turn <= my_turn || island_rank() + turn * island_size < size_of(behind);
           ++turn) {
        const int index = island_rank() + turn * island_size;
        step(turn == my_turn ? rank_at(ahead, island_rank() % size_of(ahead)) : nobody, ahead,
             index < size_of(behind) ? rank_at(behind, index) : nobody);
      }
    }
  }
};

/// Each block is sent to each island once, into the scratch buffer of its owner's rail peer.
class all_gather_on_rails {
 public:
  explicit all_gather_on_rails(net_context& call) : call_(call) {}

  void run() { chunk_pipeline(call_, static_cast<std::size_t>(call_.islands.ranks)).run(*this); }

 private:
  friend chunk_pipeline;
  using chunk = chunk_pipeline::chunk;

  segment block_of(const chunk& next, int rank) const {
    return next.of(call_.extents.received(me_, rank));
  }
  int holder_of(int rank) const { return call_.islands.island_rank_of(rank) % call_.island_size(); }
  std::byte* slot_of(const chunk& next, int rank) const {
    return call_.scratch.of(holder_of(rank), island_scratch::result) + next.half +
           static_cast<std::size_t>(rank) * next.room;
  }

  static void publish(const chunk& /*next*/) {}
  static void combine(const chunk& /*next*/) {}

  void transfer(const chunk& next) {
    const segment mine = next.of(call_.extents.sent(me_, me_));
    rails{call_.islands, false}.for_each_step([&](int rail_peer, int /*island*/, int served) {
      const segment block = served == nobody ? segment{} : block_of(next, served);
      std::byte* const into =
          alone_ || served == nobody ? call_.output(block) : slot_of(next, served);
      call_.exchange({rail_peer, call_.input(mine), mine.length, served, into, block.length});
    });
    if (!alone_) call_.executor.copy(slot_of(next, me_), call_.input(mine), mine.length);
    call_.keep_own_block(next.first, next.room);
  }

  void collect(const chunk& next) {
    for (int rank = 0; rank < call_.islands.ranks && !alone_; ++rank) {
      if (rank == me_) continue;
      const segment block = block_of(next, rank);
      call_.read_scratch(call_.output(block), holder_of(rank), slot_of(next, rank), block.length);
    }
  }

  net_context& call_;
  int me_ = call_.rank();
  bool alone_ = call_.island_size() == 1;
};

/// Each island reduces its contributions to a rank's block, and that rank's rail peer sends the
/// total.
class reduce_scatter_on_rails {
 public:
  explicit reduce_scatter_on_rails(net_context& call) : call_(call) {}

  void run() {
    const chunk_pipeline pipeline(call_, static_cast<std::size_t>(call_.islands.ranks) * unit_);
    if (!pairing_.flat) {
      call_.offer_input();
      return pipeline.run(*this);
    }
    for (std::size_t index = 0; index < pipeline.chunks(); ++index) transfer(pipeline.at(index));
  }

 private:
  friend chunk_pipeline;
  using chunk = chunk_pipeline::chunk;

  segment block_of(const chunk& next, int rank) const {
    return next.of(call_.extents.sent(me_, rank));
  }
  static std::size_t offset_of(const chunk& next, int index, std::size_t size) {
    return next.half + static_cast<std::size_t>(index) * next.room * size;
  }
  std::byte* total_for(const chunk& next, int rank) const {
    return call_.own(island_scratch::work) + offset_of(next, rank, unit_);
  }

  void publish(const chunk& next) {
    const std::size_t size = call_.element_bytes();
    for (int rank = 0; rank < call_.islands.ranks; ++rank) {
      call_.publish(call_.own(island_scratch::staging) + offset_of(next, rank, size),
                    block_of(next, rank));
    }
  }

  void combine(const chunk& next) {
    const auto sum_up = [&](int rank) {
      call_.fold_published(total_for(next, rank), offset_of(next, rank, call_.element_bytes()),
                           block_of(next, rank));
    };
    sum_up(me_);
    pairing_.for_each_step([&](int /*rail_peer*/, int /*island*/, int served) {
      if (served != nobody) sum_up(served);
    });
  }

  void transfer(const chunk& next) {
    const auto operand_for = [&](int rank) -> const std::byte* {
      return pairing_.flat ? call_.input(block_of(next, rank)) : total_for(next, rank);
    };
    const auto arrival_from = [&](int island) {
      return call_.own(island_scratch::waiting) + offset_of(next, island, unit_);
    };
    const std::size_t count = block_of(next, me_).length;
    pairing_.for_each_step([&](int rail_peer, int island, int served) {
      const bool sends = served != nobody;
      call_.exchange({served, sends ? operand_for(served) : nullptr,
                      sends ? block_of(next, served).length * unit_ : 0, rail_peer,
                      arrival_from(island), count * unit_});
    });
    call_.executor.copy(arrival_from(pairing_.island()), operand_for(me_), count * unit_);
    call_.executor.fold({operands::row(arrival_from(0), next.room * unit_, pairing_.islands()),
                         pairing_.flat ? holding::elements : holding::accumulators,
                         call_.output(next.of(call_.extents.received(me_, me_))), holding::elements,
                         count, call_.islands.ranks});
  }

  static void collect(const chunk& /*next*/) {}

  net_context& call_;
  int me_ = call_.rank();
  rails pairing_{call_.islands, call_.is_flat()};
  std::size_t unit_ = pairing_.flat ? call_.element_bytes() : call_.shape.accumulator_bytes;
};

}  // namespace plenum::detail
