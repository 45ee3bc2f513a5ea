#pragma once

#include <plenum/core/error.hpp>
#include <plenum/plan/detail/ir/program.hpp>
#include <plenum/plan/detail/verify/checks.hpp>
#include <plenum/plan/detail/verify/shadow_memory.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace plenum::detail {

/// Compares the outputs with the result that the plan's collective should give. A plan does not
/// state the root of a broadcast or the senders of a sendrecv, so they are inferred from the first
/// output checked. In a sendrecv of two or more ranks, no rank may be its own sender.
class output_check {
 public:
  output_check(const plan_program& plan, plan_checks& checks, std::size_t chunk)
      : plan_(plan), checks_(checks), chunk_(chunk), senders_(plan.programs.size()) {}

  void check(int rank, int call) {
    if (!plan_.collective.is_known()) return;
    const plan_operand output = plan_.start_of(plan_area::output, rank);
    const std::size_t length = plan_.output_chunks / plan_.output_parts() * chunk_;
    for (std::size_t part = 0; part < plan_.output_parts(); ++part) {
      const std::size_t first = output.index * chunk_ + part * length;
      checks_.each(
          output, call, {first, length},
          [&](cell_range cells, const shadow_memory::segment& found) {
            const auto block = plan_.collective.splits_input ? static_cast<std::size_t>(rank) : 0;
            const auto shift =
                static_cast<std::int64_t>(block * length) - static_cast<std::int64_t>(first);
            const symbol wanted =
                expected(found.value, rank, {static_cast<int>(part), call, shift});
            if (found.value == wanted) return;
            throw plan_finding(
                plan_fault::wrong_result,
                concat(checks_.name(output, cells.first), " ends as ",
                       describe(found.value, cells, call), ", but ", plan_.collective.name,
                       " gives ", describe(wanted, cells, call), "; ",
                       found.writer ? checks_.name(*found.writer) : "nothing", " wrote it last"));
          });
    }
  }

 private:
  using result = plan_collective::result;

  symbol expected(const symbol& found, int rank, symbol::term term) {
    const result kind = plan_.collective.kind;
    if (kind == result::blocks) return {{term}};
    if (kind == result::reduction) {
      if (!fold_) fold_ = found.fold;
      symbol all{{}, *fold_};
      for (term.rank = 0; term.rank < plan_.ranks(); ++term.rank) all.terms.push_back(term);
      return all;
    }
    std::optional<int>& sender =
        senders_[kind == result::one_root ? 0 : static_cast<std::size_t>(rank)];
    if (!sender) sender = found.terms.empty() ? 0 : found.terms.front().rank;
    if (kind != result::one_root && *sender == rank) sender = (rank + 1) % plan_.ranks();
    term.rank = *sender;
    return {{term}};
  }

  std::string describe(const symbol& value, cell_range cells, int call) const {
    constexpr std::size_t most_shown = 8;
    if (value.terms.empty()) return "no reduction of the inputs";
    std::string text;
    for (std::size_t i = 0; i < value.terms.size() && i < most_shown; ++i) {
      const symbol::term& next = value.terms[i];
      const auto cell =
          static_cast<std::size_t>(static_cast<std::int64_t>(cells.first) + next.shift);
      text += concat(i == 0 ? "" : ", ", "input chunk ", cell / chunk_, " of rank ", next.rank,
                     next.call == call ? "" : " from another call");
    }
    if (value.terms.size() == 1) return text;
    return concat(fold_names[static_cast<int>(value.fold)], "(", text,
                  value.terms.size() > most_shown ? ", ...)" : ")");
  }

  const plan_program& plan_;
  plan_checks& checks_;
  std::size_t chunk_;
  std::optional<plan_fold> fold_;
  std::vector<std::optional<int>> senders_;
};

}  // namespace plenum::detail
