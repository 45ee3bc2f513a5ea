#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/ir/program.hpp>
#include <plenum/plan/detail/verify/memory_limit.hpp>
#include <plenum/plan/detail/verify/shadow_memory.hpp>
#include <plenum/plan/report.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <utility>

namespace plenum::detail {

/// Ends a verification.
struct plan_finding : std::exception {
  plan_finding(plan_fault kind, std::string text) : fault(kind), message(std::move(text)) {}

  plan_fault fault;
  std::string message;
};

/// Reads and writes the verifier's memory, and finds the accesses that nothing orders.
class plan_checks {
 public:
  struct piece {
    std::size_t length;
    symbol value;  ///< For cells that are numbered from the start of the first piece.
  };
  using contents = limited_vector<piece>;

  /// Who acts, and what it knows.
  struct actor {
    plan_event now;
    const plan_knowledge& knows;
  };

  plan_checks(const plan_program& plan, std::size_t chunk, std::uint64_t budget)
      : plan_(plan), chunk_(chunk), budget_(budget), areas_(plan.programs.size()) {}

  /// Counts work, in words that are read.
  void spend(std::size_t work) {
    if (work > budget_) {
      throw_invalid_argument(
          plan_.source,
          ": the plan is too long to verify; verify it for fewer ranks or with a "
          "larger unit_size, or lower its max_message_size");
    }
    budget_ -= work;
  }

  std::string name(const plan_event& event) const {
    if (event.instruction == plan_event::fills) {
      return concat("the start of rank ", event.rank, "'s call");
    }
    if (event.instruction == plan_event::inspects) {
      return concat("the end of rank ", event.rank, "'s call");
    }
    return plan_.place_of(event.rank, event.instruction);
  }

  std::string name(const plan_operand& where, std::size_t cell) const {
    constexpr const char* areas[] = {"input", "output", "scratch", "scratch"};
    const std::size_t stride = where.slot == 0 ? chunk_ : lesser(chunk_, where.slot);
    return concat(areas[static_cast<int>(where.area)], " chunk ", cell / stride, " of rank ",
                  where.rank);
  }

  [[noreturn]] void race(const plan_event& earlier, const plan_event& later,
                         const std::string& over) const {
    throw plan_finding(
        plan_fault::race,
        concat(name(earlier), " and", earlier.call == later.call ? " " : ", in another call, ",
               name(later), " conflict: ", over));
  }

  /// Whether all these packets bear the flag of `call`.
  bool have_arrived(const plan_operand& from, cell_range range, int call) {
    bool all = true;
    each(from, call, range, [&](cell_range /*cells*/, const shadow_memory::run& found) {
      all = all && found.writer && found.writer->call == call;
    });
    return all;
  }

  void learn_from(const plan_operand& packets, cell_range range, int call, plan_knowledge& knows) {
    each(packets, call, range, [&](cell_range /*cells*/, const shadow_memory::run& found) {
      spend(knows.ended.size());
      knows.follow(*found.sender);
    });
  }

  contents read(const actor& who, const plan_operand& from, cell_range range) {
    contents all;
    each(from, who.now.call, range, [&](cell_range cells, shadow_memory::run& found) {
      require_written(who, from, cells, found);
      std::erase_if(found.readers,
                    [&](const plan_event& other) { return who.knows.follows(other); });
      found.readers.push_back(who.now);
      all.push_back({cells.length, found.value.shifted(static_cast<std::int64_t>(range.first))});
    });
    return all;
  }

  void write(const actor& who, const plan_operand& to, std::size_t first, const contents& values) {
    const bool are_packets = to.area == plan_area::packets;
    const auto sender = are_packets ? std::make_shared<const plan_knowledge>(who.knows) : nullptr;
    spend(are_packets ? 2 * who.knows.ended.size() : 0);
    cell_range range{first, 0};
    for (const piece& next : values) {
      range = {range.first + range.length, next.length};
      const symbol value = next.value.shifted(-static_cast<std::int64_t>(first));
      limited_vector<cell_range> fresh;
      each(to, who.now.call, range, [&](cell_range cells, shadow_memory::run& found) {
        if (are_packets && repeats(who, to, cells, found, value)) return;
        require_idle(who, to, cells, found);
        if (fresh.empty() || fresh.back().first + fresh.back().length != cells.first) {
          fresh.push_back({cells.first, 0});
        }
        fresh.back().length += cells.length;
      });
      for (const cell_range cells : fresh) {
        area_of(to, who.now.call).assign(cells, {value, who.now, {}, sender});
      }
    }
  }

  contents fold(const contents& left, const contents& right, plan_fold by) {
    contents both;
    auto other = right.begin();
    std::size_t used = 0;
    for (const piece& next : left) {
      for (std::size_t rest = next.length; rest != 0;) {
        const std::size_t length = lesser(rest, other->length - used);
        both.push_back({length, next.value.folded(other->value, by, plan_.programs.size())});
        spend(cost_of(both.back().value));
        rest -= length;
        used += length;
        if (used != other->length) continue;
        ++other;
        used = 0;
      }
    }
    return both;
  }

  template <class Visit>
  void each(const plan_operand& where, int call, cell_range range, const Visit& visit) {
    area_of(where, call).each(range, [&](cell_range cells, shadow_memory::run& found) {
      spend(cost_of(found.value) + 8 * found.readers.size());
      visit(cells, found);
    });
  }

 private:
  static std::size_t cost_of(const symbol& value) { return 64 + 4 * value.terms.size(); }

  shadow_memory& area_of(const plan_operand& where, int call) {
    const bool is_second =
        plan_.doubles_scratch && where.area >= plan_area::scratch && call % 2 == 1;
    return areas_[static_cast<std::size_t>(where.rank)]
                 [static_cast<std::size_t>(where.area) + (is_second ? 2 : 0)];
  }

  void require_written(const actor& who, const plan_operand& where, cell_range cells,
                       const shadow_memory::run& found) const {
    if (!found.writer) return;
    if (where.area == plan_area::packets ? who.knows.follows(*found.writer)
                                         : who.knows.sees(*found.writer)) {
      return;
    }
    race(*found.writer, who.now,
         concat("the first writes ", name(where, cells.first),
                who.knows.follows(*found.writer)
                    ? ", and a packet or a flush does not show that to the second; use a signal"
                    : ", and nothing orders the second after it"));
  }

  void require_idle(const actor& who, const plan_operand& where, cell_range cells,
                    const shadow_memory::run& found) const {
    require_written(who, where, cells, found);
    for (const plan_event& reader : found.readers) {
      if (who.knows.follows(reader)) continue;
      race(reader, who.now,
           concat("the first reads ", name(where, cells.first),
                  ", which the second may overwrite meanwhile"));
    }
  }

  /// Whether packets of this call are written again. Only the same ones may be, since their flag
  /// cannot tell them apart.
  bool repeats(const actor& who, const plan_operand& where, cell_range cells,
               shadow_memory::run& found, const symbol& value) const {
    if (!found.writer || found.writer->call != who.now.call) return false;
    if (found.value != value) {
      race(*found.writer, who.now,
           concat("both write packets to ", name(where, cells.first), " under one flag"));
    }
    require_written(who, where, cells, found);
    found.readers.push_back(who.now);
    return true;
  }

  const plan_program& plan_;
  std::size_t chunk_;
  std::uint64_t budget_;
  limited_vector<std::array<shadow_memory, 6>> areas_;
};

}  // namespace plenum::detail
