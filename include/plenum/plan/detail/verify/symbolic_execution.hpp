#pragma once

#include <plenum/core/error.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/ir/program.hpp>
#include <plenum/plan/detail/verify/checks.hpp>
#include <plenum/plan/detail/verify/memory_limit.hpp>
#include <plenum/plan/detail/verify/output_check.hpp>
#include <plenum/plan/detail/verify/shadow_memory.hpp>
#include <plenum/plan/detail/verify/symbolic_counter.hpp>
#include <plenum/plan/detail/verify/symbolic_move.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Executes a plan on symbolic values, for one chunk length in cells (see ir/instruction.hpp), and
/// throws a `plan_finding` at the first fault. Each port runs concurrently with the blocks that use
/// it. The caller on each rank fills its buffers before every call and reads its output afterwards.
class symbolic_execution {
 public:
  /// With two alternating scratch areas, the third call is the first to reuse one.
  static constexpr int calls = 3;

  symbolic_execution(const plan_program& plan, std::size_t chunk, std::uint64_t budget)
      : plan_(plan), chunk_(chunk), checks_(plan, chunk, budget), outputs_(plan, checks_, chunk) {
    for (int rank = 0; rank < plan.ranks(); ++rank) {
      const rank_program& program = plan.of(rank);
      rank_model& local = ranks_.emplace_back();
      local.caller = actors_++;
      for (std::size_t i = 0; i < program.blocks(); ++i) local.blocks.push_back({actors_++});
      for (std::size_t end = 0; end < program.links.size(); ++end) {
        if (program.links[end].is_port) local.ports[end] = actors_++;
      }
      for (const std::uint64_t initial : program.counters) local.counters.emplace_back(initial);
    }
    checks_.charge(2 * actors_ * (actors_ + std::size_t{calls} * ranks_.size()));
    const limited_vector<std::uint32_t> zeros(actors_);
    clocks_.assign(actors_, {zeros, zeros});
  }

  void run() {
    for (int rank = 0; rank < plan_.ranks(); ++rank) begin_call(rank);
    for (bool has_advanced = true; std::exchange(has_advanced, false);) {
      for (int rank = 0; rank < plan_.ranks(); ++rank) has_advanced |= advance(rank);
    }
    require_no_deadlock();
    for (int rank = 0; rank < plan_.ranks(); ++rank) require_sound_counters(rank);
  }

 private:
  struct block_model {
    std::size_t actor;
    plan_position at = {};
    bool has_entered = false;
    bool is_at_barrier = false;
    bool is_released = false;
    std::uint32_t last_non_wait = 0;  ///< The time of its latest step that was not a wait.
  };

  struct barrier_model {
    limited_vector<std::pair<block_model*, plan_event>> waiting;
    limited_vector<plan_event> last_round;
  };

  struct rank_model {
    std::size_t caller = 0;
    int call = -1;
    limited_vector<vector_clocks> entries;  ///< The caller's clocks at the start of each call.
    limited_vector<block_model> blocks;
    limited_map<std::size_t, std::size_t> ports;  ///< The actor of each port link.
    limited_vector<symbolic_counter> counters;
    limited_map<std::uint32_t, barrier_model> barriers;
  };

  rank_model& model(int rank) { return ranks_[static_cast<std::size_t>(rank)]; }

  plan_step begin_step(std::size_t actor, int rank, std::size_t instruction) {
    vector_clocks& clocks = clocks_[actor];
    checks_.charge(64 + 2 * actors_);
    clocks.visible[actor] = ++clocks.finished[actor];
    return {{actor, clocks.finished[actor], rank, model(rank).call, instruction}, clocks};
  }

  void begin_call(int rank) {
    rank_model& local = model(rank);
    if (++local.call == calls) return;
    const plan_step caller = begin_step(local.caller, rank, plan_event::call_start);
    const auto fill = [&](plan_area buffer, std::size_t chunks, symbol value) {
      const plan_operand start = plan_.start_of(buffer, rank);
      checks_.write(caller, start, start.index * chunk_, {{chunks * chunk_, std::move(value)}});
    };
    fill(plan_area::output, plan_.output_chunks, {});
    fill(plan_area::input, plan_.input_chunks, {{{rank, local.call, 0}}});
    local.entries.push_back(caller.clocks);
    for (std::size_t i = 0; block_model& block : local.blocks) {
      block = {block.actor, {plan_.of(rank).block_starts[i++]}};
      block.last_non_wait = clocks_[block.actor].finished[block.actor];
    }
  }

