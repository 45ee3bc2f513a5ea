#pragma once

// A call drawn at random, and what it must do by a plain sequential reference.

#include "transport/conformance.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

namespace drawn {

using sizes = std::vector<std::size_t>;

enum class what {
  all_reduce,
  reduce,
  inclusive_scan,
  exclusive_scan,
  reduce_scatter,
  broadcast,
  all_gather,
  gather,
  scatter,
  all_to_all,
  shift,     ///< A send_recv to the rank `root` places ahead.
  messages,  ///< A group with a message between every two ranks.
  kinds,
};

/// An element and its operation.
struct element_kind {
  std::size_t size;
  std::size_t alignment;
  std::function<void(std::uint32_t bits, std::byte* to)> draw;
  std::function<void(const std::byte* terms, std::size_t count, std::byte* to)> fold;
};

/// The blocks of a call have up to `longest` elements, halved fewer than `octaves` times.
struct lengths {
  std::size_t longest = rig::on_device ? 30'000 : 12'000;
  unsigned octaves = 16;
};

/// A random call. All ranks draw the same one.
struct call {
  what kind;
  std::size_t element;
  std::size_t ranks;
  std::size_t root;
  bool irregular = false;
  bool has_offsets = false;
  bool in_place = false;

  plenum::algorithm algorithm;
  std::uint64_t seed;
  std::vector<sizes> counts;  ///< From each rank to each.

  call(std::mt19937_64& source, std::size_t job_size, std::size_t elements, lengths range)
      : kind(static_cast<what>(source() % static_cast<unsigned>(what::kinds))),
        element(source() % elements),
        ranks(job_size),
        root(source() % ranks),

        algorithm(static_cast<plenum::algorithm>(source() % 2 * (source() % 8))),
        seed(source() >> 40) {
    const std::size_t most = range.longest >> source() % range.octaves;
    const auto length = [&] { return source() % 8 == 0 ? 0 : source() % (most + 2); };
    irregular =
        kind == what::messages || ((splits_input() || splits_output()) && source() % 2 == 0);
    has_offsets = irregular && source() % 2 == 0;
    in_place = kind < what::all_to_all && source() % 3 == 0;
    counts.assign(ranks, sizes(ranks, length()));
    for (std::size_t from = 0; irregular && from < ranks; ++from) {
      for (std::size_t to = 0; to < ranks; ++to) {
        const bool own = (to == 0 || splits_input()) && (from == 0 || splits_output());
        const std::size_t like = counts[splits_output() ? from : 0][splits_input() ? to : 0];
        counts[from][to] = own ? length() : like;
      }
    }
  }

  bool folds() const { return kind <= what::reduce_scatter; }
  bool splits_input() const {
    return kind == what::reduce_scatter || kind == what::scatter || kind == what::all_to_all ||
           kind == what::messages;
  }
  bool splits_output() const {
    return kind == what::all_gather || kind == what::gather || kind == what::all_to_all ||
           kind == what::messages;
  }
  bool has_input(std::size_t rank) const {
    return rank == root || (kind != what::broadcast && kind != what::scatter);
  }
  bool has_output(std::size_t rank) const {
    return rank == root || (kind != what::reduce && kind != what::gather);
  }

  /// The blocks of a rank's input or output. With offsets they run backwards, with gaps.
  struct blocks {
    sizes counts;
    sizes starts;
    std::size_t total = 0;

    std::size_t start(std::size_t peer) const { return starts[starts.size() == 1 ? 0 : peer]; }
  };

  blocks blocks_of(std::size_t rank, bool input) const {
    blocks all;
    const bool is_split = input ? splits_input() : splits_output();
    const std::size_t many = is_split ? ranks : 1;
    for (std::size_t peer = 0; peer < many; ++peer) {
      all.counts.push_back(input ? counts[rank][peer] : counts[peer][rank]);
    }
    all.starts.resize(many);
    for (std::size_t i = 0; i < many; ++i) {
      const std::size_t peer = has_offsets ? many - 1 - i : i;
      all.starts[peer] = all.total += has_offsets && many > 1 ? (rank + i) % 3 : 0;
      all.total += all.counts[peer];
    }
    return all;
  }

  /// Element `index` of the input of `rank`. An exclusive scan starts from that of rank -1.
  void value(const element_kind& type, int rank, std::size_t index, std::byte* to) const {
    type.draw(conformance::random_bits(rank, index, seed), to);
  }

  /// Writes what the call does to the output of `rank`.
  void expect(const element_kind& type, std::size_t rank, std::byte* output) const {
    if (!has_output(rank)) return;
    const blocks mine = blocks_of(rank, false);
    std::vector<std::size_t> sources;
    sizes starts;
    for (std::size_t from = 0; from < ranks; ++from) {
      if (!has_input(from) || (kind == what::inclusive_scan && from > rank) ||
          (kind == what::exclusive_scan && from >= rank) ||
          (kind == what::shift && (from + root) % ranks != rank)) {
        continue;
      }
      sources.push_back(from);
      starts.push_back(blocks_of(from, true).start(rank));
    }

    const std::size_t seeds = kind == what::exclusive_scan ? 1 : 0;
    rig::bytes terms((ranks + 1) * type.size);
    value(type, -1, 0, terms.data());
    for (std::size_t i = 0; folds() && i < mine.total; ++i) {
      for (std::size_t j = 0; j < sources.size(); ++j) {
        value(type, static_cast<int>(sources[j]), starts[j] + i, &terms[(seeds + j) * type.size]);
      }
      type.fold(terms.data(), seeds + sources.size(), output + i * type.size);
    }
    for (std::size_t j = 0; !folds() && j < sources.size(); ++j) {
      for (std::size_t i = 0; i < counts[sources[j]][rank]; ++i) {
        value(type, static_cast<int>(sources[j]), starts[j] + i,
              output + (mine.start(sources[j]) + i) * type.size);
      }
    }
  }

  std::string describe() const {
    return plenum::detail::concat("kind ", static_cast<int>(kind), ", element ", element,
                                  ", count ", counts[0][0], ", root ", root, ", irregular ",
                                  irregular, ", offsets ", has_offsets, ", in place ", in_place,
                                  ", ", to_string(algorithm));
  }
};

}  // namespace drawn
