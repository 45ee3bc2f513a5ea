#pragma once

#include <plenum/algorithm/executor.hpp>
#include <plenum/algorithm/fold.hpp>
#include <plenum/algorithm/schedule.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>
#include <functional>

// The all-reduce between islands: one rank of each runs a schedule. Accumulators travel while
// there is combining to do, and elements after it, so a result is rounded once.

namespace plenum::detail {

class scheduled_all_reduce {
 public:
  struct vectors {
    const std::byte* operand;  ///< This rank's.
    holding operand_holds;     ///< The same on all ranks, unless the reduction is plain.
    std::byte* work;           ///< Room for accumulators. It may be `operand`.
    std::byte* waiting;        ///< Room for them and one more a rank, if the schedule is pairwise.
    std::byte* result;         ///< It may be `work` if the reduction is plain.
    std::size_t count;
  };

  /// The schedule's n-th party is the rank `rank_of(n)`, and this one is party `me`.
  struct parties {
    schedule plan;
    int me;
    std::function<int(int)> rank_of;
    int terms;  ///< The ranks that their operands stand for.
  };

  static void run(executor& space, const reduction_shape& shape, const parties& all,
                  const vectors& memory, stats& done) {
    scheduled_all_reduce(space, shape, all, memory, done).run();
  }

 private:
  scheduled_all_reduce(executor& space, const reduction_shape& shape, const parties& all,
                       const vectors& memory, stats& done)
      : space_(space),
        shape_(shape),
        all_(all),
        memory_(memory),
        done_(done),
        block_(ceil_div(memory.count, static_cast<std::size_t>(all.plan.blocks()))),
        unit_(memory.operand_holds == holding::elements ? shape.element_bytes
                                                        : shape.accumulator_bytes) {}

  void run() {
    const schedule& plan = all_.plan;
    transfer held;  // the blocks that this rank has combined, and not passed on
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
    for (int round = plan.reducing_rounds(); round < plan.rounds(); ++round) {
      const step next = plan.at(all_.me, round);
      exchange(next, memory_.result, memory_.result + start(next.receive) * shape_.element_bytes,
               shape_.element_bytes, {});
    }
  }

  /// Blocks are read from the operand until they have been combined, which spares copying it.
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
    exchange(next, memory_.operand, seat_of(next.receive.peer), unit_, {});
  }

  void fold_waiting(const transfer& mine) {
    space_.copy(seat_of(all_.me), memory_.operand + start(mine) * unit_, length(mine) * unit_);
    finish(operands::row(memory_.waiting, block_ * unit_, all_.plan.blocks()), mine);
  }

  void finish(const operands& from, const transfer& part) {
    space_.fold({from, memory_.operand_holds, memory_.result + start(part) * shape_.element_bytes,
                 holding::elements, length(part), all_.terms});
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
    space_.exchange(job);
    done_.steps += 1;
    done_.bytes += job.send_bytes + job.receive_bytes;
  }

  std::byte* seat_of(int party) const {
    return memory_.waiting + static_cast<std::size_t>(party) * block_ * unit_;
  }
  std::size_t boundary(int block) const {
    return lesser(static_cast<std::size_t>(block) * block_, memory_.count);
  }
  std::size_t start(const transfer& part) const { return boundary(part.first); }
  std::size_t length(const transfer& part) const {
    return boundary(part.first + part.blocks) - start(part);
  }

  executor& space_;
  const reduction_shape& shape_;
  const parties& all_;
  const vectors& memory_;
  stats& done_;
  std::size_t block_;
  std::size_t unit_;
};

}  // namespace plenum::detail