  void end_call(int rank) {
    const rank_model& local = model(rank);
    for (const block_model& block : local.blocks) join(local.caller, clocks_[block.actor]);
    for (const auto& [end, port] : local.ports) clocks_[local.caller].follow(clocks_[port]);
    const plan_step caller = begin_step(local.caller, rank, plan_event::call_end);
    const plan_operand output = plan_.start_of(plan_area::output, rank);
    checks_.read(caller, output, {output.index * chunk_, plan_.output_chunks * chunk_});
    outputs_.check(rank, local.call);
    begin_call(rank);
  }

  void join(std::size_t actor, const vector_clocks& other) {
    checks_.charge(2 * actors_);
    clocks_[actor].see(other);
  }

  bool advance(int rank) {
    rank_model& local = model(rank);
    if (local.call == calls) return false;
    bool has_advanced = false;
    bool is_done = true;
    for (std::size_t i = 0; block_model& block : local.blocks) {
      const std::uint32_t end = plan_.of(rank).block_starts[++i];
      if (!block.has_entered && !enter(rank, block)) return false;
      for (; block.at.next != end && attempt(rank, block); has_advanced = true) {
        block.at.advance(plan_.of(rank).code[block.at.next], chunk_);
      }
      is_done = is_done && block.at.next == end;
    }
    has_advanced |= std::ranges::any_of(local.blocks, &block_model::is_released);
    if (is_done) end_call(rank);
    return has_advanced || is_done;
  }

  /// Models the handshake at the start of a call: a block waits until all partners of its rank have
  /// begun the same call.
  bool enter(int rank, block_model& block) {
    const auto call = static_cast<std::size_t>(model(rank).call);
    const std::vector<int>& partners = plan_.of(rank).partners;
    checks_.charge(partners.size());
    if (std::ranges::any_of(partners,
                            [&](int peer) { return model(peer).entries.size() <= call; })) {
      return false;
    }
    join(block.actor, model(rank).entries[call]);
    for (const int peer : partners) join(block.actor, model(peer).entries[call]);
    block.has_entered = true;
    return true;
  }

  /// Executes the block's next instruction. Returns false if the block must wait.
  bool attempt(int rank, block_model& block) {
    const plan_instruction& next = plan_.of(rank).code[block.at.next];
    const std::span<const plan_operand> sources = plan_.of(rank).sources_of(next);
    checks_.charge(16 + sources.size());
    if (next.verb == plan_verb::wait || next.verb == plan_verb::acquire) {
      return take(rank, block, sources);
    }
    if (next.verb == plan_verb::barrier) return arrive_at_barrier(rank, block, sources.front());
    if (next.verb == plan_verb::move && !await_packets(rank, block, next)) return false;

    const plan_step step = begin_step(block.actor, rank, block.at.next);
    block.last_non_wait = step.event.time;
    if (next.verb == plan_verb::move) {
      symbolic_move(plan_, checks_, step, next, chunk_, block.at.pass).perform();
    } else if (next.verb == plan_verb::post) {
      const auto end = static_cast<std::size_t>(plan_.of(rank).destinations_of(next).front().other);
      symbolic_move(plan_, checks_, step_on_link(end, step), next, chunk_, block.at.pass).perform();
    } else {
      for (const plan_operand& counter : sources) count(step, next.verb, counter);
    }
    return true;
  }

  /// The step that performs a block's operation on a link: a new step of the port for a port link,
  /// and otherwise the block's own.
  plan_step step_on_link(std::size_t end, const plan_step& block) {
    const auto port = model(block.event.rank).ports.find(end);
    if (port == model(block.event.rank).ports.end()) return block;
    join(port->second, block.clocks);
    return begin_step(port->second, block.event.rank, block.event.instruction);
  }

  void count(const plan_step& step, plan_verb verb, const plan_operand& counter) {
    rank_model& local = model(step.event.rank);
    checks_.charge(2 * actors_);
    if (verb == plan_verb::flush) {
      clocks_[step.event.actor].follow(clocks_[local.ports.at(counter.index)]);
    } else if (verb == plan_verb::release) {
      local.counters[counter.index].raise(step);
    } else {
      model(counter.rank)
          .counters[static_cast<std::size_t>(counter.other)]
          .raise(step_on_link(counter.index, step));
    }
  }

