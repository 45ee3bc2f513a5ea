#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/peers.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/detail/net/algorithms/schedule.hpp>
#include <plenum/detail/protocol/one_shot.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

void check_address(std::string_view role, const void* data, std::size_t count, std::size_t size,
                   std::size_t alignment) {
  if (count == 0) return;
  if (data == nullptr) {
    throw_invalid_argument("the ", role, " has ", count, " elements at a null address");
  }
  if ((address_of(data) & (alignment - 1)) != 0) {
    throw_invalid_argument("the ", role, " is not aligned to the ", alignment,
                           " bytes that its elements need");
  }
  std::ptrdiff_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) {
    throw_invalid_argument("the ", role, " of ", count,
                           " elements exceeds the address space; was a negative count passed?");
  }
}

void require_length(std::string_view role, std::size_t count, std::size_t needed) {
  if (count != needed) {
    throw_invalid_argument("the ", role, " has ", count, " elements, but the call needs ", needed);
  }
}

std::size_t count_rows(std::string_view role, std::size_t count, std::size_t length) {
  if (length == 0 || count % length != 0) {
    throw_invalid_argument("the ", role, " has ", count, " elements, which are no whole rows of ",
                           length);
  }
  return count / length;
}

void require_apart(std::initializer_list<named_memory> all) {
  for (const named_memory* first = all.begin(); first != all.end(); ++first) {
    for (const auto& [role, bytes] : std::span(first + 1, all.end())) {
      if (overlap(first->bytes.data(), first->bytes.size(), bytes.data(), bytes.size())) {
        throw_invalid_argument("the ", first->role, " and the ", role,
                               " overlap; pass buffers that lie apart");
      }
    }
  }
}

void check_rank(std::string_view role, int rank, int ranks) {
  if (rank < 0 || rank >= ranks) {
    throw_invalid_argument("the ", role, " is ", rank, ", but the ranks are 0 to ", ranks - 1);
  }
}

/// Whether the collective supports the algorithm between islands that the caller has asked for.
inline bool has_schedule(const signature& what) {
  const pattern& kind = what.pattern();
  const algorithm asked = what.algorithm;
  if (kind.has_blocks()) {
    return asked == algorithm::pairwise || (asked == doubling_for(kind) && !what.irregular);
  }
  if (kind.is_scan) return asked == algorithm::ring || asked == algorithm::recursive_doubling;
  if (!kind.folds) return asked == algorithm::ring || asked == algorithm::tree;
  return !kind.to_root || asked != algorithm::recursive_doubling;
}

inline void check_algorithm(const call& call) {
  const signature& what = call.signature;
  const pattern& kind = what.pattern();
  const std::string_view asked = plenum::to_string(what.algorithm);
  if (what.algorithm == algorithm::packets && !pack_shape::of(call.part_bytes()).fits()) {
    throw_invalid_argument("algorithm::packets cannot carry elements of ", what.element_bytes,
                           " bytes; leave the choice to plenum");
  }
  const bool copies = what.algorithm == algorithm::copy_engines;
  if (!copies && !schedule::is_kind(what.algorithm)) return;
  const bool only_moves = call.is_table_driven() && !kind.folds && !kind.is_scan;
  if (call.is_message() || !(copies ? only_moves : has_schedule(what))) {
    throw_invalid_argument("algorithm::", asked, " does not apply to ", name_collective(what),
                           "; leave the choice to plenum");
  }
  const bool is_chain = kind.is_scan && what.algorithm == algorithm::ring;
  if (!kind.folds || is_chain || provides(schedule(what.algorithm, 1), order_of(what))) return;
  throw_invalid_argument(
      "algorithm::", asked,
      what.reproducible
          ? concat(" cannot fold from the left, as reproducible asks; ",
                   kind.is_scan ? "ring" : "pairwise", " can")
          : " reorders its operands; wrap the functor in commutative() if that is safe");
}

