#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/memory/offsets.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace plenum::detail {

/// The blocks of one buffer of a `_v` call.
struct block_list {
  std::string_view buffer;
  std::size_t capacity;
  std::span<const std::size_t> counts;
  std::span<const std::size_t> starts;

  /// Sets `side` of every route, in parts of an element.
  void lay_out(std::span<peer_extents> extents, segment peer_extents::* side,
               std::size_t parts) const {
    if (counts.size() != extents.size() || (!starts.empty() && starts.size() != extents.size())) {
      const bool of_counts = counts.size() != extents.size();
      throw_invalid_argument("the ", buffer, " has ", of_counts ? counts.size() : starts.size(),
                             of_counts ? " counts" : " offsets", " for ", extents.size(),
                             " ranks; pass one for each");
    }
    for (std::size_t rank = 0, next = 0; rank < extents.size(); ++rank) {
      const std::size_t start = starts.empty() ? next : starts[rank];
      if (counts[rank] > capacity - std::min(start, capacity)) {
        throw_invalid_argument("the block of rank ", rank, " has ", counts[rank], " elements from ",
                               start, " on, but the ", buffer, " has only ", capacity);
      }
      extents[rank].*side = {std::min(start, capacity) * parts, counts[rank] * parts};
      next = start + counts[rank];
    }
  }

  void require_apart() const {
    std::vector<std::size_t> ranks;
    for (std::size_t rank = 0; rank < starts.size(); ++rank) {
      if (counts[rank] != 0) ranks.push_back(rank);
    }
    std::sort(ranks.begin(), ranks.end(),
              [&](std::size_t a, std::size_t b) { return starts[a] < starts[b]; });
    for (std::size_t i = 1; i < ranks.size(); ++i) {
      if (starts[ranks[i - 1]] + counts[ranks[i - 1]] <= starts[ranks[i]]) continue;
      throw_invalid_argument("the blocks of ranks ", ranks[i - 1], " and ", ranks[i],
                             " overlap in the ", buffer, ", at element ", starts[ranks[i]],
                             "; pass offsets that keep them apart");
    }
  }
};

/// Where the blocks of a call's buffers start. Empty if they lie one after another.
struct block_starts {
  std::span<const std::size_t> input;
  std::span<const std::size_t> output;

  static block_starts of(const signature& what, const offsets* given, int ranks) {
    if (given == nullptr) return {};
    const std::span<const std::size_t> first = given->first_;
    if (!what.pattern().splits_input || !what.pattern().splits_output) {
      if (given->are_two_) throw_invalid_argument(name_of(what), " takes one list of offsets");
      return {first, first};
    }
    if (given->are_two_) return {first, given->second_};
    // C++ reads offsets{{a}, {b}} as one list.
    if (ranks == 1 && first.size() == 2) return {first.first(1), first.subspan(1)};
    throw_invalid_argument(name_of(what),
                           " takes two lists of offsets: offsets{of_input, of_output}");
  }
};

/// Completes a call in which each pair of ranks has a count of its own.
inline void shape_irregular(call& request, const extents& given, rank_state& self) {
  const int rank = self.rank();
  check_buffers(request, given, self.size());
  signature& what = request.signature;
  const pattern& kind = what.pattern();
  const std::size_t parts = what.element_bytes / request.part_bytes();
  const std::span extents(self.extents(), static_cast<std::size_t>(self.size()));
  const call_extents flow(what, self.size(), 0, extents.data(), 0);
  for (int peer = 0; peer_extents& next : extents) {
    next = {{0, flow.connects(rank, peer) ? given.input * parts : 0},
            {0, flow.connects(peer, rank) ? given.output * parts : 0}};
    ++peer;
  }

  const block_starts starts = block_starts::of(what, given.offsets, self.size());
  const block_list sent{"input", given.input, given.send_counts, starts.input};
  const block_list received{"output", given.output, given.receive_counts, starts.output};
  if (kind.splits_input && flow.has_input(rank)) sent.lay_out(extents, &peer_extents::given, parts);
  if (kind.splits_output && flow.has_output(rank)) {
    received.lay_out(extents, &peer_extents::taken, parts);
    received.require_apart();
  }

  const peer_extents& own = extents[static_cast<std::size_t>(rank)];
  if (own.given.length != own.taken.length) {
    throw_invalid_argument("in ", name_of(what), " rank ", rank, " gives itself ",
                           own.given.length / parts, " elements, but expects ",
                           own.taken.length / parts);
  }
  for (const peer_extents& next : extents) {
    if (next.given.length == 0) continue;
    request.used_input_bytes = std::max(
        request.used_input_bytes, (next.given.offset + next.given.length) * request.part_bytes());
  }
  check_overlap(request, flow, rank);
  request.extents = extents.data();

  // Between islands these pass through third ranks, which must have the same counts.
  const bool all_know_all = kind.splits_input != kind.splits_output && !kind.has_root();
  if (all_know_all && !self.island().peer_table().one_island()) {
    const std::span counts = kind.splits_input ? given.send_counts : given.receive_counts;
    what.count = digest({reinterpret_cast<const char*>(counts.data()), counts.size_bytes()}) | 1;
  }
}

}  // namespace plenum::detail
