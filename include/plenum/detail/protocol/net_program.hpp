#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/fold_job.hpp>
#include <plenum/detail/protocol/net_delivery.hpp>
#include <plenum/detail/protocol/net_runner.hpp>
#include <plenum/detail/protocol/net_step.hpp>

#include <concepts>
#include <cstddef>

namespace plenum::detail {

/// Stands for the fold of a call that only moves data.
struct no_fold {};

/// Runs one step of a collective between islands. `fold(job)` does this thread's share of a fold.
/// Only a call without folds may have a fetch, or the steps of `net_delivery`.
PLENUM_EITHER_SIDE
template <grid Grid, class Fold>
// NOLINTNEXTLINE(readability-function-cognitive-complexity): a branch for each kind of step.
PLENUM_HOST_DEVICE bool run_net_step(net_runner<Grid>& runner, const net_memory& memory,
                                     const net_step& step, const Fold& fold) {
  using kind = net_step::kind;
  constexpr bool folds = !std::same_as<Fold, no_fold>;
  if (step.opens_call) runner.open_call();
  if (step.what == kind::copy) return runner.copy(step.copy);
  if (step.what == kind::deposit) return runner.deposit(step.copy);
  if (step.what == kind::enter_barrier) return runner.enter_barrier(step.barrier);
  if (step.what == kind::leave_barrier) return runner.leave_barrier();
  if constexpr (!folds) {
    if (step.what == kind::fetch) return runner.fetch(step.fetch);
    net_delivery<Grid> blocks(runner, memory);
    if (step.what == kind::read_counts) return blocks.read_counts(step.counts);
    if (step.what == kind::write_counts) return blocks.write_counts(step.counts);
    if (step.what == kind::deliver) return blocks.deliver(step.delivery);
  }

  // A lone fold runs as one turn of this loop, so that a kernel has one copy of its code.
  const bool is_exchange = step.what == kind::exchange;
  const exchange_job& job = step.exchange.job;
  const std::size_t end = is_exchange ? lesser(step.exchange.end, runner.turns_of(job)) : 1;
  PLENUM_NO_UNROLL
  for (std::size_t turn = is_exchange ? step.exchange.first : 0; turn < end; ++turn) {
    fold_job next = is_exchange ? fold_job{} : step.fold;
    if (is_exchange && !runner.complete(job, turn, next)) return false;
    if constexpr (folds) {
      if (next.count != 0 && !runner.begin_work()) return false;
      fold(next);
    }
    if (is_exchange && !runner.submit(job, turn)) return false;
  }
  return true;
}

}  // namespace plenum::detail
