#pragma once

#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/algorithms/schedule.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <functional>

// Runs a `schedule` on data, with one rank of each island. The reducing rounds send accumulators,
// and the later rounds send elements, so that each result is rounded only once.

namespace plenum::detail {

class scheduled_reduce {
 public:
  struct vectors {
    const std::byte* operand;  ///< This rank's input.
    holding operand_holds;     ///< The same on all ranks, unless the reduction is plain.
    std::byte* work;           ///< Room for accumulators. It may be `operand`.
    std::byte* waiting;        ///< If pairwise: room for `count` plus one for each participant.
    std::byte* result;         ///< It may be `work` if the reduction is plain.
    std::size_t count;
  };

  /// Participant n of the schedule is the rank `rank_of(n)`, and this rank is participant `me`.
  struct participants {
    schedule plan;
    int me;
    std::function<int(int)> rank_of;
    int root;  ///< The only participant that needs the result, or `nobody` for all.
  };

  static void run(net_context& call, const participants& all, const vectors& memory) {
    scheduled_reduce(call, all, memory).run();
  }

 private:
  scheduled_reduce(net_context& call, const participants& all, const vectors& memory)
      : call_(call),
        shape_(call.shape),
        all_(all),
        memory_(memory),
        block_(ceil_div(memory.count, static_cast<std::size_t>(all.plan.blocks()))),
        unit_(memory.operand_holds == holding::elements ? shape_.element_bytes
                                                        : shape_.accumulator_bytes) {}

  void run() {
    const schedule& plan = all_.plan;
    transfer held;  // The blocks that this rank has combined and not yet sent.
    for (int round = 0; round < plan.reducing_rounds(); ++round) {
      const step next = plan.at(all_.me, round);
      if (next.send.peer == nobody && next.receive.peer == nobody) continue;
      plan.folds_left() ? put_aside(next) : combine(next, held);
      held = next.receive;
    }
    if (plan.folds_left()) {
      fold_waiting(held);
    } else if (held.peer != nobody && !shape_.is_plain) {
      finish(operands::row(memory_.work + start(held) * unit_, 0, 1), held);
    }
    if (all_.root != nobody) return gather(held);
    for (int round = plan.reducing_rounds(); round < plan.rounds(); ++round) {
      pass_results(plan.at(all_.me, round));
    }
  }

  void gather(const transfer& held) {
    if (all_.me != all_.root) {
      if (held.peer != nobody) pass_results({{all_.root, held.first, held.blocks}});
      return;
    }
    for (int index = 0; index < all_.plan.size(); ++index) {
      const transfer theirs = all_.plan.at(index, all_.plan.reducing_rounds() - 1).receive;
      if (index != all_.me && theirs.peer != nobody) {
        pass_results({{}, {index, theirs.first, theirs.blocks}});
      }
    }
  }

  void pass_results(const step& next) {
    exchange(next, memory_.result, memory_.result + start(next.receive) * shape_.element_bytes,
             shape_.element_bytes, {});
  }

  /// A block is read from the operand until it has first been combined, which saves a copy.
  void combine(const step& next, const transfer& held) {
    const auto current = [&](const transfer& part) {
      const bool combined = part.first >= held.first && part.first < held.first + held.blocks;
      return combined ? memory_.work : memory_.operand;
    };
    const std::size_t offset = start(next.receive) * unit_;
    exchange_job job;
    job.operand = current(next.receive) + offset;
    job.arrival_precedes = next.use == arrival::precedes;
    exchange(next, current(next.send), memory_.work + offset, unit_, job);
  }

  void put_aside(const step& next) {
    exchange(next, memory_.operand, waiting_slot(next.receive.peer), unit_, {});
  }

  void fold_waiting(const transfer& mine) {
    call_.executor.copy(waiting_slot(all_.me), memory_.operand + start(mine) * unit_,
                        length(mine) * unit_);
    finish(operands::row(memory_.waiting, block_ * unit_, all_.plan.blocks()), mine);
  }

  void finish(const operands& from, const transfer& part) {
    call_.executor.fold({from, memory_.operand_holds,
                         memory_.result + start(part) * shape_.element_bytes, holding::elements,
                         length(part), call_.islands.ranks});
  }

  void exchange(const step& next, const std::byte* vector, std::byte* into, std::size_t unit,
                exchange_job job) {
    if (next.send.peer == nobody && next.receive.peer == nobody) return;
    if (next.send.peer != nobody) job.to = all_.rank_of(next.send.peer);
    if (next.receive.peer != nobody) job.from = all_.rank_of(next.receive.peer);
    job.data = vector + start(next.send) * unit;
    job.send_bytes = length(next.send) * unit;
    job.into = into;
    job.receive_bytes = length(next.receive) * unit;
    job.unit = unit;
    call_.exchange(job);
  }

  std::byte* waiting_slot(int index) const {
    return memory_.waiting + static_cast<std::size_t>(index) * block_ * unit_;
  }
  std::size_t boundary(int block) const {
    return lesser(static_cast<std::size_t>(block) * block_, memory_.count);
  }
  std::size_t start(const transfer& part) const { return boundary(part.first); }
  std::size_t length(const transfer& part) const {
    return boundary(part.first + part.blocks) - start(part);
  }

  net_context& call_;
  const reduction_shape& shape_;
  const participants& all_;
  const vectors& memory_;

  std::size_t block_;
  std::size_t unit_;
};

}  // namespace plenum::detail
