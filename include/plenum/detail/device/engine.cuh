#pragma once

#include <plenum/detail/comm/engine.hpp>
#include <plenum/detail/comm/message_end.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/gpu_context.cuh>
#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/detail/device/matched_messages.cuh>
#include <plenum/detail/device/packing.cuh>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace plenum::detail {

/// Enqueues device calls inside an island. Ranks of one process use each other's buffers in place.
/// Processes do so for a `buffer` or registered memory, and push other memory through each other's
/// staging buffers.
class device_engine final : public local_engine, side_streams {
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
        hosts_record_(machine.hosts_record),
        slowdown_reason_(machine.slowdown_reason()),
        links_(machine.description),
        loader_(!rank.peers().one_island()),
        gpu_(rank, local_peers, machine),
        shared_gpu_(gpu_.launcher().shared_gpu()) {
    if (!chosen().host_compares() || !machine.whole_job) loader_.load_all();
  }

  void prepare(call& request) override {
    gpu_.on_device([&] {
      locate_buffers(request);
      order_.identify(request, device(), rank_.open_group() != nullptr);
      request.is_noted_by_kernel =
          request.is_message() ? only_enqueues() : kernels_compare() && !hosts_record_;
      request.may_start_early = loader_.load(*request.kernels);
      for (const passes* next = request.passes; next != nullptr; next = next->inner) {
        for (const kernel_table* kernels : {next->kernels, next->fused_kernels}) {
          // Another file may have compiled these, for an older architecture.
          if (kernels != nullptr && !loader_.load(*kernels)) request.may_start_early = false;
        }
        // A pass may follow the stream's wait for another process's kernel, and not a kernel.
        if (shared_gpu_ && shared_gpu_->is_time_sliced()) request.may_start_early = false;
      }
    });
  }

  void require_usable(const void* data, std::string_view role) const override {
    gpu_.on_device([&] {
      const lease_lock turn = lock_driver();
      require_usable_on(device(), data, role);
    });
  }

