#pragma once

#include <plenum/detail/comm/engine.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/gpu_context.cuh>
#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/detail/device/packing.cuh>
#include <plenum/detail/device/send_recv.cuh>
#include <plenum/detail/shm/ipc_lifetime.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

namespace plenum::detail {

/// Enqueues device calls inside an island. Ranks of one process use each other's buffers in place.
/// Processes do so for a `buffer` or registered memory, and stage other memory in scratch areas.
class device_engine final : public local_engine {
 public:
  /// All ranks of the island call it together, each with its GPU current.
  static void attach_to(rank_state& rank, rendezvous& local_peers, const topology& machine) {
    auto made = std::make_unique<device_engine>(rank, local_peers, machine);
    gpu_context& gpu = made->gpu_;
    rank.attach(std::move(made), gpu);
  }

  device_engine(rank_state& rank, rendezvous& local_peers, const topology& machine)
      : rank_(rank),
        one_gpu_(machine.one_gpu()),
        shares_memory_(rank.peers().one_island() && !machine.one_process()),
        slowdown_reason_(machine.slowdown_reason()),
        loader_(rank.island_size(), !rank.peers().one_island()),
        gpu_(rank, local_peers, machine),
        shared_gpu_(gpu_.launcher().shared_gpu()) {}

  void prepare(call& request) override {
    gpu_.on_device([&] {
      locate_buffers(request);
      stream_order::identify(request, device());
      request.may_start_early = loader_.load(*request.kernels);
      if (request.passes == nullptr) return;
      for (const kernel_table* kernels : {request.passes->kernels, request.passes->fused_kernels}) {
        // Another file may have compiled these, for an older architecture.
        if (kernels != nullptr && !loader_.load(*kernels)) request.may_start_early = false;
      }
    });
  }

  stats run(call_batch calls) override {
    error_state& errors = rank_.error_state();
    errors.throw_if_failed();
    if (calls.front().call->is_message()) return send_recv_on_device(calls);

    const auto each = [&](const auto& phase) {
      for (const issued_call& next : calls) {
        next.rank->gpu().on_device([&] { phase(next.rank->gpu().launcher(), *next.call); });
      }
    };
    stats done;
    try {
      each([](collective_launcher& own, const call& request) { own.announce(request); });
      each(
          [&](collective_launcher& own, const call& /*request*/) { own.launch(calls.size() > 1); });
      each([&](collective_launcher& own, const call& /*request*/) { done = own.finish(); });
    } catch (const error& cause) {
      errors.fail(cause);
      for (const issued_call& next : calls) next.rank->step_barrier().release();
      for (const issued_call& next : calls) next.rank->step_barrier().quiesce();
      each([](collective_launcher& own, const call& /*request*/) { own.order().finish(); });
    }
    errors.throw_if_failed();
    return calls.size() == 1 ? done : stats{};
  }

  region allocate_private(std::size_t bytes) override { return allocate_device(device(), bytes); }

  region allocate_shared(std::size_t bytes) override {
    if (!shares_memory_) return allocate_private(bytes);
    return share(allocate_device(device(), bytes, sharing_scope::host),
                 ipc_lifetime::policy().patience);
  }

  std::shared_ptr<std::byte> register_memory(const std::byte* data, std::size_t bytes) override {
    if (!shares_memory_) return nullptr;
    if (bytes != 0) gpu_.on_device([&] { require_usable_on(device(), data, "registered memory"); });
    // The caller may free it as soon as the registration ends, so wait longer for peers to close
    // it.
    const region callers{{std::shared_ptr<void>(), const_cast<std::byte*>(data)}, bytes, device()};
    return share(callers, std::chrono::seconds(2)).memory;
  }

  void copy_input(const call& request, std::byte* to) override {
    gpu_.on_device([&] { order_.copy_input(request, to); });
  }

  void synchronize(stream_handle stream, bool last_call_too) override {
    gpu_.on_device([&] { order_.synchronize(stream, last_call_too); });
  }

  int device() const noexcept override { return gpu_.device(); }
  void select_device() override { check(cudaSetDevice(device()), "select a GPU"); }
  bool is_idle() const noexcept override { return order_.is_idle(); }
  bool ends_soon() const noexcept override { return order_.ends_soon(); }
  std::size_t held_bytes() const override {
    return gpu_.workspace().gpu_bytes(rank_.island_rank());
  }
  void push_range(const char* name) const noexcept override { nvtxRangePushA(name); }
  void pop_range() const noexcept override { nvtxRangePop(); }

  void yield_to_peers() override {
    if (shared_gpu_) shared_gpu_->yield_to_peers();
  }

  const passes* packing_passes() const override {
    const bool packs =
        rank_.peers().one_island() && (!shared_gpu_ || shared_gpu_->packs_small_calls());
    return packs ? &fusion_passes() : nullptr;
  }

  std::string describe_launch() const override {
    if (rank_.island_size() == 1 && !rank_.peers().one_island()) return {};
    const std::string shared = shared_gpu_ ? shared_gpu_->describe_launch() : "";
    return shared.empty() ? concat("a kernel a rank", slowdown_reason_, "\n") : shared;
  }

 private:
  void locate_buffers(call& request) const {
    const driver_spin_lock turn;
    const auto [input, output] = request.buffers;
    const bool in_place = input == output;
    bool plain = true;
    const auto locate = [&](const std::byte* start, const char* role) {
      require_usable_on(device(), start, in_place ? "buffer" : role);
      plain = plain && (one_gpu_ || is_plain_device_memory(start));
    };
    if (request.input_bytes != 0) locate(input, "input");
    if (request.output_bytes != 0 && (!in_place || request.input_bytes == 0)) {
      locate(output, "output");
    }
    request.reachable = gpu_.workspace().chosen_layout().in_place && plain;
  }

  /// Maps `mine` into the island's other processes, and enters it in the window table.
  region share(region mine, std::chrono::milliseconds patience) {
    if (!gpu_.workspace().chosen_layout().in_place) return mine;
    const auto await_last_call = [end = order_.end_event()] {
      const relaxed_capture_scope relaxed;
      ignore(cudaEventSynchronize(end.get()));
    };
    try {
      const device_scope scope(device());
      return rank_.windows().add(
          ipc_lifetime::share(rank_.barrier(), rank_.island(), mine, {patience, await_last_call}),
          rank_.island_rank());
    } catch (const error& cause) {
      if (cause.code() != errc::unreachable) throw;
      return mine;  // CUDA cannot share this memory, and all ranks know that
    }
  }

  rank_state& rank_;
  bool one_gpu_;
  bool shares_memory_;  ///< Whether the job is one island of several processes.
  std::string slowdown_reason_;
  kernel_loader loader_;
  gpu_context gpu_;
  stream_order& order_ = gpu_.order();
  const std::unique_ptr<shared_gpu_launcher>& shared_gpu_;
};

}  // namespace plenum::detail