  bool take(int rank, const block_model& block, std::span<const plan_operand> counters) {
    limited_vector<symbolic_counter>& state = model(rank).counters;
    for (const plan_operand& next : counters) {
      const auto wanted = std::ranges::count(counters, next.index, &plan_operand::index);
      if (!state[next.index].can_take(static_cast<std::uint64_t>(wanted))) return false;
    }
    const plan_event event = begin_step(block.actor, rank, block.at.next).event;
    checks_.charge(2 * actors_ * counters.size());
    for (const plan_operand& next : counters) {
      state[next.index].take(checks_, event, clocks_[block.actor], block.last_non_wait);
    }
    return true;
  }

  bool arrive_at_barrier(int rank, block_model& block, const plan_operand& counter) {
    barrier_model& barrier = model(rank).barriers[counter.index];
    if (!std::exchange(block.is_at_barrier, true)) {
      const plan_step step = begin_step(block.actor, rank, block.at.next);
      block.last_non_wait = step.event.time;
      for (const plan_event& earlier : barrier.last_round) {
        if (!step.clocks.follows(earlier)) {
          checks_.race(earlier, step.event, "either may fill the barrier");
        }
      }
      barrier.waiting.emplace_back(&block, step.event);
    }
    if (!block.is_released && std::cmp_equal(barrier.waiting.size(), counter.other)) {
      barrier.last_round.clear();
      for (const auto& [other, arrival] : barrier.waiting) {
        join(block.actor, clocks_[other->actor]);
      }
      for (const auto& [other, arrival] : std::exchange(barrier.waiting, {})) {
        join(other->actor, clocks_[block.actor]);
        other->is_released = true;
        barrier.last_round.push_back(arrival);
      }
    }
    block.is_at_barrier = !block.is_released;
    return std::exchange(block.is_released, false);
  }

  bool await_packets(int rank, const block_model& block, const plan_instruction& next) {
    const auto packets = plan_.of(rank).sources_of(next).first(next.packet_sources);
    const int call = model(rank).call;
    for (const plan_operand& from : packets) {
      if (!checks_.have_arrived(from, next.locate(from, chunk_, 0), call)) return false;
    }
    for (const plan_operand& from : packets) {
      checks_.follow_senders(from, next.locate(from, chunk_, 0), call, clocks_[block.actor]);
    }
    return true;
  }

  void require_no_deadlock() {
    constexpr std::size_t most_named = 4;
    std::vector<std::string> stuck;
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
      for (std::size_t i = 0; const block_model& block : model(rank).blocks) {
        if (block.at.next == plan_.of(rank).block_starts[++i] || !block.has_entered) continue;
        stuck.push_back(plan_.place_of(rank, block.at.next));
      }
    }
    if (stuck.empty()) return;
    std::string text = "nothing ends the wait of ";
    for (std::size_t i = 0; i < stuck.size() && i < most_named; ++i) {
      text += concat(i == 0 ? "" : ", ", stuck[i]);
    }
    if (stuck.size() > most_named) text += concat(" and ", stuck.size() - most_named, " more");
    throw plan_finding(plan_fault::deadlock, text);
  }

  /// Counters keep their values between calls, so one that is unbalanced breaks a later call.
  void require_sound_counters(int rank) {
    for (const symbolic_counter& counter : model(rank).counters) {
      counter.require_order(checks_);
      if (counter.surplus() == 0) continue;
      throw plan_finding(counter.surplus() < 0 ? plan_fault::deadlock : plan_fault::race,
                         concat("the semaphore of ", checks_.name(counter.last_event()), " is ",
                                counter.surplus() < 0 ? "acquired" : "released",
                                " more often than the reverse, so later calls find it changed"));
    }
  }

  const plan_program& plan_;
  std::size_t chunk_;
  plan_checks checks_;
  output_check outputs_;
  std::size_t actors_ = 0;
  limited_vector<rank_model> ranks_;
  limited_vector<vector_clocks> clocks_;
};

}  // namespace plenum::detail