  stats run(call_batch calls) override {
    error_state& errors = rank_.error_state();
    errors.throw_if_failed();
    if (calls.front().call->is_message()) {
      return only_enqueues() ? enqueue_messages(calls) : enqueue_matched_messages(calls);
    }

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
      for (const issued_call& next : calls) next.rank->gpu().launcher().release();
      for (const issued_call& next : calls) next.rank->gpu().launcher().quiesce();
      each([](collective_launcher& own, const call& /*request*/) { own.order().finish(); });
    }
    errors.throw_if_failed();
    return calls.size() == 1 ? done : stats{};
  }

  region allocate_private(std::size_t bytes) override { return allocate_device(device(), bytes); }

  region allocate_temporary(std::size_t bytes) override {
    return allocate_uncleared(device(), bytes);
  }

  region allocate_shared(std::size_t bytes) override {
    return gpu_.registrations().allocate(bytes);
  }

  std::shared_ptr<std::byte> register_memory(const std::byte* data, std::size_t bytes) override {
    if (rank_.peers().island_is_one_process()) return nullptr;
    if (bytes != 0) gpu_.on_device([&] { require_usable_on(device(), data, "registered memory"); });
    return gpu_.registrations().add(data, bytes);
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
  std::size_t held_bytes() const override { return gpu_.held_bytes(); }
  void push_range(const char* name) const noexcept override { nvtxRangePushA(name); }
  void pop_range() const noexcept override { nvtxRangePop(); }

  bool ends_soon() const noexcept override {
    const error_state& errors = rank_.error_state();
    poll_until(after(errors.timeout()), [&] { return order_.has_ended() || errors.failed(); });
    return poll_until(after(std::chrono::seconds(3)), [this] { return order_.has_ended(); });
  }

  pass_place place_passes(const call& request) const override {
    const kernel_table* const fused = request.passes->fused_kernels;
    if (fused == nullptr) return pass_place::apart;
    if (!rank_.peers().one_island()) {
      return fused->net.address() != nullptr ? pass_place::around : pass_place::apart;
    }
    const bool lacks_ring = !chosen().ring.empty() && request.kernels->ring.address() != nullptr &&
                            fused->ring.address() == nullptr;
    return kernels_compare() && !lacks_ring ? request.passes->in_island : pass_place::apart;
  }

  bool has_graphs() const noexcept override { return order_.has_captured(); }

  /// Kernels of one island find the scratch memory through a table. Other graphs hold its address.
  std::size_t releasable_bytes() const override {
    const bool uses_table =
        rank_.peers().one_island() && !(shared_gpu_ && shared_gpu_->is_time_sliced());
    return uses_table || !has_graphs() ? gpu_.workspace().gpu_scratch_bytes() : 0;
  }

  void release_scratch() override {
    gpu_.on_device([&] { gpu_.workspace().release_scratch(); });
  }
  void restore_scratch() override {
    gpu_.on_device([&] { gpu_.workspace().restore_scratch(rank_.barrier(), rank_.island()); });
  }

  side_streams* group_streams() override { return only_enqueues() ? this : nullptr; }

  void yield_to_peers() override {
    if (shared_gpu_) shared_gpu_->yield_to_peers();
  }

  /// Only a host that waits for its peers can know that they would pack the same calls.
  const passes* packing_passes() const override {
    return rank_.peers().one_island() && chosen().host_compares() ? &fusion_passes() : nullptr;
  }

  std::string describe_launch() const override {
    if (rank_.island_size() == 1 && !rank_.peers().one_island()) return links_;
    const std::string shared = shared_gpu_ ? shared_gpu_->describe_launch() : "";
    return links_ + (shared.empty() ? concat("a kernel a rank", slowdown_reason_, "\n") : shared);
  }

 private:
  const layout& chosen() const noexcept { return gpu_.workspace().chosen_layout(); }
  bool only_enqueues() const noexcept { return chosen().waits_for == host_wait::none; }

  /// Whether each collective has a kernel of its own on every rank, which compares the calls.
  bool kernels_compare() const noexcept {
    return !chosen().host_compares() && !(shared_gpu_ && shared_gpu_->is_time_sliced());
  }

  stream_handle fork(const call& grouped) override {
    stream_handle side = nullptr;
    gpu_.on_device([&] { side = order_.fork(grouped); });
    return side;
  }
  void order(stream_handle earlier, stream_handle later) override {
    gpu_.on_device([&] { order_.order(earlier, later); });
  }
  void join(const call& grouped) override {
    gpu_.on_device([&] { order_.join(grouped); });
  }

  /// Launches one kernel for all messages of each rank.
  static stats enqueue_messages(call_batch calls) {
    check_own_messages(calls);
    const bool shares_thread = calls.front().rank != calls.back().rank;
    stats done;
    for_each_rank(calls, [&](call_batch mine) {
      rank_state& rank = *mine.front().rank;
      gpu_context& gpu = rank.gpu();
      try {
        gpu.on_device([&] {
          gpu.site().require_concurrency(shares_thread);
          gpu.order().open(mine);
          gpu.order().follow_previous(gpu.order().stream());
          for (const issued_call& next : mine) {
            if (next.call->peer != rank.rank()) gpu.messages().add(*next.call);
          }
          pair_own_messages(mine, [&](rank_state& /*rank*/, const call& send, const call& receive) {
            gpu.messages().add(send, receive);
          });
          done = gpu.messages().launch(gpu.order().stream());
          gpu.order().mark_launched();
          gpu.order().finish(mine);
        });
      } catch (const error& cause) {
        rank.error_state().fail(cause);  // the peers may be waiting already
        rank.error_state().throw_failure();
      }
    });
    return shares_thread ? stats{} : done;
  }

  void locate_buffers(call& request) const {
    const lease_lock turn = lock_driver();
    const auto [input, output] = request.buffers;
    const bool in_place = input == output;
    bool plain = true;
    const auto locate = [&](const std::byte* start, const char* role) {
      require_usable_on(device(), start, in_place ? "buffer" : role,
                        shared_gpu_ && shared_gpu_->is_time_sliced());
      plain = plain && (one_gpu_ || is_plain_device_memory(start));
    };
    if (request.input_bytes != 0) locate(input, "input");
    if (request.output_bytes != 0 && (!in_place || request.input_bytes == 0)) {
      locate(output, "output");
    }
    request.reachable = chosen().in_place && plain;
  }

  rank_state& rank_;
  bool one_gpu_;
  bool hosts_record_;
  std::string slowdown_reason_;
  std::string links_;
  kernel_loader loader_;
  gpu_context gpu_;
  stream_order& order_ = gpu_.order();
  const std::unique_ptr<shared_gpu_launcher>& shared_gpu_;
};

}  // namespace plenum::detail
