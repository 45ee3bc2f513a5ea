#pragma once

#include <plenum/detail/comm/message_end.hpp>
#include <plenum/detail/device/engine.cuh>
#include <plenum/detail/device/stream_order.cuh>
#include <plenum/detail/init/in_process.cuh>
#include <plenum/detail/net/algorithms/pairwise.hpp>
#include <plenum/detail/net/proxy.hpp>
#include <plenum/detail/net/send_recv.hpp>
#include <plenum/detail/net/stream_executor.cuh>
#include <plenum/detail/shm/staging_buffers.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/leak.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A device rank of a job with several islands. The calling thread enqueues all of a call, and a
/// `proxy` moves its bytes when the stream gets there.
class networked_device_rank final : public rank_state {
 public:
  /// `local_peers` is this rank within its island, which serves for barriers.
  networked_device_rank(std::shared_ptr<device_rank> local_peers, rendezvous& world,
                        bool peer_access)
      : rank_state(local_peers->shared_island(), local_peers->island().among(world)),
        local_peers_(std::move(local_peers)),
        scratch_(device_workspace::share(
            island().among(world), island(),
            peer_access || island_size() == 1 ? memory_kind::device : memory_kind::pinned_host,
            island().settings().scratch_bytes)),
        proxy_(std::make_unique<proxy>(
            world, shared_island(),
            allocate_pinned(proxy::bytes(island().settings().scratch_bytes), sharing_scope::host))),
        scratch_starts_(copy_to_device(
            device(), raw_bytes(scratch_.starts(), static_cast<std::size_t>(island_size())))) {
    kernel_loader::loaded(stream_executor::copier());
  }

  networked_device_rank(const networked_device_rank&) = delete;
  networked_device_rank& operator=(const networked_device_rank&) = delete;

  /// A call that is still in flight keeps all it needs for good.
  ~networked_device_rank() override {
    if (port_.ends_soon()) return;
    error_state().retire();
    leak(std::move(proxy_), std::move(scratch_starts_), std::move(scratch_),
         std::move(local_peers_), abandon_memory());
  }

  int device() const noexcept override { return local_peers_->device(); }
  void adopt_thread() override { local_peers_->adopt_thread(); }
  void push_range(const char* name) const noexcept override { local_peers_->push_range(name); }
  void pop_range() const noexcept override { local_peers_->pop_range(); }
  rank_state& within_island() noexcept override { return *local_peers_; }
  std::string describe_launch() const override {
    return island_size() == 1 ? "" : local_peers_->describe_launch();
  }
  region allocate(std::size_t bytes) override { return allocate_device(device(), bytes); }

  void synchronize(stream_handle stream, bool last_call_too) override {
    local_peers_->on_device([&] { port_.synchronize(stream, last_call_too); });
  }

  bool is_idle() const noexcept override { return port_.is_idle(); }

  void prepare(call& request) override {
    local_peers_->prepare(request);
    if (request.fold != nullptr)
      local_peers_->on_device([&] { kernel_loader::loaded(request.fold); });
  }

  void copy_input(const call& request, std::byte* to) override {
    local_peers_->on_device([&] { port_.copy_input(request, to); });
  }

  std::size_t held_bytes() const override {
    return rank_state::held_bytes() + local_peers_->held_bytes() + scratch_.bytes();
  }

  stats run(const call& request) override {
    const issued_call alone{this, &request};
    return run_each({&alone, 1}, enqueue_collective);
  }

  void run_together(std::span<const issued_call> calls) override {
    run_each(calls, enqueue_collective);
  }

  /// Carries the messages of any ranks of this one's family at once.
  static stats carry(std::span<const issued_call> messages) {
    return run_each(messages, enqueue_messages);
  }

 private:
  region allocate_own(std::size_t bytes) override { return allocate_device(device(), bytes); }

  /// Whether this process has another rank in this island, or else outside it.
  bool has_neighbour(bool in_island) const {
    const peer_table& job = island().peer_table();
    for (int peer = 0; peer < size(); ++peer) {
      if (peer != rank() && job.in_my_process(peer) && job.in_my_island(peer) == in_island)
        return true;
    }
    return false;
  }

  static networked_device_rank& owner_of(std::span<const issued_call> calls) {
    return static_cast<networked_device_rank&>(*calls.front().rank);
  }

