#pragma once

#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/verify/memory_limit.hpp>

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

// The verifier's model of memory. For each cell (the smallest piece of a chunk; see
// ir/instruction.hpp) it holds a symbolic value and the latest accesses.

namespace plenum::detail {

/// One step of one actor. An actor is anything that runs sequentially: a thread block, a port, or
/// the code that calls the collective on a rank.
struct plan_event {
  // Values of `instruction` for the caller's steps: filling its buffers, and reading its output.
  static constexpr std::size_t call_start = SIZE_MAX;
  static constexpr std::size_t call_end = SIZE_MAX - 1;

  std::size_t actor = 0;
  std::uint32_t time = 0;
  int rank = 0;
  int call = 0;
  std::size_t instruction = 0;
};

/// The events that happen before an actor's next step, indexed by actor. There are two clocks
/// because receiving a packet or completing a flush proves that earlier steps have `finished`, but
/// does not make their writes `visible`.
struct vector_clocks {
  limited_vector<std::uint32_t> finished;
  limited_vector<std::uint32_t> visible;

  bool follows(const plan_event& earlier) const { return finished[earlier.actor] >= earlier.time; }
  bool sees(const plan_event& earlier) const { return visible[earlier.actor] >= earlier.time; }

  void follow(const vector_clocks& other) { merge(finished, other.finished); }
  void see(const vector_clocks& other) {
    follow(other);
    merge(visible, other.visible);
  }

 private:
  static void merge(limited_vector<std::uint32_t>& into,
                    const limited_vector<std::uint32_t>& from) {
    for (std::size_t i = 0; i < into.size(); ++i) into[i] = std::max(into[i], from[i]);
  }
};

/// An event in progress, with the clocks of its actor.
struct plan_step {
  plan_event event;
  const vector_clocks& clocks;
};

/// The symbolic value of a range of cells: a reduction of inputs, or garbage if it has no terms.
struct symbol {
  /// Cell x holds cell x + `shift` of the input that `rank` passed to `call`.
  struct term {
    int rank;
    int call;
    std::int64_t shift;

    bool operator==(const term&) const = default;
    auto operator<=>(const term&) const = default;
  };

  limited_vector<term> terms;
  plan_fold fold = plan_fold::sum;

  /// The same value after the cells are renumbered, so that cell `cells` becomes cell 0.
  symbol shifted(std::int64_t cells) const {
    symbol moved = *this;
    for (term& next : moved.terms) next.shift += cells;
    return moved;
  }

  /// Reduces two values. A result that can never become correct (mixed operators, or more terms
  /// than ranks) turns into garbage, which also bounds the size of a symbol.
  symbol folded(const symbol& other, plan_fold by, std::size_t ranks) const {
    const auto suits = [by](const symbol& side) {
      return side.terms.size() == 1 || (!side.terms.empty() && side.fold == by);
    };
    if (!suits(*this) || !suits(other)) return {};
    symbol both{{}, by};
    if (by == plan_fold::sum) {
      std::ranges::merge(terms, other.terms, std::back_inserter(both.terms));
    } else {
      std::ranges::set_union(terms, other.terms, std::back_inserter(both.terms));
    }
    return both.terms.size() <= ranks ? both : symbol{};
  }

  friend bool operator==(const symbol& a, const symbol& b) {
    return a.terms == b.terms && (a.terms.size() < 2 || a.fold == b.fold);
  }
};

/// One buffer of one rank, stored as segments.
class shadow_memory {
 public:
  /// Adjacent cells with the same value and the same accesses.
  struct segment {
    symbol value;
    std::optional<plan_event> writer;
    limited_vector<plan_event> readers;           ///< Each actor's latest read since that write.
    std::shared_ptr<const vector_clocks> sender;  ///< For packets, the writer's clocks.
  };

  /// Calls `visit(cells, segment)` for each segment of `range`.
  template <class Visit>
  void each(cell_range range, const Visit& visit) {
    const auto end = split(range.first + range.length);
    for (auto next = split(range.first); next != end; ++next) {
      visit(cell_range{next->first, std::next(next)->first - next->first}, next->second);
    }
  }

  void assign(cell_range range, segment with) {
    const auto end = split(range.first + range.length);
    const auto first = split(range.first);
    first->second = std::move(with);
    segments_.erase(std::next(first), end);
  }

 private:
  using segment_map = limited_map<std::size_t, segment>;

  /// Returns the segment that starts at cell `at`, splitting one if necessary.
  segment_map::iterator split(std::size_t at) {
    const auto past = segments_.upper_bound(at);
    return segments_.try_emplace(past, at, std::prev(past)->second);
  }

  segment_map segments_{{0, {}}};
};

}  // namespace plenum::detail
