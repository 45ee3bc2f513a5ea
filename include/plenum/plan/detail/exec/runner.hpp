#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/team.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/plan/detail/exec/interpreter.hpp>
#include <plenum/plan/detail/exec/moves.hpp>
#include <plenum/plan/detail/exec/plan_call.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace plenum::detail {

/// How a space runs the interpreter.
template <class Space>
struct plan_runner {
  static_assert(
      sizeof(Space) == 0,
      "plenum: to run a plan on the device, include <plenum/plan/plan.cuh> in a file that "
      "nvcc compiles");
};

/// The rank's thread runs the plan's blocks round robin, each until it would have to wait.
template <>
struct plan_runner<host_space> {
  template <class Folder>
  static void bind(call& /*request*/) {}

  static bool always_in_place(rank_state& rank) {
    return rank.island().peer_table().one_island() &&
           rank.island().peer_table().island_is_one_process();
  }

  static void check_room(const plan_call& /*fitted*/, const call& /*request*/,
                         rank_state& /*rank*/) {}

  template <class Folder>
  static stats perform(const issued_call& issued, const rank_buffers* exported,
                       stream_handle /*stream*/) {
    const folder folds{&Folder::template fold<thread_team>};
    return interpret(issued, exported, folds);
  }

 private:
  /// The only part that depends on the element type, so that the interpreter is compiled once.
  struct folder {
    int (*fold)(const thread_team&, const move_pointers&, std::size_t&);
  };

  static stats interpret(const issued_call& issued, const rank_buffers* exported,
                         const folder& folds) {
    const plan_call& fitted = plan_call::of(*issued.call);
    const plan_job job = fitted.job_for(issued, exported != nullptr);
    const backoff_wait& waits = issued.rank->island().backoff_wait();
    const thread_team team(waits);
    std::array<std::byte*, std::size_t{2} * plan_instruction::most_operands> addresses{};
    const interpreter run(team, job, job, folds, exported, addresses.data(),
                          static_cast<std::uint32_t>(++*job.epochs));

    std::array<block_state, most_plan_blocks> all;
    const std::span blocks = std::span(all).first(fitted.program().of(job.memory.rank).blocks());
    for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i] = {job.block_starts[i], 0, 0};

    bool ok = run.open();
    for (bool is_done = false; ok && !is_done;) {
      const auto round = [&] { return run_round_robin(run, job, blocks, is_done); };
      until_done<decltype(round)> poll{round};
      ok = waits.wait(
               poll, [&](int name) { return waits.timeout_error(name, "in a plan"); }, true) &&
           !waits.error_state().failed();
      waits.show_progress();
    }
    if (!ok || !run.close() || waits.error_state().failed()) waits.error_state().throw_failure();
    return fitted.stats_of(job.memory.rank);
  }

  using interpreter = plan_interpreter<thread_team, folder>;

  struct block_state {
    std::uint32_t next;
    std::size_t pass;
    std::size_t cursor;
  };

  /// Runs each block as far as it can go. Returns `nobody` if any block advanced. Otherwise returns
  /// a rank that is awaited, preferring a peer to this rank.
  static int run_round_robin(const interpreter& run, const plan_job& job,
                             std::span<block_state> blocks, bool& is_done) {
    int awaited = nobody;
    bool has_advanced = false;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      for (block_state& block = blocks[i]; block.next != job.block_starts[i + 1];) {
        const plan_instruction& next = job.code[block.next];
        const int missing = run.attempt(run.prepare(next, block.pass), block.pass, block.cursor);
        if (missing != nobody) {
          if (awaited == nobody || awaited == job.memory.mine().name) awaited = missing;
          break;
        }
        plan_position position{block.next, block.pass};
        position.advance(next, job.chunk_cells);
        block = {position.next, position.pass, 0};
        has_advanced = true;
      }
    }
    is_done = awaited == nobody;
    return has_advanced ? nobody : awaited;
  }
};

}  // namespace plenum::detail
