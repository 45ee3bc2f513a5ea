#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_engine.hpp>
#include <plenum/detail/util/table.hpp>

#include <cstddef>
#include <iterator>
#include <span>

namespace plenum::detail {

/// Adds a message that has ended to the stats of its call. The peer is that of the receive.
inline void add_result(stats& total, const host_message& ended) {
  const stats earlier = total;
  if (earlier.peer == no_peer || !ended.call->sends) total = ended.result;
  total.bytes = earlier.bytes + ended.result.bytes;
  total.steps = earlier.steps | ended.result.steps;
  if (earlier.algorithm == algorithm::direct || ended.result.algorithm == algorithm::direct) {
    total.algorithm = algorithm::direct;
  }
}

/// Runs a batch of host messages concurrently, and waits for them on the calling thread.
inline stats send_recv_on_host(call_batch messages) {
  host_message few[2];  // so that `send_recv` does not allocate
  table<host_message> many;
  if (messages.size() > std::size(few)) {
    many = table<host_message>(static_cast<int>(messages.size()));
  }
  const std::span ends(many.size() == 0 ? few : many.begin(), messages.size());
  const auto engine_of = [&](std::size_t i) { return messages[i].rank->local().messages(); };
  for (std::size_t i = 0; i < ends.size(); ++i) {
    ends[i].call = messages[i].call;
    engine_of(i)->start(ends[i]);
  }

  const bool has_others = messages.front().rank != messages.back().rank;
  const auto drive_all = [&] {
    bool has_moved = false;
    if (!has_others) return has_moved;
    for_each_rank(messages, [&](call_batch mine) {
      has_moved = mine.front().rank->local().messages()->poll() || has_moved;
    });
    return has_moved;
  };
  rank_state* failed = nullptr;
  stats done;
  for (std::size_t i = 0; i < ends.size(); ++i) {
    const host_message& next = ends[i];
    if (!next.has_ended()) {
      engine_of(i)->wait(
          [&](const pending_messages&) { return next.has_ended() ? nullptr : &next; }, drive_all,
          has_others);
    }
    if (next.outcome == host_message::state::failed) failed = messages[i].rank;
    add_result(done, next);
  }
  for_each_rank(messages,
                [](call_batch mine) { mine.front().rank->local().messages()->hand_over(); });
  if (failed != nullptr) failed->error_state().throw_failure();
  return done;
}

/// The stats of the message that `wanted` would receive, or empty ones.
inline stats probe_on_host(rank_state& rank, const call& wanted, bool waits) {
  message_engine& engine = *rank.local().messages();
  host_message probe;
  probe.call = &wanted;
  probe.is_probe = true;
  if (waits) {
    engine.start(probe);
    engine.wait(probe);
  } else {
    engine.look_for(probe);
  }
  engine.hand_over();
  if (probe.result.peer == no_peer) rank.error_state().throw_if_failed();
  return probe.result;
}

}  // namespace plenum::detail
