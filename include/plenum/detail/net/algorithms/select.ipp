#pragma once

#include <plenum/detail/net/algorithms/bruck.hpp>
#include <plenum/detail/net/algorithms/chains.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/net/algorithms/hierarchical.hpp>
#include <plenum/detail/net/algorithms/pairwise.hpp>
#include <plenum/detail/net/algorithms/rails.hpp>
#include <plenum/detail/net/algorithms/select.hpp>

namespace plenum::detail {

void reduce_between_islands(net_context& call) { hierarchical_reduce(call).run(); }
void broadcast_between_islands(net_context& call) { chain_broadcast(call).run(); }
void scan_between_islands(net_context& call) { chain_scan(call).run(); }
void pairwise_between_islands(net_context& call) { deliver_pairwise(call); }
void counted_between_islands(net_context& call) { deliver_counted(call); }

void reduce_scatter_between_islands(net_context& call) {
  if (!log_rounds(call).try_run(&log_rounds::reduce_scatter, !call.is_flat())) {
    reduce_scatter_on_rails(call).run();
  }
}

void all_gather_between_islands(net_context& call) {
  if (log_rounds(call).try_run(&log_rounds::all_gather, !call.is_flat())) return;
  call.is_flat() ? deliver_pairwise(call) : all_gather_on_rails(call).run();
}

void gather_between_islands(net_context& call) {
  if (!log_rounds(call).try_run(&log_rounds::gather, false)) deliver_pairwise(call);
}

void scatter_between_islands(net_context& call) {
  if (!log_rounds(call).try_run(&log_rounds::scatter, false)) deliver_pairwise(call);
}

void all_to_all_between_islands(net_context& call) {
  if (!log_rounds(call).try_run(&log_rounds::all_to_all, false)) deliver_pairwise(call);
}

}  // namespace plenum::detail
