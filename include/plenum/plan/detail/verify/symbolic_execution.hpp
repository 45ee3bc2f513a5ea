#pragma once

#include <plenum/core/error.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>
#include <plenum/plan/detail/ir/program.hpp>
#include <plenum/plan/detail/verify/checks.hpp>
#include <plenum/plan/detail/verify/memory_limit.hpp>
#include <plenum/plan/detail/verify/outcome.hpp>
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

/// Runs a plan on symbols, for one size of chunk, and throws a `plan_finding` at its first fault.
/// A port runs beside the block that posts to it, and a rank's caller fills its buffers before each
/// call and reads them after it.
class symbolic_execution {
 public:
  /// Enough to come back to the first of two scratch areas.
  static constexpr int calls = 3;

  symbolic_execution(const plan_program& plan, std::size_t chunk, std::uint64_t budget)
      : plan_(plan), chunk_(chunk), checks_(plan, chunk, budget), outcome_(plan, checks_, chunk) {
    for (int rank = 0; rank < plan.ranks(); ++rank) {
      const rank_program& program = plan.of(rank);
      rank_model& mine = ranks_.emplace_back();
      mine.caller = rail_peers_++;
      for (std::size_t i = 0; i < program.blocks(); ++i) mine.blocks.push_back({rail_peers_++});
      for (std::size_t end = 0; end < program.links.size(); ++end) {
        if (program.links[end].is_port) mine.ports[end] = rail_peers_++;
      }
      for (const std::uint64_t initial : program.counters) mine.counters.emplace_back(initial);
    }
    checks_.spend(2 * rail_peers_ * (rail_peers_ + std::size_t{calls} * ranks_.size()));
    const limited_vector<std::uint32_t> never(rail_peers_);
    knowledge_.assign(rail_peers_, {never, never});
  }

  void run() {
    for (int rank = 0; rank < plan_.ranks(); ++rank) begin_call(rank);
    for (bool has_advanced = true; std::exchange(has_advanced, false);) {
      for (int rank = 0; rank < plan_.ranks(); ++rank) has_advanced |= advance(rank);
    }
    require_ends();
    for (int rank = 0; rank < plan_.ranks(); ++rank) require_sound_counters(rank);
  }

 private:
  struct block_model {
    std::size_t rail_peer;
    plan_position at = {};
    bool has_entered = false;
    bool is_at_barrier = false;
    bool is_released = false;
    std::uint32_t acted = 0;  ///< The time of its last step that was no wait.
  };

  struct barrier_model {
    limited_vector<std::pair<block_model*, plan_event>> waiting;
    limited_vector<plan_event> last_round;
  };

  struct rank_model {
    std::size_t caller = 0;
    int call = -1;
    limited_vector<plan_knowledge> entries;  ///< One for each call that it has begun.
    limited_vector<block_model> blocks;
    limited_map<std::size_t, std::size_t> ports;  ///< The agent of each link that is one.
    limited_vector<symbolic_counter> counters;
    limited_map<std::uint32_t, barrier_model> barriers;
  };

  rank_model& model(int rank) { return ranks_[static_cast<std::size_t>(rank)]; }

  plan_checks::actor step(std::size_t rail_peer, int rank, std::size_t instruction) {
    plan_knowledge& knows = knowledge_[rail_peer];
    checks_.spend(64 + 2 * rail_peers_);
    knows.visible[rail_peer] = ++knows.ended[rail_peer];
    return {{rail_peer, knows.ended[rail_peer], rank, model(rank).call, instruction}, knows};
  }

  void begin_call(int rank) {
    rank_model& mine = model(rank);
    if (++mine.call == calls) return;
    const plan_checks::actor caller = step(mine.caller, rank, plan_event::fills);
    const auto fill = [&](plan_area buffer, std::size_t chunks, symbol value) {
      const plan_operand start = plan_.start_of(buffer, rank);
      checks_.write(caller, start, start.index * chunk_, {{chunks * chunk_, std::move(value)}});
    };
    fill(plan_area::output, plan_.output_chunks, {});
    fill(plan_area::input, plan_.input_chunks, {{{rank, mine.call, 0}}});
    mine.entries.push_back(caller.knows);
    for (std::size_t i = 0; block_model& block : mine.blocks) {
      block = {block.rail_peer, {plan_.of(rank).block_starts[i++]}};
      block.acted = knowledge_[block.rail_peer].ended[block.rail_peer];
    }
  }

  void end_call(int rank) {
    const rank_model& mine = model(rank);
    for (const block_model& block : mine.blocks) join(mine.caller, knowledge_[block.rail_peer]);
    for (const auto& [end, port] : mine.ports) knowledge_[mine.caller].follow(knowledge_[port]);
    const plan_checks::actor caller = step(mine.caller, rank, plan_event::inspects);
    const plan_operand output = plan_.start_of(plan_area::output, rank);
    checks_.read(caller, output, {output.index * chunk_, plan_.output_chunks * chunk_});
    outcome_.check(rank, mine.call);
    begin_call(rank);
  }

  void join(std::size_t rail_peer, const plan_knowledge& other) {
    checks_.spend(2 * rail_peers_);
    knowledge_[rail_peer].see(other);
  }

  bool advance(int rank) {
    rank_model& mine = model(rank);
    if (mine.call == calls) return false;
    bool has_advanced = false;
    bool is_done = true;
    for (std::size_t i = 0; block_model& block : mine.blocks) {
      const std::uint32_t end = plan_.of(rank).block_starts[++i];
      if (!block.has_entered && !enter(rank, block)) return false;
      for (; block.at.next != end && attempt(rank, block); has_advanced = true) {
        block.at.advance(plan_.of(rank).code[block.at.next], chunk_);
      }
      is_done = is_done && block.at.next == end;
    }
    has_advanced |= std::ranges::any_of(mine.blocks, &block_model::is_released);
    if (is_done) end_call(rank);
    return has_advanced || is_done;
  }

