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

// The verifier's memory, which holds symbols, and remembers who has touched each cell.

namespace plenum::detail {

/// One step of one agent: a block, a port, or a rank's caller.
struct plan_event {
  static constexpr std::size_t fills = SIZE_MAX;         ///< The caller, before a call.
  static constexpr std::size_t inspects = SIZE_MAX - 1;  ///< And after it.

  std::size_t rail_peer = 0;
  std::uint32_t time = 0;
  int rank = 0;
  int call = 0;
  std::size_t instruction = 0;
};

/// What is ordered before an agent, as two vector clocks. A packet or a flush shows that steps have
/// ended, but not what they wrote.
struct plan_knowledge {
  limited_vector<std::uint32_t> ended;
  limited_vector<std::uint32_t> visible;

  bool follows(const plan_event& earlier) const { return ended[earlier.rail_peer] >= earlier.time; }
  bool sees(const plan_event& earlier) const { return visible[earlier.rail_peer] >= earlier.time; }

  void follow(const plan_knowledge& other) { raise(ended, other.ended); }
  void see(const plan_knowledge& other) {
    follow(other);
    raise(visible, other.visible);
  }

 private:
  static void raise(limited_vector<std::uint32_t>& mine,
                    const limited_vector<std::uint32_t>& theirs) {
    for (std::size_t i = 0; i < mine.size(); ++i) mine[i] = std::max(mine[i], theirs[i]);
  }
};

/// What cells hold: a reduction of inputs. With no terms, it is of no use.
struct symbol {
  /// Cell x holds cell x + `shift` of this input.
  struct term {
    int rank;
    int call;
    std::int64_t shift;

    bool operator==(const term&) const = default;
    auto operator<=>(const term&) const = default;
  };

  limited_vector<term> terms;
  plan_fold fold = plan_fold::sum;

  /// The same for cells that are numbered lower by `cells`.
  symbol shifted(std::int64_t cells) const {
    symbol moved = *this;
    for (term& next : moved.terms) next.shift += cells;
    return moved;
  }

  /// A result that cannot become right is dropped, which also bounds the terms.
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

/// One area of one rank.
class shadow_memory {
 public:
  /// Cells with one history.
  struct run {
    symbol value;
    std::optional<plan_event> writer;
    limited_vector<plan_event> readers;            ///< The last of each agent since.
    std::shared_ptr<const plan_knowledge> sender;  ///< What the writer of packets knew.
  };

  /// Calls `visit(cells, run)` for all of `range`.
  template <class Visit>
  void each(cell_range range, const Visit& visit) {
    const auto end = cut(range.first + range.length);
    for (auto next = cut(range.first); next != end; ++next) {
      visit(cell_range{next->first, std::next(next)->first - next->first}, next->second);
    }
  }

  void assign(cell_range range, run with) {
    const auto end = cut(range.first + range.length);
    const auto first = cut(range.first);
    first->second = std::move(with);
    runs_.erase(std::next(first), end);
  }

 private:
  using run_map = limited_map<std::size_t, run>;

  run_map::iterator cut(std::size_t at) {
    const auto past = runs_.upper_bound(at);
    return runs_.try_emplace(past, at, std::prev(past)->second);
  }

  run_map runs_{{0, {}}};
};

}  // namespace plenum::detail