void check_buffers(call& call, const call_shape& given, int ranks) {
  signature& what = call.signature;
  if (what.pattern().has_root()) {
    check_rank("root", given.root, ranks);
    what.root = given.root;
  }
  check_address("input", call.buffers.input, given.input, what.element_bytes, given.alignment);
  check_address("output", call.buffers.output, given.output, what.element_bytes, given.alignment);
  call.input_bytes = given.input * what.element_bytes;
  call.output_bytes = given.output * what.element_bytes;
  if (what.algorithm != algorithm::automatic) check_algorithm(call);
}

/// Input and output may overlap only as an in-place call does, in the rank's own block. A call that
/// accepts any overlap is marked to read a copy of its input instead.
inline void check_overlap(call& call, const call_extents& flow, int rank) {
  const auto [input, output] = call.buffers;
  const pattern& kind = flow.pattern();
  if (!flow.has_input(rank) || !flow.has_output(rank) ||
      !overlap(input, call.input_bytes, output, call.output_bytes)) {
    return;
  }
  const std::size_t sent_at = flow.sent(rank, rank).offset * call.part_bytes();
  const std::size_t received_at = flow.received(rank, rank).offset * call.part_bytes();
  const bool allows_in_place = !kind.splits_input || !kind.splits_output;
  if (allows_in_place && input + sent_at == output + received_at) {
    // With offsets, the blocks for other ranks may reach into this rank's own.
    for (int peer = 0; call.signature.irregular && kind.folds && peer < flow.ranks(); ++peer) {
      const segment block = flow.sent(rank, peer);
      call.needs_input_copy |=
          peer != rank && overlap(input + block.offset * call.part_bytes(),
                                  block.length * call.part_bytes(), output, call.output_bytes);
    }
    return;
  }
  if (call.accepts_overlap) {
    call.needs_input_copy = true;
    return;
  }
  const std::string advice =
      kind.has_blocks() ? concat("this rank's block, at element ",
                                 (sent_at + received_at) / call.signature.element_bytes, " of the ",
                                 kind.splits_input ? "input" : "output", ", or ")
                        : "one buffer, or ";
  throw_invalid_argument("the input and output of ", name_collective(call.signature),
                         " overlap; pass ", allows_in_place ? advice : "", "two that lie apart");
}

void validate_regular(call& call, const call_shape& given, int rank, int ranks) {
  check_buffers(call, given, ranks);
  signature& what = call.signature;
  const call_extents flow(what, ranks, 0);
  const auto inputs = static_cast<std::size_t>(flow.input_blocks());
  const auto outputs = static_cast<std::size_t>(flow.output_blocks());
  what.count = flow.has_input(rank) ? given.input / inputs : given.output / outputs;
  if ((flow.has_input(rank) && given.input != what.count * inputs) ||
      (flow.has_output(rank) && given.output != what.count * outputs)) {
    const auto blocks = [](std::size_t count) {
      return concat(count, count == 1 ? " block" : " blocks");
    };
    throw_invalid_argument(
        name_collective(what), " needs ",
        what.pattern().has_blocks() ? concat("an input of ", blocks(inputs), " and an output of ",
                                             outputs, ", all of one length")
                                    : "buffers of one length",
        ", but the input has ", given.input, " elements and the output ", given.output);
  }
  call.has_input = flow.has_input(rank);
  call.has_output = flow.has_output(rank);
  call.used_input_bytes = call.has_input ? call.input_bytes : 0;
  check_overlap(call, {what, ranks, call.parts()}, rank);
}

/// The blocks of one buffer of a `_v` call.
struct block_list {
  std::string_view buffer;
  std::size_t capacity;
  std::span<const std::size_t> counts;
  std::span<const std::size_t> starts;

