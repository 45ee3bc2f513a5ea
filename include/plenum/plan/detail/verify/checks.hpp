#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/ir/program.hpp>
#include <plenum/plan/detail/verify/memory_limit.hpp>
#include <plenum/plan/detail/verify/shadow_memory.hpp>
#include <plenum/plan/report.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <utility>

namespace plenum::detail {

/// Thrown at the first fault, and caught by `verify_within`.
struct plan_finding : std::exception {
  plan_finding(plan_fault kind, std::string text) : fault(kind), message(std::move(text)) {}

  plan_fault fault;
  std::string message;
};

/// Reads and writes shadow memory, and reports a race if two conflicting accesses are unordered.
/// Offsets and lengths are in cells (see ir/instruction.hpp).
class plan_checks {
 public:
  struct piece {
    std::size_t length;
    symbol value;  ///< Its cells are numbered from the start of the first piece.
  };
  using contents = limited_vector<piece>;

  plan_checks(const plan_program& plan, std::size_t chunk, std::uint64_t budget)
      : plan_(plan), chunk_(chunk), budget_(budget), areas_(plan.programs.size()) {}

  /// Deducts `work`, roughly in words read, from the budget that bounds the running time.
  void charge(std::size_t work) {
    if (work > budget_) {
      throw_invalid_argument(
          plan_.source,
          ": the plan is too long to verify; verify it for fewer ranks or with a "
          "larger unit_size, or lower its max_message_size");
    }
    budget_ -= work;
  }

  std::string name(const plan_event& event) const {
    if (event.instruction == plan_event::call_start) {
      return concat("the start of rank ", event.rank, "'s call");
    }
    if (event.instruction == plan_event::call_end) {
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
                         const std::string& reason) const {
    throw plan_finding(
        plan_fault::race,
        concat(name(earlier), " and", earlier.call == later.call ? " " : ", in another call, ",
               name(later), " conflict: ", reason));
  }

  /// Whether all packets in `range` were written during `call`, and so carry its flag.
  bool have_arrived(const plan_operand& from, cell_range range, int call) {
    bool all = true;
    each(from, call, range, [&](cell_range /*cells*/, const shadow_memory::segment& found) {
      all = all && found.writer && found.writer->call == call;
    });
    return all;
  }

  /// Orders the receiver of packets after the steps that their senders had finished.
  void follow_senders(const plan_operand& packets, cell_range range, int call,
                      vector_clocks& clocks) {
    each(packets, call, range, [&](cell_range /*cells*/, const shadow_memory::segment& found) {
      charge(clocks.finished.size());
      clocks.follow(*found.sender);
    });
  }

  contents read(const plan_step& step, const plan_operand& from, cell_range range) {
    contents all;
    each(from, step.event.call, range, [&](cell_range cells, shadow_memory::segment& found) {
      require_after_write(step, from, cells, found);
      std::erase_if(found.readers,
                    [&](const plan_event& other) { return step.clocks.follows(other); });
      found.readers.push_back(step.event);
      all.push_back({cells.length, found.value.shifted(static_cast<std::int64_t>(range.first))});
    });
    return all;
  }

  void write(const plan_step& step, const plan_operand& to, std::size_t first,
             const contents& values) {
    const bool are_packets = to.area == plan_area::packets;
    const auto sender = are_packets ? std::make_shared<const vector_clocks>(step.clocks) : nullptr;
    charge(are_packets ? 2 * step.clocks.finished.size() : 0);
    cell_range range{first, 0};
    for (const piece& next : values) {
      range = {range.first + range.length, next.length};
      const symbol value = next.value.shifted(-static_cast<std::int64_t>(first));
      limited_vector<cell_range> fresh;
      each(to, step.event.call, range, [&](cell_range cells, shadow_memory::segment& found) {
        if (are_packets && rewrites_packets(step, to, cells, found, value)) return;
        require_after_accesses(step, to, cells, found);
        if (fresh.empty() || fresh.back().first + fresh.back().length != cells.first) {
          fresh.push_back({cells.first, 0});
        }
        fresh.back().length += cells.length;
      });
      for (const cell_range cells : fresh) {
        area_of(to, step.event.call).assign(cells, {value, step.event, {}, sender});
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
        charge(cost_of(both.back().value));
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
    area_of(where, call).each(range, [&](cell_range cells, shadow_memory::segment& found) {
      charge(cost_of(found.value) + 8 * found.readers.size());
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

  void require_after_write(const plan_step& step, const plan_operand& where, cell_range cells,
                           const shadow_memory::segment& found) const {
    if (!found.writer) return;
    if (where.area == plan_area::packets ? step.clocks.follows(*found.writer)
                                         : step.clocks.sees(*found.writer)) {
      return;
    }
    race(*found.writer, step.event,
         concat("the first writes ", name(where, cells.first),
                step.clocks.follows(*found.writer)
                    ? ", and a packet or a flush does not show that to the second; use a signal"
                    : ", and nothing orders the second after it"));
  }

  void require_after_accesses(const plan_step& step, const plan_operand& where, cell_range cells,
                              const shadow_memory::segment& found) const {
    require_after_write(step, where, cells, found);
    for (const plan_event& reader : found.readers) {
      if (step.clocks.follows(reader)) continue;
      race(reader, step.event,
           concat("the first reads ", name(where, cells.first),
                  ", which the second may overwrite meanwhile"));
    }
  }

  /// Whether this write replaces packets of the same call. Both writes carry the same flag, so a
  /// reader cannot tell them apart, and it is a race unless their values are equal.
  bool rewrites_packets(const plan_step& step, const plan_operand& where, cell_range cells,
                        shadow_memory::segment& found, const symbol& value) const {
    if (!found.writer || found.writer->call != step.event.call) return false;
    if (found.value != value) {
      race(*found.writer, step.event,
           concat("both write packets to ", name(where, cells.first), " under one flag"));
    }
    require_after_write(step, where, cells, found);
    found.readers.push_back(step.event);
    return true;
  }

  const plan_program& plan_;
  std::size_t chunk_;
  std::uint64_t budget_;
  /// For each rank: the four `plan_area`s, then the second scratch and packet areas.
  limited_vector<std::array<shadow_memory, 6>> areas_;
};

}  // namespace plenum::detail
