#pragma once

#include <plenum/algorithm/traffic.hpp>
#include <plenum/communicator/mismatch.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/signature.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace plenum::detail {

/// Where the ranks of an island show each other the counts of an irregular call. Like their
/// notices at the meeting, it has two pages, which calls take in turn.
class ledger {
 public:
  static std::size_t bytes(int seats) {
    return round_up(2 * static_cast<std::size_t>(seats) * row(seats) * sizeof(route), cache_line);
  }

  /// `members` are the ranks by seat.
  ledger(std::byte* shared, const std::vector<int>& members)
      : rows_(reinterpret_cast<route*>(shared)),
        members_(members),
        seats_(static_cast<int>(members.size())) {}

  /// Enters a rank's routes to all `ranks` of the job, before it posts call `number`.
  void enter(std::uint64_t number, int seat, const route* routes, int ranks) const {
    route* const mine = row_of(number, seat);
    for (int peer = 0; peer < seats_; ++peer) mine[peer] = routes[rank_at(peer)];
    segment most;
    for (int peer = 0; peer < ranks; ++peer) {
      const auto& [given, taken] = routes[peer];
      if (given.length != 0) most.offset = std::max(most.offset, given.offset + given.length);
      most.length = std::max({most.length, given.length, taken.length});
    }
    mine[seats_].given = most;
  }

  /// The end of the longest input as an offset, and the longest block.
  segment extremes(std::uint64_t number) const {
    segment most;
    for (int seat = 0; seat < seats_; ++seat) {
      const segment& theirs = row_of(number, seat)[seats_].given;
      most = {std::max(most.offset, theirs.offset), std::max(most.length, theirs.length)};
    }
    return most;
  }

  traffic read(std::uint64_t number, const signature& call) const {
    return {call, seats_, extremes(number).length, row_of(number, 0), row(seats_)};
  }

  /// Throws `mismatch` unless `seat` and each of its peers expect what the other sends.
  void check(std::uint64_t number, int seat, const signature& call, std::size_t part_bytes) const {
    const auto check_pair = [&](int from, int to) {
      const std::size_t sent = row_of(number, from)[to].given.length;
      const std::size_t expected = row_of(number, to)[from].taken.length;
      if (sent == expected) return;
      throw describe_misdelivery(rank_at(from), call.block_of(sent * part_bytes), rank_at(to),
                                 call.block_of(expected * part_bytes));
    };
    for (int peer = 0; peer < seats_; ++peer) {
      check_pair(peer, seat);
      check_pair(seat, peer);
    }
  }

 private:
  /// A route for each peer, and one more entry for the rank's extremes.
  static std::size_t row(int seats) { return static_cast<std::size_t>(seats) + 1; }

  route* row_of(std::uint64_t number, int seat) const {
    const std::size_t page = number % 2 * static_cast<std::size_t>(seats_);
    return rows_ + (page + static_cast<std::size_t>(seat)) * row(seats_);
  }
  int rank_at(int seat) const { return members_[static_cast<std::size_t>(seat)]; }

  route* rows_;
  const std::vector<int>& members_;
  int seats_;
};

}  // namespace plenum::detail
