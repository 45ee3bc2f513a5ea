#pragma once

#include <plenum/algorithm/hierarchical.hpp>
#include <plenum/communicator/device_backend.cuh>
#include <plenum/communicator/device_rank.cuh>
#include <plenum/communicator/relay.hpp>
#include <plenum/communicator/scratch_areas.hpp>
#include <plenum/communicator/stream_executor.cuh>
#include <plenum/communicator/stream_port.cuh>
#include <plenum/core/cuda.cuh>
#include <plenum/core/leak.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace plenum::detail {

/// A device rank of a job with several islands. The calling thread enqueues all of a call, and a
/// `relay` moves its bytes when the stream gets there.
class networked_device_rank final : public rank_state {
 public:
  /// `mates` is this rank within its island, which serves for barriers.
  networked_device_rank(std::shared_ptr<device_rank> mates, rendezvous& world, bool peer_access)
      : rank_state(mates->shared_island(), mates->island().among(world)),
        mates_(std::move(mates)),
        scratch_(device_workspace::share(
            island().among(world), island(),
            peer_access || seats() == 1 ? residence::device : residence::pinned_host,
            island().settings().scratch_bytes)),
        relay_(std::make_unique<relay>(
            world, shared_island(),
            allocate_pinned(relay::bytes(island().settings().scratch_bytes), audience::host))),
        scratch_starts_(upload(scratch_.starts())) {
    kernel_loader::loaded(stream_executor::copier());
  }

  networked_device_rank(const networked_device_rank&) = delete;
  networked_device_rank& operator=(const networked_device_rank&) = delete;

  /// A call that is still in flight keeps all it needs for good.
  ~networked_device_rank() override {
    if (port_.ends_soon()) return;
    health().retire();
    leak(std::move(relay_), std::move(scratch_starts_), std::move(scratch_), std::move(mates_));
  }

  int device() const noexcept override { return mates_->device(); }
  void adopt_thread() override { mates_->adopt_thread(); }
  std::string describe_launch() const override {
    return seats() == 1 ? "" : mates_->describe_launch();
  }
  region allocate(std::size_t bytes) override { return allocate_device(device(), bytes); }

  void synchronize(stream_handle stream, bool last_call_too) override {
    mates_->on_device([&] { port_.synchronize(stream, last_call_too); });
  }

  void prepare(call& request) override {
    mates_->prepare(request);
    if (request.fold != nullptr) mates_->on_device([&] { kernel_loader::loaded(request.fold); });
  }

  stats run(const call& request) override {
    if (has_distant_neighbour_ && request.stream == cudaStreamLegacy) {
      refuse(
          "ranks of one process that do not map each other would wait behind each other on the "
          "default stream; give each a stream of its own");
    }
    open(request, false);
    const stats done = enqueue(request);
    finish();
    return done;
  }

  /// Enqueuing may block until the network has caught up, so each rank gets a thread for it.
  void run_together(std::span<const issued_call> calls) override {
    const auto rank_of = [](const issued_call& issued) {
      return static_cast<networked_device_rank*>(issued.rank);
    };
    for (const issued_call& issued : calls) rank_of(issued)->open(*issued.call, true);
    run_on_threads(
        static_cast<int>(calls.size()),
        [&](int i) {
          const issued_call& mine = calls[static_cast<std::size_t>(i)];
          rank_of(mine)->enqueue(*mine.call);
        },
        [&](int /*i*/) {
          health().fail(error(errc::system, "cannot start a thread for a grouped call"));
        });
    for (const issued_call& issued : calls) rank_of(issued)->finish();
  }

 private:
  region upload(const std::uintptr_t* starts) const {
    region copy = allocate_device(device(), static_cast<std::size_t>(seats()) * sizeof(*starts));
    run_aside([&](cudaStream_t stream) {
      check(cudaMemcpyAsync(copy.memory.get(), starts, copy.size, cudaMemcpyDefault, stream),
            "copy a table");
    });
    return copy;
  }

  /// Whether this process has another rank in this island, or else outside it.
  bool has_neighbour(bool in_island) const {
    const roster& job = island().roster();
    for (int peer = 0; peer < size(); ++peer) {
      if (peer != rank() && job.in_my_process(peer) && job.is_mate(peer) == in_island) return true;
    }
    return false;
  }

  /// Ranks of a process may name one stream, where each would wait for work behind its own.
  void open(const call& request, bool grouped) {
    health().throw_if_failed();
    mates_->on_device([&] {
      port_.open(request);
      if (grouped || has_neighbour_) port_.take_detour();
      port_.follow_previous(port_.stream());
    });
  }

  stats enqueue(const call& request) {
    stats done;
    try {
      mates_->on_device([&] {
        const idle_reduction nothing{};
        call barrier;
        barrier.reduction = &nothing;
        barrier.stream = port_.stream();
        barrier.program = backend<device_space>::barrier_program<idle_reduction>();
        mates_->prepare(barrier);
        barrier.may_start_early = false;

        meeting_place().post({request.signature});
        island().waiter().notify();
        if (!meeting_place().gather()) health().throw_failure();

        stream_executor space(request, *relay_, *mates_, barrier);
        const island_scratch scratch{scratch_.starts(), start_of<std::uintptr_t>(scratch_starts_),
                                     scratch_.bytes()};
        port_.mark_launched();
        done = hierarchical_all_reduce(space, island().roster().places(), scratch,
                                       request.signature, request.shape)
                   .run(request.buffers);
        done.transport = relay_->transport_name();
        done.launches = space.launches();
      });
    } catch (const error& cause) {
      health().fail(cause);
    }
    meeting_place().release();
    island().waiter().notify();
    return done;
  }

  void finish() {
    meeting_place().await_neighbours();
    mates_->on_device([&] { port_.finish(); });
    health().throw_if_failed();
  }

  std::shared_ptr<device_rank> mates_;
  bool has_neighbour_ = has_neighbour(true);
  bool has_distant_neighbour_ = has_neighbour(false);

  scratch_areas scratch_;
  std::unique_ptr<relay> relay_;
  region scratch_starts_;  // freed first, which waits for this GPU's kernels while the rest is held
  stream_port port_;
};

}  // namespace plenum::detail
