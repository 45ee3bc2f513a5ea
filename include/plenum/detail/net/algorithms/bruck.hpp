#pragma once

#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/net/algorithms/schedule.hpp>
#include <plenum/detail/net/algorithms/scheduled_reduce.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <functional>

// All-gather, all-to-all, gather, scatter and reduce-scatter between islands, for small messages.
// They forward blocks through other ranks, and so need only a logarithmic number of rounds.

namespace plenum::detail {

class log_rounds {
 public:
  explicit log_rounds(net_context& call) : call_(call) {}

  /// Runs `collective`, one of the members below, if the call asks for it or the cost model prefers
  /// it. The alternative takes a round for each other island if it runs `on_rails`, and otherwise
  /// one for each remote rank.
  bool try_run(void (log_rounds::*collective)(), bool on_rails) {
    if (!suits(on_rails)) return false;
    call_.done.algorithm = doubling_for(call_.signature.pattern());
    (this->*collective)();
    return true;
  }

  /// Bruck's algorithm: slot i ends up with the block of the rank that is i ranks ahead.
  void all_gather() {
    call_.executor.copy(slot(0), call_.buffers.input, block_);
    for (int distance = 1; distance < ranks_; distance *= 2) {
      const std::size_t length = bytes(std::min(distance, ranks_ - distance));
      call_.exchange(
          {wrap(me_ - distance), slot(0), length, wrap(me_ + distance), slot(distance), length});
    }
    rotate(call_.buffers.output, slot(0), wrap(-me_));
  }

  /// Bruck's algorithm: a block that must travel i ranks takes one step for each set bit of i.
  void all_to_all() {
    std::byte* const out = call_.own(island_scratch::staging);
    std::byte* const in = call_.own(island_scratch::waiting);
    rotate(slot(0), call_.buffers.input, me_);
    for (int distance = 1; distance < ranks_; distance *= 2) {
      const auto for_each_run = [&](const auto& visit) {
        std::size_t packed = 0;
        for (int first = distance; first < ranks_; first += 2 * distance) {
          const std::size_t length = bytes(std::min(distance, ranks_ - first));
          visit(slot(first), packed, length);
          packed += length;
        }
        return packed;
      };
      const std::size_t total =
          for_each_run([&](std::byte* run, std::size_t at, std::size_t length) {
            call_.executor.copy(out + at, run, length);
          });
      call_.exchange({wrap(me_ + distance), out, total, wrap(me_ - distance), in, total});
      for_each_run([&](std::byte* run, std::size_t at, std::size_t length) {
        call_.executor.copy(run, in + at, length);
      });
    }
    for (int i = 0; i < ranks_; ++i) {
      call_.executor.copy(call_.buffers.output + bytes(wrap(me_ - i)), slot(i), block_);
    }
  }

  void gather() {
    call_.executor.copy(slot(0), call_.buffers.input, block_);
    for (int distance = 1; distance < ranks_; distance *= 2) pass_subtree(distance, true);
    if (call_.extents.has_output(me_)) rotate(call_.buffers.output, slot(0), wrap(-me_));
  }

  void scatter() {
    if (call_.extents.has_input(me_)) rotate(slot(0), call_.buffers.input, me_);
    for (unsigned distance = std::bit_floor(static_cast<unsigned>(ranks_ - 1)); distance != 0;
         distance /= 2) {
      pass_subtree(static_cast<int>(distance), false);
    }
    call_.executor.copy(call_.buffers.output, slot(0), block_);
  }

  /// An all-reduce, of which each rank keeps its block.
  void reduce_scatter() {
    const std::size_t count = static_cast<std::size_t>(ranks_) * call_.extents.longest();
    std::byte* const totals = call_.own(island_scratch::work);
    std::byte* const results = call_.shape.is_plain ? totals : call_.own(island_scratch::staging);
    call_.executor.fold({operands::row(call_.buffers.input, 0, 1), holding::elements, totals,
                         holding::accumulators, count});
    scheduled_reduce::run(call_,
                          {{algorithm::recursive_doubling, ranks_}, me_, std::identity(), nobody},
                          {totals, holding::accumulators, totals, nullptr, results, count});
    call_.executor.copy(call_.buffers.output, results + bytes(me_), block_);
  }

 private:
  bool suits(bool on_rails) const {
    const signature& what = call_.signature;
    const auto ranks = static_cast<std::size_t>(ranks_);
    const std::size_t whole = ranks * call_.extents.longest() * call_.shape.accumulator_bytes;
    if (what.irregular || what.reproducible || whole > call_.scratch.area_bytes()) return false;
    if (what.algorithm != algorithm::automatic) {
      return what.algorithm == doubling_for(what.pattern());
    }
    const auto direct_rounds = static_cast<std::size_t>(on_rails ? call_.islands.count() - 1
                                                                 : ranks_ - call_.islands.smallest);
    const auto rounds = static_cast<std::size_t>(std::bit_width(ranks - 1)) + 1;
    return rounds * (call_.round_bytes + whole) < direct_rounds * call_.round_bytes;
  }

  std::size_t bytes(int blocks) const { return static_cast<std::size_t>(blocks) * block_; }
  std::byte* slot(int index) const { return call_.own(island_scratch::work) + bytes(index); }
  int wrap(int rank) const { return (rank + ranks_) % ranks_; }

  /// Copies all blocks, rotated so that block `first` comes first.
  void rotate(std::byte* to, const std::byte* from, int first) const {
    call_.executor.copy(to, from + bytes(first), bytes(ranks_ - first));
    call_.executor.copy(to + bytes(ranks_ - first), from, bytes(first));
  }

  /// One round of a binomial tree. Ranks are numbered from the root, and each holds the blocks of
  /// its subtree.
  void pass_subtree(int distance, bool upward) {
    const int place = wrap(me_ - call_.extents.root());
    const bool is_child = place % (2 * distance) == distance;
    const int child = is_child ? place : place + distance;
    if (place % distance != 0 || child >= ranks_) return;
    const int peer = wrap(is_child ? me_ - distance : me_ + distance);
    std::byte* const blocks = slot(is_child ? 0 : distance);
    const std::size_t length = bytes(std::min(distance, ranks_ - child));
    const bool sends = is_child == upward;
    call_.exchange({sends ? peer : nobody, blocks, length, sends ? nobody : peer, blocks, length});
  }

  net_context& call_;
  int me_ = call_.rank();
  int ranks_ = call_.islands.ranks;
  std::size_t block_ = call_.extents.longest() * call_.element_bytes();
};

}  // namespace plenum::detail
