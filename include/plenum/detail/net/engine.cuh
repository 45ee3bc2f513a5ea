#pragma once

#include <plenum/detail/comm/engine.hpp>
#include <plenum/detail/comm/message_end.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/gpu_context.cuh>
#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/detail/net/between_islands.hpp>
#include <plenum/detail/net/proxy.hpp>
#include <plenum/detail/net/send_recv.hpp>
#include <plenum/detail/net/stream_executor.cuh>
#include <plenum/detail/shm/staging_buffers.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace plenum::detail {

/// Enqueues the device calls of a job with several islands. The calling thread enqueues the whole
/// call, and the `proxy` thread moves its bytes when the stream gets there.
class device_net_engine final : public net_engine {
 public:
  /// All ranks of the job construct it together, each with its GPU current.
  device_net_engine(rank_state& rank, rendezvous& world, bool peer_access)
      : rank_(rank),
        gpu_(rank.gpu()),
        scratch_(device_workspace::share(
            rank.island().among(world), rank.island(),
            peer_access || rank.island_size() == 1 ? memory_kind::device : memory_kind::pinned_host,
            rank.island().settings().scratch_bytes)),
        proxy_(world, rank.shared_island(),
               allocate_pinned(proxy::bytes(rank.island().settings().scratch_bytes),
                               sharing_scope::host)),
        scratch_starts_(copy_to_device(
            gpu_.device(),
            raw_bytes(scratch_.starts(), static_cast<std::size_t>(rank.island_size())))) {
    kernel_loader::load_one(stream_executor::copier().address());
  }

  std::size_t held_bytes() const override { return scratch_.bytes(); }

  stats run(call_batch calls) override {
    const bool are_messages = calls.front().call->is_message();
    const bool shares_thread = calls.front().rank != calls.back().rank;
    if (are_messages) check_own_messages(calls);
    for_each_rank(calls, [&](call_batch mine) { open(mine, shares_thread); });
    const stats done = run_on_rank_threads(
        calls, [](call_batch mine) { return mine.front().rank->net().run_own(mine); });
    for_each_rank(calls, [&](call_batch mine) {
      rank_state& rank = *mine.front().rank;
      if (!are_messages) rank.barrier().await_same_process_peers();
      rank.gpu().on_device([&] { rank.gpu().order().finish(mine); });
    });
    rank_.error_state().throw_if_failed();
    return done;
  }

  /// It leaves a failure to `run`, which must first finish all ranks' streams.
  stats run_own(call_batch mine) override {
    const call& first = *mine.front().call;
    stats done;
    try {
      gpu_.on_device([&] {
        stream_executor space(rank_, first, proxy_, gpu_.order().stream());
        gpu_.order().mark_launched();
        done =
            first.is_message() ? enqueue_messages(space, mine) : enqueue_collective(space, first);
        done.transport = proxy_.transport_name();
        done.launches += space.launches();
      });
    } catch (const error& cause) {
      rank_.error_state().fail(cause);
    }
    if (!first.is_message()) {
      rank_.barrier().release();
      rank_.island().backoff_wait().notify();
    }
    return done;
  }

 private:
  /// Ranks of one process may name the same stream, where each would wait for work that is queued
  /// behind its own. So they move to side streams.
  static void open(call_batch mine, bool shares_thread) {
    rank_state& rank = *mine.front().rank;
    rank.error_state().throw_if_failed();
    if (!shares_thread && rank.peers().process_spans_islands() &&
        mine.front().call->stream == cudaStreamLegacy) {
      throw_invalid_argument(
          "ranks of one process that do not map each other would wait behind each other on the "
          "default stream; give each a stream of its own");
    }
    rank.gpu().on_device([&] {
      stream_order& order = rank.gpu().order();
      order.open(mine);
      if (shares_thread || rank.peers().has_same_process_peer()) order.use_side_stream();
      order.follow_previous(order.stream());
    });
  }

  stats enqueue_collective(executor& space, const call& request) {
    rank_.barrier().announce(request, {});
    rank_.barrier().await_agreement(request);
    cudaStream_t stream = gpu_.order().stream();
    const std::size_t launches = request.run_pass(pass::prologue, stream);
    stats done = run_between_islands(
        {&rank_, &request}, space,
        {scratch_.starts(), start_of<std::uintptr_t>(scratch_starts_), scratch_.bytes()}, stream);
    done.launches += launches + request.run_pass(pass::epilogue, stream);
    return done;
  }

  /// Returns only when the other ends in this process have been enqueued too. As for a collective,
  /// a `cudaFree` that followed sooner could deadlock with them.
  stats enqueue_messages(executor& space, call_batch messages) {
    struct enqueued_end : message_end {
      using message_end::message_end;
      bool is_pending() const { return !peer_has_finished(); }
    };
    const stats done = exchange_messages(space, messages);
    const peer_table& job = rank_.peers();
    std::vector<enqueued_end> ends;
    for (const issued_call& next : messages) {
      const int peer = next.call->peer;
      if (peer == job.rank() || !job.in_my_island(peer) || !job.in_my_process(peer)) continue;
      ends.emplace_back(rank_, *next.call, job.places().island_rank_of(peer)).finish();
    }
    progress_messages(rank_, std::span(ends), [&] {
      return std::none_of(ends.begin(), ends.end(), std::mem_fn(&enqueued_end::is_pending));
    });
    return done;
  }

  rank_state& rank_;
  gpu_context& gpu_;
  staging_buffers scratch_;
  proxy proxy_;
  region scratch_starts_;  // freed first, which waits for this GPU's kernels while the rest is held
};

}  // namespace plenum::detail
