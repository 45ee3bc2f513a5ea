#pragma once

#include <plenum/detail/comm/engine.hpp>
#include <plenum/detail/comm/message_end.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/gpu_context.cuh>
#include <plenum/detail/device/message_launcher.cuh>
#include <plenum/detail/net/collective_proxy.hpp>
#include <plenum/detail/net/launcher.cuh>
#include <plenum/detail/net/message_proxy.hpp>
#include <plenum/detail/net/registered_inputs.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/numa.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace plenum::detail {

/// Enqueues the device calls of a job with several islands. Their kernels do the work inside the
/// island, and hand the rest to the rank's `proxy`.
class device_net_engine final : public net_engine {
 public:
  /// All ranks of the job construct it together, each with its GPU current.
  device_net_engine(rank_state& rank, rendezvous& world, bool kernels_wait)
      : rank_(rank),
        fifo_states_(allocate_device(rank.device(),
                                     message_proxy::state_words(rank.size()) * sizeof(packet))),
        memory_(allocate_pinned, gpu_access_of(rank)),
        collectives_(world, rank.shared_island(), memory_, registered_),
        messages_(world, rank.shared_island(), memory_, start_of<packet>(fifo_states_),
                  fifo_shape::for_proxy(rank.size())),
        launcher_(rank, collectives_.view(), registered_, kernels_wait) {
    gpu_.messages().reach_other_islands(messages_);
    remote_messages_.reach_other_islands(messages_);
  }

  std::size_t held_bytes() const override {
    return fifo_states_.size + memory_.gpu_bytes() + launcher_.held_bytes() +
           remote_messages_.held_bytes();
  }

  bool is_idle() const override { return collectives_.is_idle() && messages_.is_idle(); }

  std::string describe_launch() const override {
    const char* buffers = "are in GPU memory";
    if (!wants_gpu_direct(rank_.island().settings())) {
      buffers = "are in host memory: options.gpu_direct is off";
    } else if (!collectives_.sends_from_gpu()) {
      buffers = "are in host memory: the transport takes no device pointers";
    } else if (!collectives_.receives_on_gpu()) {
      buffers = "are in GPU memory only for sending: this GPU does not order a card's writes";
    }
    return concat(launcher_.kernels_wait()
                      ? "kernels wait for the network"
                      : "streams wait for the network, since a GPU serves several islands of one "
                        "process, or several processes without MPS",
                  "\nthe network's buffers ", buffers, "\n");
  }

  stats run(call_batch calls) override {
    rank_.error_state().throw_if_failed();
    if (calls.front().rank == calls.back().rank) require_own_stream(*calls.front().call);
    if (!calls.front().call->is_message()) return run_collective(calls);
    return waits_for() == host_wait::none ? rank_.local().run(calls) : run_matched_messages(calls);
  }

  /// It leaves a failure to `run`, which must first finish all ranks' streams.
  stats run_own(call_batch mine) override {
    attempt([&] {
      gpu_.order().mark_launched();
      collectives_.expect(mine.front().call->signature);
      done_ = launcher_.launch(gpu_.order().stream());
      if (mine.front().call->own_algorithm == nullptr) {
        done_.transport = collectives_.transport_name();
      }
    });
    return done_;
  }

 private:
  static device_net_engine& of(const issued_call& issued) {
    return static_cast<device_net_engine&>(issued.rank->net());
  }

  static proxy_memory::gpu_access gpu_access_of(const rank_state& rank) {
    const auto move_near = [node = numa_node_of_gpu()] { move_thread_to_node(node); };
    if (!wants_gpu_direct(rank.island().settings())) return {nullptr, move_near};
    const int device = rank.device();
    return {[device](std::size_t bytes) { return allocate_device(device, bytes); },
            [device, move_near] {
              move_near();
              ignore(cudaSetDevice(device));  // for a transport that calls CUDA
            },
            attribute_of(device, cudaDevAttrGPUDirectRDMAWritesOrdering) >=
                cudaGPUDirectRDMAWritesOrderingOwner};
  }

  /// After a failure a peer's kernel may still read an input, which only a mapping keeps alive. So
  /// ranks that share a process stage theirs.
  static registered_inputs inputs_of(const launch_site& site) {
    if (!site.chosen().reads_peers || !site.has_process_per_rank()) return {};
    const device_registrations& all = site.registrations();
    return {[&all](std::span<const std::byte> input) {
              return all.handle_of(input.data(), input.size());
            },
            [&all, user = site.rank().island_rank()](int owner, std::uint64_t handle) {
              return all.address_of(owner, handle, user);
            }};
  }

  host_wait waits_for() const noexcept { return gpu_.site().chosen().waits_for; }

  void require_own_stream(const call& request) const {
    if (rank_.peers().process_spans_islands() && request.stream == cudaStreamLegacy) {
      throw_invalid_argument(
          "ranks of one process that do not map each other would wait behind each other on the "
          "default stream; give each a stream of its own");
    }
  }

  /// Runs a phase of a collective, unless the communicator has failed.
  template <class Phase>
  void attempt(const Phase& phase) {
    try {
      if (!rank_.error_state().failed()) gpu_.on_device(phase);
    } catch (const error& cause) {
      rank_.error_state().fail(cause);
    }
  }