  bool enter(int rank, block_model& block) {
    const auto call = static_cast<std::size_t>(model(rank).call);
    const std::vector<int>& partners = plan_.of(rank).partners;
    checks_.spend(partners.size());
    if (std::ranges::any_of(partners,
                            [&](int peer) { return model(peer).entries.size() <= call; })) {
      return false;
    }
    join(block.rail_peer, model(rank).entries[call]);
    for (const int peer : partners) join(block.rail_peer, model(peer).entries[call]);
    block.has_entered = true;
    return true;
  }

  bool attempt(int rank, block_model& block) {
    const plan_instruction& next = plan_.of(rank).code[block.at.next];
    const std::span<const plan_operand> sources = plan_.of(rank).sources_of(next);
    checks_.spend(16 + sources.size());
    if (next.verb == plan_verb::wait || next.verb == plan_verb::acquire) {
      return take(rank, block, sources);
    }
    if (next.verb == plan_verb::barrier) return meet(rank, block, sources.front());
    if (next.verb == plan_verb::move && !await_packets(rank, block, next)) return false;

    const plan_checks::actor who = step(block.rail_peer, rank, block.at.next);
    block.acted = who.now.time;
    if (next.verb == plan_verb::move) {
      symbolic_move(plan_, checks_, who, next, chunk_, block.at.pass).perform();
    } else if (next.verb == plan_verb::post) {
      const auto end = static_cast<std::size_t>(plan_.of(rank).destinations_of(next).front().other);
      symbolic_move(plan_, checks_, through(end, who), next, chunk_, block.at.pass).perform();
    } else {
      for (const plan_operand& counter : sources) count(who, next.verb, counter);
    }
    return true;
  }

  /// Whoever carries out what `block` does on a link.
  plan_checks::actor through(std::size_t end, const plan_checks::actor& block) {
    const auto port = model(block.now.rank).ports.find(end);
    if (port == model(block.now.rank).ports.end()) return block;
    join(port->second, block.knows);
    return step(port->second, block.now.rank, block.now.instruction);
  }

  void count(const plan_checks::actor& who, plan_verb verb, const plan_operand& counter) {
    rank_model& mine = model(who.now.rank);
    checks_.spend(2 * rail_peers_);
    if (verb == plan_verb::flush) {
      knowledge_[who.now.rail_peer].follow(knowledge_[mine.ports.at(counter.index)]);
    } else if (verb == plan_verb::release) {
      mine.counters[counter.index].raise(who);
    } else {
      model(counter.rank)
          .counters[static_cast<std::size_t>(counter.other)]
          .raise(through(counter.index, who));
    }
  }

  bool take(int rank, const block_model& block, std::span<const plan_operand> counters) {
    limited_vector<symbolic_counter>& mine = model(rank).counters;
    for (const plan_operand& next : counters) {
      const auto wanted = std::ranges::count(counters, next.index, &plan_operand::index);
      if (!mine[next.index].can_take(static_cast<std::uint64_t>(wanted))) return false;
    }
    const plan_event now = step(block.rail_peer, rank, block.at.next).now;
    checks_.spend(2 * rail_peers_ * counters.size());
    for (const plan_operand& next : counters) {
      mine[next.index].take(checks_, now, knowledge_[block.rail_peer], block.acted);
    }
    return true;
  }

  bool meet(int rank, block_model& block, const plan_operand& counter) {
    barrier_model& barrier = model(rank).barriers[counter.index];
    if (!std::exchange(block.is_at_barrier, true)) {
      const plan_checks::actor who = step(block.rail_peer, rank, block.at.next);
      block.acted = who.now.time;
      for (const plan_event& earlier : barrier.last_round) {
        if (!who.knows.follows(earlier)) {
          checks_.race(earlier, who.now, "either may fill the barrier");
        }
      }
      barrier.waiting.emplace_back(&block, who.now);
    }
    if (!block.is_released && std::cmp_equal(barrier.waiting.size(), counter.other)) {
      barrier.last_round.clear();
      for (const auto& [other, arrival] : barrier.waiting) {
        join(block.rail_peer, knowledge_[other->rail_peer]);
      }
      for (const auto& [other, arrival] : std::exchange(barrier.waiting, {})) {
        join(other->rail_peer, knowledge_[block.rail_peer]);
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
      checks_.learn_from(from, next.locate(from, chunk_, 0), call, knowledge_[block.rail_peer]);
    }
    return true;
  }

  void require_ends() {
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

  /// Counters carry over, so one that drifts spoils some later call.
  void require_sound_counters(int rank) {
    for (const symbolic_counter& counter : model(rank).counters) {
      counter.require_order(checks_);
      if (counter.surplus() == 0) continue;
      throw plan_finding(counter.surplus() < 0 ? plan_fault::deadlock : plan_fault::race,
                         concat("the semaphore of ", checks_.name(counter.last_step()), " is ",
                                counter.surplus() < 0 ? "acquired" : "released",
                                " more often than the reverse, so later calls find it changed"));
    }
  }

  const plan_program& plan_;
  std::size_t chunk_;
  plan_checks checks_;
  plan_outcome outcome_;
  std::size_t rail_peers_ = 0;
  limited_vector<rank_model> ranks_;
  limited_vector<plan_knowledge> knowledge_;
};

}  // namespace plenum::detail
