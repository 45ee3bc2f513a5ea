#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <chrono>
#include <string>

namespace plenum::detail {

/// The error for what the kernel at `island_rank` has reported.
inline error explain(const kernel_report& report, const peer_table& job, int island_rank,
                     std::chrono::duration<double> timeout) {
  const int rank = job.member(island_rank);

  const std::string subject = report.call == kernel_report::no_call
                                  ? concat("on a channel, the kernel of rank ", rank)
                                  : concat("call ", report.call, ": the kernel of rank ", rank);
  if (report.code == errc::invalid_argument) {
    return {errc::invalid_usage,
            concat(subject, " ", describe(static_cast<misuse>(report.peer))),
            {rank}};
  }
  const int peer = job.rank_named(report.peer);
  if (report.code == errc::mismatch) {
    return {errc::mismatch,
            concat(subject, " met rank ", peer,
                   " in another call; ranks must replay their graphs in one order"),
            {std::min(rank, peer), std::max(rank, peer)}};
  }
  if (report.code == errc::peer_lost) {
    return {errc::peer_lost,
            concat(subject, " waited for rank ", peer,
                   ", which has destroyed its communicator or ended"),
            {peer}};
  }
  if (report.code == errc::timeout) {
    return {
        errc::timeout,
        concat(subject, " waited ", name_duration(timeout), " for that of rank ", peer,
               ", whose stream is held up or whose graph was not launched. On a shared GPU it may "
               "also lack room (lower max_blocks) or a queue (raise CUDA_DEVICE_MAX_CONNECTIONS)"),
        {peer}};
  }
  return {report.code,
          concat(subject,
                 " ran at the same time as another of its communicator; order graph launches "
                 "against the communicator's other calls"),
          {rank}};
}

}  // namespace plenum::detail