  /// A thread that drives several ranks takes all of them through one phase before the next.
  static stats run_collective(call_batch calls) {
    bool may_block = false;
    for (const issued_call& next : calls) of(next).announce(*next.call, calls.size() > 1);
    for (const issued_call& next : calls) may_block = of(next).plan(*next.call) || may_block;
    const auto launch = [](call_batch mine) { return of(mine.front()).run_own(mine); };
    may_block ? void(run_on_rank_threads(calls, launch)) : for_each_rank(calls, launch);
    for (const issued_call& next : calls) of(next).release();
    for (const issued_call& next : calls) of(next).finish(*next.call);
    for (const issued_call& next : calls) next.rank->error_state().throw_if_failed();
    return calls.size() == 1 ? of(calls.front()).done_ : stats{};
  }

  /// The hosts wait for each other as they do in a job of one island.
  void announce(const call& request, bool shares_thread) {
    is_compared_ = waits_for() == host_wait::island || request.own_algorithm != nullptr;
    barrier_ = is_compared_ ? &rank_.barrier() : nullptr;
    if (!is_compared_ && waits_for() == host_wait::process) barrier_ = &rank_.step_barrier();
    stream_order& order = gpu_.order();
    order.open(request);
    attempt([&] {
      gpu_.site().require_concurrency(shares_thread);
      // Ranks of one process may name the same stream, where each would wait for work that is
      // queued behind its own.
      const bool may_share_stream = shares_thread || rank_.peers().has_same_process_peer();
      if (waits_for() != host_wait::none && may_share_stream) order.use_side_stream();
      order.follow_previous(order.stream());
    });
    if (barrier_ != nullptr) barrier_->announce(request, {});
  }

  /// Returns whether the launch may block.
  bool plan(const call& request) {
    attempt([&] {
      if (is_compared_) {
        barrier_->await_agreement(request);
      } else if (barrier_ != nullptr && !barrier_->await_posts(true)) {
        rank_.error_state().throw_failure();
      }
      launcher_.plan(request);
    });
    return launcher_.may_block();
  }

  void release() const noexcept {
    if (barrier_ == nullptr) return;
    barrier_->release();
    rank_.island().backoff_wait().notify();
  }

  /// See `collective_launcher::finish`.
  void finish(const call& request) {
    if (barrier_ != nullptr) barrier_->await_same_process_peers();
    attempt([&] { done_.launches += request.run_pass(pass::epilogue, gpu_.order().stream()); });
    gpu_.on_device([&] { gpu_.order().finish(); });
  }

  /// Ranks that wait for each other's calls launch their messages as those match. Messages with
  /// other islands can neither wait for that nor hold it up, so they run on a side stream.
  stats run_matched_messages(call_batch calls) {
    check_own_messages(calls);
    near_.clear();
    far_.clear();
    for (const issued_call& next : calls) {
      (next.rank->peers().in_my_island(next.call->peer) ? near_ : far_).push_back(next);
    }
    stats far;
    for_each_rank(far_, [&](call_batch mine) {
      far = of(mine.front()).fork_messages(mine, calls.front().rank != calls.back().rank);
    });
    const auto join = [&] {
      for_each_stream(far_, [](rank_state& rank, const call& first) {
        rank.gpu().on_device([&] { rank.gpu().order().join(first); });
      });
    };
    stats near;
    try {
      if (!near_.empty()) near = rank_.local().run(near_);
    } catch (const error&) {
      join();
      throw;
    }
    join();
    for (const issued_call& next : far_) next.rank->error_state().throw_if_failed();
    if (far_.empty()) return near;
    far.bytes += near.bytes;
    far.launches += near.launches;
    return far;
  }

  stats fork_messages(call_batch mine, bool shares_thread) {
    attempt([&] {
      gpu_.site().require_concurrency(shares_thread);
      cudaStream_t side = nullptr;
      for_each_stream(
          mine, [&](rank_state& /*rank*/, const call& first) { side = gpu_.order().fork(first); });
      for (const issued_call& next : mine) remote_messages_.add(*next.call);
      done_ = remote_messages_.launch(side);
    });
    return done_;
  }

  /// Calls `visit` with each call whose rank or stream is not that of the call before it.
  template <class Visit>
  static void for_each_stream(call_batch calls, const Visit& visit) {
    for (const issued_call* last = nullptr; const issued_call& next : calls) {
      if (last == nullptr || last->rank != next.rank || last->call->stream != next.call->stream) {
        visit(*next.rank, *next.call);
      }
      last = &next;
    }
  }

  rank_state& rank_;
  gpu_context& gpu_ = rank_.gpu();
  registered_inputs registered_ = inputs_of(gpu_.site());
  region fifo_states_;
  proxy_memory memory_;
  collective_proxy collectives_;
  message_proxy messages_;
  message_launcher remote_messages_{gpu_.site()};
  net_launcher launcher_;  // freed first, which waits for this GPU's kernels while the rest is held

  // The call that is being enqueued.
  call_barrier* barrier_ = nullptr;  ///< Null if this rank waits for nobody.
  bool is_compared_ = false;         ///< Whether the whole island meets at `barrier_`.
  stats done_;
  std::vector<issued_call> near_;
  std::vector<issued_call> far_;
};

}  // namespace plenum::detail
