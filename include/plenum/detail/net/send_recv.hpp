#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/message_end.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>

#include <algorithm>
#include <span>
#include <vector>

namespace plenum::detail {

/// Sends and receives one rank's messages over the network.
inline stats exchange_messages(executor& transfers, std::span<const issued_call> messages) {
  pair_own_messages(messages, [&](rank_state& /*rank*/, const call& send, const call& receive) {
    transfers.copy(receive.buffers.output, send.buffers.input, send.input_bytes);
  });

  std::vector<const issued_call*> sorted;
  for (const issued_call& next : messages) {
    if (next.call->peer != next.rank->rank()) sorted.push_back(&next);
  }
  std::sort(sorted.begin(), sorted.end(), [](const issued_call* a, const issued_call* b) {
    if (a->call->sends != b->call->sends) return a->call->sends;
    return a->call->peer != b->call->peer ? a->call->peer < b->call->peer : a < b;
  });

  stats done{algorithm::pairwise};
  std::vector<exchange_job> jobs;
  for (const issued_call* next : sorted) {
    const call* const message = next->call;
    const signature header = message_signature(message->signature);
    jobs.push_back({message->sends ? message->peer : nobody, message->buffers.input,
                    message->input_bytes, message->sends ? nobody : message->peer,
                    message->buffers.output, message->output_bytes});
    jobs.back().message_signatures = {header, header, true};
    done.steps = 1;
    done.bytes += header.bytes();
  }
  if (jobs.size() == 1) transfers.exchange(jobs.front());
  if (jobs.size() > 1) transfers.exchange_all(jobs);
  return done;
}

}  // namespace plenum::detail
