#pragma once

#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/message_end.hpp>
#include <plenum/detail/device/gpu_context.cuh>
#include <plenum/detail/device/stream_order.cuh>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A send or a receive in device memory.
struct device_message : message_end {
  enum class phase {
    queued,
    posted,
    matched,
    awaits_copy,  ///< A send that the receiver will copy, ordered by events.
    launched,     ///< Enqueued, but the other end, in this process, is not yet.
    done,
  };

  using message_end::message_end;

  bool is_pending() const noexcept { return *this && state != phase::done; }

  phase state = phase::queued;
};

/// Enqueues one rank's messages on its stream, each once its other end has been called.
///
/// Matched messages are launched together, usually all in one launch. We wait up to 1 ms for the
/// rest to match, and then launch what we have, because a peer may post the rest only after these
/// complete. All ranks launch in the order of the matches, so no launch waits for one queued behind
/// it.
class message_batch {
 public:
  message_batch(call_batch messages, std::span<device_message> ends, bool shares_thread)
      : rank_(*messages.front().rank),
        order_(rank_.gpu().order()),
        messages_(messages),
        ends_(ends),
        shares_thread_(shares_thread),
        done_{algorithm::direct, rank_.island().transport_name()} {}

  rank_state& rank() const noexcept { return rank_; }

  void open() {
    order_.open(messages_);
    order_.follow_previous(order_.stream());
    pair_own_messages(messages_, [&](rank_state& /*rank*/, const call& send, const call& receive) {
      copy(receive, send);
    });
    bool has_same_process_peer = rank_.gpu().site().has_colocated_peers();
    for (std::size_t i = 0; const issued_call& message : messages_) {
      device_message& next = ends_[i++];
      if (message.call->peer == rank_.rank()) continue;
      next = {rank_, *message.call, rank_.peers().wait_name(message.call->peer)};
      has_same_process_peer = has_same_process_peer || next.is_same_process();
      done_.bytes += message.call->signature.bytes();
      done_.steps = 1;
    }
    // Record this before posting: a peer that sees the messages may enqueue a wait for them on a
    // stream that it shares with this rank.
    if (has_same_process_peer) record(order_.posted(), order_.stream());
    order_.mark_launched();
  }

  bool advance() {
    bool progressed = false;
    while (advance_all()) progressed = true;
    const auto any = [&](phase state) {
      return std::any_of(ends_.begin(), ends_.end(),
                         [&](const device_message& next) { return next && next.state == state; });
    };
    if (progressed) last_progress_ = clock::now();
    if (!any(phase::matched) || any(phase::launched)) return progressed;
    if (any(phase::posted) && clock::now() - last_progress_ < match_wait) return progressed;
    launch_matched();
    return true;
  }

  stats finish() {
    order_.finish(messages_);
    return done_;
  }

 private:
  using phase = device_message::phase;
  using clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds match_wait{1};

  bool advance_all() {
    bool progressed = false;
    for (device_message& next : ends_) {
      if (!next) continue;
      const phase before = next.state;
      next.state = next_phase(next);
      progressed = progressed || next.state != before;
    }
    return progressed;
  }

  phase next_phase(device_message& next) {
    switch (next.state) {
      case phase::queued:
        if (!next.may_post() ||
            (next.is_same_process() && next.theirs().finished.load() + 1 < next.number())) {
          break;
        }
        next.post({next.call().signature, {}, &next});
        return phase::posted;
      case phase::posted:
        if (!next.is_matched()) break;
        return next.call().sends && uses_events(next) ? phase::awaits_copy : phase::matched;
      case phase::awaits_copy:
        if (!next.peer_has_finished()) break;
        rank_.error_state().throw_if_failed();
        wait_for(order_.stream(), other_order(next).copied());
        next.finish();
        return phase::done;
      case phase::launched:
        if (next.peer_has_finished()) return phase::done;
        break;
      default: break;
    }
    return next.state;
  }

  /// The other end of a matched message in this process.
  static const message_end& other_end(const message_end& next) {
    return *static_cast<const device_message*>(next.theirs().of(next.number()).handle);
  }
  static stream_order& other_order(const message_end& next) {
    return other_end(next).rank().gpu().order();
  }

  static bool shares_capture(const message_end& next) {
    return next.is_same_process() && other_end(next).call().stream_id == next.call().stream_id;
  }

  /// Whether the message is a plain copy ordered by events, rather than a kernel at each end. That
  /// is the default inside a process, because a third rank that frees memory or loads a kernel
  /// would block one end's launch until the other end's kernel had ended. Both ends get the same
  /// answer.
  bool uses_events(const message_end& next) const {
    if (!next.call().signature.captured) return next.is_same_process();
    return shares_capture(next) && allows_single_launch(rank_.island().settings().launch) &&
           next.call().reachable && other_end(next).call().reachable;
  }

  void copy(const call& receive, const call& send) const {
    copy_between_gpus(receive.buffers.output, send.buffers.input, send.input_bytes, order_.stream(),
                      receive.reachable && send.reachable);
  }

  void launch_matched() {
    bool copied = false;
    for (const device_message& next : ends_) {
      if (next.state != phase::matched || !uses_events(next)) continue;
      wait_for(order_.stream(), other_order(next).posted());
      copy(next.call(), other_end(next).call());
      copied = true;
    }
    if (copied) record(order_.copied(), order_.stream());

    for (const device_message& next : ends_) {
      if (next.state != phase::matched || uses_events(next)) continue;
      rank_.gpu().messages().add(next.call());
      // Co-located ranks may share a stream, on which their kernels would block each other.
      const bool may_share = !next.call().signature.captured || shares_capture(next);
      if (rank_.gpu().site().has_colocated_peers() && may_share) {
        order_.use_side_stream(order_.posted());
      }
    }
    if (!rank_.gpu().messages().is_empty()) launch();
    for (device_message& next : ends_) {
      if (next.state != phase::matched) continue;
      next.finish();
      next.state = next.is_same_process() ? phase::launched : phase::done;
    }
  }

  void launch() {
    rank_.gpu().site().require_concurrency(shares_thread_);
    const stats launched = rank_.gpu().messages().launch(order_.stream());
    done_.algorithm = launched.algorithm;
    done_.launches += launched.launches;
  }

  rank_state& rank_;
  stream_order& order_;
  call_batch messages_;
  std::span<device_message> ends_;
  bool shares_thread_;

  clock::time_point last_progress_;
  stats done_;
};

/// Enqueues a batch of messages of ranks that wait for each other's calls, from the calling thread.
inline stats enqueue_matched_messages(call_batch messages) {
  rank_state& first = *messages.front().rank;
  check_own_messages(messages);

  std::vector<device_message> ends(messages.size());
  std::vector<message_batch> ranks;
  for (std::size_t done = 0; done < messages.size();) {
    const std::span mine = first_ranks_calls(messages.subspan(done));
    ranks.emplace_back(mine, std::span(&ends[done], mine.size()), mine.size() != messages.size());
    done += mine.size();
  }
  const auto each = [&](const auto& work) {
    for (message_batch& next : ranks) next.rank().gpu().on_device([&] { work(next); });
  };

  stats done;
  const auto finish = [&] { each([&](message_batch& next) { done = next.finish(); }); };
  each([](message_batch& next) { next.open(); });
  try {
    progress_messages(first, std::span<device_message>(ends), [&] {
      bool progressed = false;
      each([&](message_batch& next) { progressed = next.advance() || progressed; });
      return progressed;
    });
  } catch (const error&) {
    finish();
    throw;
  }
  finish();
  return done;
}

}  // namespace plenum::detail
