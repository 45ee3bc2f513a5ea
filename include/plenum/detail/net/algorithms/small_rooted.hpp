#pragma once

#include <plenum/detail/call/exchange_job.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <bit>
#include <cstddef>

// A small broadcast, scatter, gather or reduce, in which a rank that only sends needs nothing but
// its input. A device rank can then leave that input to its proxy, and complete alone. So these
// use the network even within an island, and only the root of a reduce folds.

namespace plenum::detail {

class small_rooted {
 public:
  small_rooted(const signature& call, int rank, int ranks)
      : call_(call), rank_(rank), ranks_(ranks), place_((rank + ranks - call.root) % ranks) {}

  /// The same on all ranks. `room` is the size of an area of scratch memory, which must hold a
  /// block of each rank. A block must also be one piece.
  static bool suits(const signature& call, int ranks, std::size_t room) {
    const pattern& kind = call.pattern();
    const bool is_known =
        kind.from_root ? !kind.to_root && !kind.folds && !kind.splits_output
                       : kind.to_root && !kind.splits_input && kind.folds != kind.splits_output;
    if (!is_known || kind.is_scan || call.irregular || call.algorithm != algorithm::automatic) {
      return false;
    }
    return call.bytes() <=
           lesser(room / static_cast<std::size_t>(ranks), exchange_job::usual_piece_bytes);
  }

  bool only_sends() const { return call_.pattern().from_root == (place_ == 0); }

  /// This rank's send number `index`, whose offset is in its input. It goes to `nobody` if there
  /// are no more.
  exchange_piece send(int index) const {
    if (call_.pattern().to_root) {
      return index == 0 && place_ != 0 ? piece_for(0, 0) : exchange_piece{};
    }
    if (call_.pattern().splits_input) {
      const int to = index + 1;
      if (place_ != 0 || to >= ranks_) return {};
      return piece_for(to, static_cast<std::size_t>(rank_at(to)) * call_.bytes());
    }
    // A binomial tree, with the farthest child first.
    const unsigned span = place_ == 0 ? std::bit_ceil(static_cast<unsigned>(ranks_)) : lowest_bit();
    for (auto distance = static_cast<int>(span / 2); distance != 0; distance /= 2) {
      if (place_ + distance < ranks_ && index-- == 0) return piece_for(place_ + distance, 0);
    }
    return {};
  }

  /// Runs the part of a rank that receives.
  void receive(net_context& call) const {
    const std::size_t bytes = call_.bytes();
    std::byte* const output = call.buffers.output;
    if (call_.pattern().from_root) {
      const int parent = call_.pattern().splits_input ? 0 : place_ - static_cast<int>(lowest_bit());
      call.exchange({nobody, nullptr, 0, rank_at(parent), output, bytes});
      for (int index = 0; send(index).to != nobody; ++index) {
        call.exchange({send(index).to, output, bytes});
      }
      return;
    }
    std::byte* const blocks = call_.pattern().folds ? call.own(island_scratch::work) : output;
    for (int from = 0; from < ranks_; ++from) {
      std::byte* const block = blocks + static_cast<std::size_t>(from) * bytes;
      if (from != rank_) call.exchange({nobody, nullptr, 0, from, block, bytes});
      if (from == rank_ && block != call.buffers.input) {
        call.executor.copy(block, call.buffers.input, bytes);
      }
    }
    if (!call_.pattern().folds) return;
    call.executor.fold({operands::row(blocks, bytes, ranks_), holding::elements, output,
                        holding::elements, call.extents.longest(), ranks_});
  }

 private:
  int rank_at(int place) const { return (place + call_.root) % ranks_; }
  unsigned lowest_bit() const { return 1U << std::countr_zero(static_cast<unsigned>(place_)); }
  exchange_piece piece_for(int place, std::size_t offset) const {
    return {offset, call_.bytes(), 0, rank_at(place)};
  }

  signature call_;
  int rank_;
  int ranks_;
  int place_;  ///< Its distance from the root.
};

}  // namespace plenum::detail
