#pragma once

#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace plenum::detail {

/// Shared memory in which the ranks of an island publish the counts of a `_v` call. Like the slots
/// of the host barrier, it is double-buffered by the parity of the call number.
class counts_table {
 public:
  static std::size_t bytes(int island_size) {
    return round_up(
        2 * static_cast<std::size_t>(island_size) * row(island_size) * sizeof(peer_extents),
        cache_line);
  }

  /// `members` maps island ranks to ranks of the job.
  counts_table(std::byte* shared, const std::vector<int>& members)
      : rows_(reinterpret_cast<peer_extents*>(shared)),
        members_(members),
        island_size_(static_cast<int>(members.size())) {}

  /// Publishes a rank's extents, of which it has one for each of the job's `ranks`. Call this
  /// before posting call `number` to the barrier.
  void enter(std::uint64_t number, int island_rank, const peer_extents* extents, int ranks) const {
    peer_extents* const mine = row_of(number, island_rank);
    for (int peer = 0; peer < island_size_; ++peer) mine[peer] = extents[rank_at(peer)];
    segment most;
    for (int peer = 0; peer < ranks; ++peer) {
      const auto& [given, taken] = extents[peer];
      if (given.length != 0) most.offset = std::max(most.offset, given.offset + given.length);
      most.length = std::max({most.length, given.length, taken.length});
    }
    mine[island_size_].given = most;
  }

  /// Two maxima over the island: `offset` is the end of the longest input, and `length` is the
  /// longest block.
  segment extremes(std::uint64_t number) const {
    segment most;
    for (int peer = 0; peer < island_size_; ++peer) {
      const segment& theirs = row_of(number, peer)[island_size_].given;
      most = {std::max(most.offset, theirs.offset), std::max(most.length, theirs.length)};
    }
    return most;
  }

  call_extents read(std::uint64_t number, const signature& call) const {
    return {call, island_size_, extremes(number).length, row_of(number, 0), row(island_size_)};
  }

  /// Throws `mismatch` unless `island_rank` and each of its peers expect what the other sends.
  void check(std::uint64_t number, int island_rank, const signature& call,
             std::size_t part_bytes) const {
    const auto check_pair = [&](int from, int to) {
      const std::size_t sent = row_of(number, from)[to].given.length;
      const std::size_t expected = row_of(number, to)[from].taken.length;
      if (sent == expected) return;
      throw describe_misdelivery(rank_at(from), call.block_of(sent * part_bytes), rank_at(to),
                                 call.block_of(expected * part_bytes));
    };
    for (int peer = 0; peer < island_size_; ++peer) {
      check_pair(peer, island_rank);
      check_pair(island_rank, peer);
    }
  }

 private:
  /// A row has the extents for each peer, and one more entry for the rank's maxima.
  static std::size_t row(int island_size) { return static_cast<std::size_t>(island_size) + 1; }

  peer_extents* row_of(std::uint64_t number, int island_rank) const {
    const std::size_t half = number % 2 * static_cast<std::size_t>(island_size_);
    return rows_ + (half + static_cast<std::size_t>(island_rank)) * row(island_size_);
  }
  int rank_at(int island_rank) const { return members_[static_cast<std::size_t>(island_rank)]; }

  peer_extents* rows_;
  const std::vector<int>& members_;
  int island_size_;
};

}  // namespace plenum::detail