  /// Checks the blocks, and sets `side` of each peer's extents. An element has `parts` parts.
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

block_starts block_starts::of(const signature& what, const offsets* given, int ranks) {
  if (given == nullptr) return {};
  const std::span<const std::size_t> first = given->first_;
  if (!what.pattern().splits_input || !what.pattern().splits_output) {
    if (given->are_two_) {
      throw_invalid_argument(name_collective(what), " takes one list of offsets");
    }
    return {first, first};
  }
  if (given->are_two_) return {first, given->second_};
  // C++ reads offsets{{a}, {b}} as one list.
  if (ranks == 1 && first.size() == 2) return {first.first(1), first.subspan(1)};
  throw_invalid_argument(name_collective(what),
                         " takes two lists of offsets: offsets{of_input, of_output}");
}

void validate_v(call& call, const call_shape& given, rank_state& self) {
  const int rank = self.rank();
  check_buffers(call, given, self.size());
  signature& what = call.signature;
  const pattern& kind = what.pattern();
  const std::size_t parts = what.element_bytes / call.part_bytes();
  const std::span extents = self.extents();
  const call_extents flow(what, self.size(), 0, extents.data(), 0);
  for (int peer = 0; peer_extents& next : extents) {
    next = {{0, flow.connects(rank, peer) ? given.input * parts : 0},
            {0, flow.connects(peer, rank) ? given.output * parts : 0}};
    ++peer;
  }

  const block_starts starts = block_starts::of(what, given.offsets, self.size());
  const block_list sent{"input", given.input, given.send_counts, starts.input};
  const block_list received{"output", given.output, given.receive_counts, starts.output};
  call.has_input = flow.has_input(rank);
  call.has_output = flow.has_output(rank);
  if (kind.splits_input && call.has_input) sent.lay_out(extents, &peer_extents::given, parts);
  if (kind.splits_output && call.has_output) {
    received.lay_out(extents, &peer_extents::taken, parts);
    received.require_apart();
  }

  const peer_extents& own = extents[static_cast<std::size_t>(rank)];
  if (own.given.length != own.taken.length) {
    throw_invalid_argument("in ", name_collective(what), " rank ", rank, " gives itself ",
                           own.given.length / parts, " elements, but expects ",
                           own.taken.length / parts);
  }
  for (const peer_extents& next : extents) {
    if (next.given.length == 0) continue;
    call.used_input_bytes = std::max(call.used_input_bytes,
                                     (next.given.offset + next.given.length) * call.part_bytes());
  }
  check_overlap(call, flow, rank);
  call.extents = extents.data();

  // Between islands the blocks of `all_gather_v` and `reduce_scatter_v` are forwarded by third
  // ranks, so all ranks must agree on all counts.
  const bool all_know_all = kind.splits_input != kind.splits_output && !kind.has_root();
  if (all_know_all && !self.peers().one_island()) {
    const std::span counts = kind.splits_input ? given.send_counts : given.receive_counts;
    what.count = digest({reinterpret_cast<const char*>(counts.data()), counts.size_bytes()}) | 1;
  }
}

void validate_message(call& message, const void* data, std::size_t alignment, int peer, bool sends,
                      int ranks) {
  if (peer == any_source && (sends || message.program == nullptr)) {
    throw_invalid_argument("any_source is only for a receive on the host; pass a rank");
  }
  if (peer != any_source && peer != no_peer) check_rank("peer", peer, ranks);
  message.peer = peer;
  message.sends = sends;
  call_shape shape{.alignment = alignment};
  if (sends) {
    message.buffers.input = static_cast<const std::byte*>(data);
    shape.input = message.signature.count;
  } else {
    message.buffers.output = static_cast<std::byte*>(const_cast<void*>(data));
    shape.output = message.signature.count;
  }
  check_buffers(message, shape, ranks);
  message.used_input_bytes = message.input_bytes;
}

void check_apart(const call& send, const call& receive) {
  if (send.peer != no_peer && (receive.peer != no_peer || receive.container != nullptr) &&
      conflict(send, receive)) {
    throw_invalid_argument("the input and output of send_recv overlap; pass two that lie apart");
  }
}

bool conflict(const call& a, const call& b) {
  const auto overlaps = [](const auto& written, const auto& used) {
    return std::ranges::any_of(written, [&](std::span<const std::byte> x) {
      return !x.empty() && std::ranges::any_of(used, [&](std::span<const std::byte> y) {
        return overlap(x.data(), x.size(), y.data(), y.size());
      });
    });
  };
  return overlaps(a.all_writes(), b.all_reads()) || overlaps(b.all_writes(), a.all_reads()) ||
         overlaps(a.all_writes(), b.all_writes()) ||
         (a.container != nullptr && a.container == b.container);
}

}  // namespace plenum::detail
