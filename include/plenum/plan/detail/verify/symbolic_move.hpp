#pragma once

#include <plenum/detail/util/text.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/ir/program.hpp>
#include <plenum/plan/detail/verify/checks.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace plenum::detail {

/// Symbolically executes one pass of an instruction that copies or reduces.
class symbolic_move {
 public:
  symbolic_move(const plan_program& plan, plan_checks& checks, const plan_step& step,
                const plan_instruction& move, std::size_t chunk, std::size_t pass)
      : checks_(checks),
        step_(step),
        move_(move),
        sources_(plan.of(step.event.rank).sources_of(move)),
        destinations_(plan.of(step.event.rank).destinations_of(move)),
        chunk_(chunk),
        pass_(pass) {}

  void perform() const {
    if (cells({}).length == 0) return;
    checks_.charge(8 * destinations_.size() * (sources_.size() + destinations_.size()));
    for (std::size_t d = 0; d < destinations_.size(); ++d) require_no_overlap(d);

    const std::vector<plan_checks::contents> values = read();
    const bool copies = (move_.is_paired || sources_.size() == 1) && move_.packet_sources == 0;
    for (std::size_t d = 0; d < destinations_.size(); ++d) {
      const std::size_t s = move_.is_paired ? d : 0;
      const plan_operand& to = destinations_[d];
      if (!copies || !start_within(to, sources_[s], 1)) {
        checks_.write(step_, to, cells(to).first, values[s]);
      }
    }
  }

 private:
  cell_range cells(const plan_operand& operand) const {
    return move_.locate(operand, chunk_, pass_);
  }

  /// Whether two operands start in the same buffer, fewer than `within` cells apart.
  bool start_within(const plan_operand& a, const plan_operand& b, std::size_t within) const {
    const auto [low, high] = std::minmax({cells(a).first, cells(b).first});
    return a.rank == b.rank && a.area == b.area && high - low < within;
  }

  void require_no_overlap(std::size_t destination) const {
    const plan_operand& to = destinations_[destination];
    const auto check = [&](const plan_operand& other, bool may_coincide) {
      if (!start_within(to, other, cells(to).length) ||
          (may_coincide && start_within(to, other, 1))) {
        return;
      }
      checks_.race(step_.event, step_.event,
                   "its own operands overlap in " + checks_.name(to, cells(to).first));
    };
    for (std::size_t s = 0; s < sources_.size(); ++s) {
      check(sources_[s], !move_.is_paired || s == destination);
    }
    for (const plan_operand& other : destinations_.first(destination)) {
      check(other, !move_.is_paired);
    }
  }

  /// The value of each source for a paired copy, and otherwise the reduction of all sources.
  std::vector<plan_checks::contents> read() const {
    std::vector<plan_checks::contents> values;
    for (const plan_operand& from : sources_) {
      if (from.area == plan_area::packets &&
          !checks_.have_arrived(from, cells(from), step_.event.call)) {
        throw plan_finding(plan_fault::race, concat(checks_.name(step_.event), " may send ",
                                                    checks_.name(from, cells(from).first),
                                                    " before its packets are there"));
      }
      values.push_back(checks_.read(step_, from, cells(from)));
      if (move_.is_paired || values.size() == 1) continue;
      values = {checks_.fold(values[0], values[1], move_.fold)};
    }
    return values;
  }

  plan_checks& checks_;
  plan_step step_;
  const plan_instruction& move_;
  std::span<const plan_operand> sources_;
  std::span<const plan_operand> destinations_;
  std::size_t chunk_;
  std::size_t pass_;
};

}  // namespace plenum::detail
