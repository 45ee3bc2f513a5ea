#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/worker.hpp>

#include <cstddef>

namespace plenum::detail {

/// An agreed call between processes in which each rank reads what it needs straight from its peers'
/// inputs, by cross-memory attach. Nobody writes to a peer, so a rank that has failed may free its
/// buffers at once.
class cma_collective {
 public:
  cma_collective(rank_state& rank, host_worker& worker, const call& request)
      : rank_(rank), ipc_(*rank.ipc()), worker_(worker), request_(request) {}

  /// Whether reading their own results would give all ranks a fair share of the work.
  static bool is_balanced(const pattern& kind, int ranks) {
    return kind.has_blocks() || (ranks == 2 && !kind.folds);
  }

  /// Whether all ranks have exposed their inputs, and the blocks are long enough to gain.
  bool applies() const {
    for (int peer = 0; peer < ranks_; ++peer) {
      if (input_of(peer) == nullptr) return false;
    }
    return ipc_.cma.suits(extents_.longest() * request_.part_bytes()) &&
           request_.part_bytes() <= piece_bytes();
  }

  bool run(stats& done) {
    done = worker_.pull_stats(request_, extents_, algorithm::direct, 2);
    const bool has_read = extents_.pattern().folds ? read_and_fold() : read_blocks();
    if (has_read && worker_.own_stripe().exchange()) return true;
    worker_.own_stripe().poison_flags();
    return false;
  }

 private:
  /// An address in the peer's process.
  const std::byte* input_of(int peer) const {
    return static_cast<const std::byte*>(rank_.barrier().of(peer).handle);
  }

  std::size_t piece_bytes() const {
    const std::size_t share = ipc_.scratch.bytes() / static_cast<std::size_t>(ranks_);
    return lesser(host_piece_bytes, share / cache_line * cache_line);
  }

  bool read_blocks() {
    // Each rank starts with a different peer, which spreads the load.
    for (int turn = 1; turn < ranks_; ++turn) {
      const int peer = (me_ + turn) % ranks_;
      const segment block = extents_.received(me_, peer);
      ipc_.cma.fetch(peer, request_.buffers.output + block.offset,
                     input_of(peer) + extents_.sent(peer, me_).offset, block.length);
    }
    const segment kept = extents_.received(me_, me_);
    const single_copy own{request_.buffers.output + kept.offset,
                          request_.buffers.input + extents_.sent(me_, me_).offset, kept.length};
    return own.from == own.to || worker_.own_stripe().team().move(own, false);
  }

  bool read_and_fold() {
    const std::size_t size = request_.part_bytes();
    const std::size_t piece = piece_bytes() / size;
    worker_.buffers()[me_] = request_.buffers;
    for (std::size_t first = 0; first < extents_.longest(); first += piece) {
      const call_extents part = extents_.window(first, piece);
      for (int turn = 1; turn < ranks_; ++turn) {
        const int peer = (me_ + turn) % ranks_;
        const segment sent = part.sent(peer, me_);
        std::byte* const copy =
            ipc_.scratch.of(me_) + static_cast<std::size_t>(peer) * piece_bytes();
        ipc_.cma.fetch(peer, copy, input_of(peer) + sent.offset * size, sent.length * size);
        worker_.buffers()[peer].input = copy;
      }
      if (!worker_.pull(request_, part, true)) return false;
    }
    return true;
  }

  rank_state& rank_;
  const host_ipc& ipc_;
  host_worker& worker_;
  const call& request_;
  int me_ = rank_.island_rank();
  int ranks_ = rank_.island_size();
  call_extents extents_ = rank_.barrier().extents_of(request_);
};

}  // namespace plenum::detail