  /// Enqueuing may block until the network has caught up, so each rank gets a thread for it.
  static stats run_each(std::span<const issued_call> calls,
                        stats (*enqueue)(std::span<const issued_call>)) {
    const auto each = [&](const auto& phase) {
      for (std::span rest = calls; !rest.empty();
           rest = rest.subspan(first_ranks_calls(rest).size())) {
        phase(owner_of(rest), first_ranks_calls(rest));
      }
    };
    const bool grouped = calls.front().rank != calls.back().rank;
    each([&](networked_device_rank& self, auto mine) { self.open(mine, grouped); });
    const stats done = for_each_rank(calls, enqueue);
    each([](networked_device_rank& self, auto mine) {
      if (!mine.front().call->is_message()) self.barrier().await_same_process_peers();
      self.local_peers_->on_device([&] { self.port_.finish(mine); });
    });
    owner_of(calls).error_state().throw_if_failed();
    return done;
  }

  /// Ranks of a process may name one stream, where each would wait for work behind its own.
  void open(std::span<const issued_call> calls, bool grouped) {
    error_state().throw_if_failed();
    if (!grouped && has_distant_neighbour_ && calls.front().call->stream == cudaStreamLegacy) {
      throw_invalid_argument(
          "ranks of one process that do not map each other would wait behind each other on the "
          "default stream; give each a stream of its own");
    }
    local_peers_->on_device([&] {
      port_.open(calls);
      if (grouped || has_neighbour_) port_.use_side_stream();
      port_.follow_previous(port_.stream());
    });
  }

  /// Runs `work(executor)`, and leaves a failure to the communicator.
  template <class Work>
  stats enqueue(const call& request, const Work& work) {
    stats done;
    try {
      local_peers_->on_device([&] {
        const idle_reduction nothing{};
        call barrier;
        barrier.reduction = &nothing;
        barrier.stream = port_.stream();
        barrier.program = backend<device_space>::barrier_program<idle_reduction>();
        local_peers_->prepare(barrier);
        barrier.may_start_early = false;

        stream_executor space(request, *proxy_, *local_peers_, barrier);
        port_.mark_launched();
        done = work(space);
        done.transport = proxy_->transport_name();
        done.launches += space.launches();
      });
    } catch (const error& cause) {
      error_state().fail(cause);
    }
    return done;
  }

  static stats enqueue_collective(std::span<const issued_call> alone) {
    networked_device_rank& self = owner_of(alone);
    const call& request = *alone.front().call;
    const stats done = self.enqueue(request, [&](executor& space) {
      self.announce(request, {});
      self.await_agreement(request);
      if (request.own_algorithm != nullptr) {
        space.exchange({});
        return self.perform(request, nullptr, self.port_.stream());
      }
      const island_scratch scratch{self.scratch_.starts(),
                                   start_of<std::uintptr_t>(self.scratch_starts_),
                                   self.scratch_.bytes()};
      const std::size_t launches = request.run_pass(pass::before, self.port_.stream());
      stats across =
          run_across({space, self.island().peer_table().places(), scratch, request.signature,
                      request.shape, request.buffers, self.own_extents_of(request),
                      self.island().peer_table().round_bytes()});
      across.launches = launches + request.run_pass(pass::after, self.port_.stream());
      return across;
    });
    self.barrier().release();
    self.island().backoff_wait().notify();
    return done;
  }

  static stats enqueue_messages(std::span<const issued_call> messages) {
    networked_device_rank& self = owner_of(messages);
    return self.enqueue(*messages.front().call, [&](executor& space) {
      const stats done = exchange_messages(space, messages);
      self.await_partners(messages);
      return done;
    });
  }

  /// Holds this thread until its partners in the process have enqueued their ends, as a meeting
  /// does.
  void await_partners(std::span<const issued_call> messages) {
    struct handshake : message_end {
      using message_end::message_end;
      bool is_open() const { return !peer_has_finished(); }
    };
    const peer_table& job = island().peer_table();
    std::vector<handshake> partners;
    for (const issued_call& next : messages) {
      const int peer = next.call->peer;
      if (peer == rank() || !job.in_my_island(peer) || !job.in_my_process(peer)) continue;
      partners.emplace_back(*this, *next.call, job.places().island_rank_of(peer)).finish();
    }
    attend(*this, std::span<handshake>(partners), [&] {
      return std::none_of(partners.begin(), partners.end(), std::mem_fn(&handshake::is_open));
    });
  }

  std::shared_ptr<device_rank> local_peers_;
  bool has_neighbour_ = has_neighbour(true);
  bool has_distant_neighbour_ = has_neighbour(false);

  staging_buffers scratch_;
  std::unique_ptr<proxy> proxy_;
  region scratch_starts_;  // freed first, which waits for this GPU's kernels while the rest is held
  stream_order port_;
};

}  // namespace plenum::detail
