#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/hooks.cuh>
#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/detail/device/kernels/collective.cuh>
#include <plenum/detail/device/launch.cuh>
#include <plenum/detail/device/stream_order.cuh>
#include <plenum/detail/device/workspace.cuh>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/leak.hpp>
#include <plenum/detail/util/spin.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/device_memory.cuh>
#include <plenum/op/hooks.hpp>

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A rank whose calls run on a GPU.
///
/// A call has three phases. All ranks post it. Then each launches its kernel, or the first rank of
/// a process on a GPU, its leader, launches for the whole crew there. No rank returns before all of
/// its process have launched, so nothing that a caller does next, such as `cudaFree`, can come
/// between a waiting kernel and its peers.
class device_rank : public rank_state {
 public:
  /// The rank's GPU is current.
  device_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks, const topology& machine)
      : rank_state(std::move(shared), ranks),
        device_(island().gpu()),
        one_gpu_(machine.one_gpu()),
        launches_for_all_(one_gpu_ && machine.one_process() && machine.peer_access &&
                          island().settings().launch == launch::automatic),
        room_for_all_(machine.crowd() <=
                      std::min(machine.resident_stripes, most_concurrent_kernels)),
        slowdown_reason_(machine.slowdown_reason()),
        crew_ranks_(machine.ranks_beside(island_rank())),
        crew_(static_cast<int>(crew_ranks_.size())),
        workspace_(ranks, island(), layout::of(machine, island().peer_table().tuned())),
        plan_(workspace_) {}

  ~device_rank() override {
    if (port_.ends_soon()) {
      std::atomic_ref(error_state().status_block().departures()[island_rank()]).store(1);
      return;
    }
    leak(std::move(workspace_), abandon_memory());
    if (island().peer_table().island_is_one_process()) return;
    // Other processes would take the island's end for this one's, and give up on its kernel.
    error_state().retire();
    leak(shared_island());
  }

  std::string describe_launch() const override {
    return launches_for_all_ ? "one launch for all ranks of the island\n"
                             : concat("a kernel a rank", slowdown_reason_, "\n");
  }

  void push_range(const char* name) const noexcept override { nvtxRangePushA(name); }
  void pop_range() const noexcept override { nvtxRangePop(); }

  int device() const noexcept override { return device_; }
  void adopt_thread() override { check(cudaSetDevice(device_), "select a GPU"); }
  region allocate(std::size_t bytes) override { return allocate_device(device_, bytes); }

  void synchronize(stream_handle stream, bool last_call_too) override {
    on_device([&] { port_.synchronize(stream, last_call_too); });
  }

  bool is_idle() const noexcept override { return port_.is_idle(); }

  void prepare(call& request) override {
    on_device([&] {
      locate_buffers(request);
      stream_order::identify(request, device_);
      request.may_start_early = loader_.load(launch_plan::kernels_of(request), island_size());
      if (request.passes == nullptr) return;
      for (const void* program : {request.passes->program, request.passes->fused_program}) {
        if (program != nullptr)
          loader_.load(*static_cast<const kernel_set*>(program), island_size());
      }
    });
  }

  void copy_input(const call& request, std::byte* to) override {
    on_device([&] { port_.copy_input(request, to); });
  }

  std::size_t held_bytes() const override {
    return rank_state::held_bytes() + workspace_.gpu_bytes(island_rank());
  }

  stats run(const call& request) override {
    const issued_call alone{this, &request};
    run_together({&alone, 1});
    return done_;
  }

  void run_together(std::span<const issued_call> calls) override {
    error_state().throw_if_failed();
    const auto each = [&](auto phase) {
      for (const issued_call& issued : calls) {
        auto& self = static_cast<device_rank&>(*issued.rank);
        self.on_device([&] { phase(self, *issued.call); });
      }
    };
    try {
      each([](device_rank& self, const call& request) { self.post(request); });
      each([&](device_rank& self, const call& /*request*/) { self.enqueue(calls.size() > 1); });
      each([](device_rank& self, const call& /*request*/) { self.finish(); });
    } catch (const error& cause) {
      error_state().fail(cause);
      for (const issued_call& issued : calls) {
        static_cast<device_rank*>(issued.rank)->barrier().release();
      }
      for (const issued_call& issued : calls) {
        static_cast<device_rank*>(issued.rank)->barrier().take_back();
      }
      each([](device_rank& self, const call& /*request*/) { self.port_.finish(); });
    }
    error_state().throw_if_failed();
  }

  /// Runs `work` with this rank's GPU current. If CUDA fails, so does the communicator: the peers
  /// would wait for a kernel that never runs.
  template <class Work>
  void on_device(const Work& work) {
    try {
      const device_scope scope(device_);
      work();
    } catch (const error& cause) {
      if (cause.code() != errc::cuda) throw;
      error_state().fail(error(errc::cuda, concat("rank ", rank(), ": ", cause.what()), {rank()}));
      error_state().throw_failure();
    }
  }

  const passes* packing_passes() const override { return &fusion_passes(); }

  buffer_handles export_buffers(const call& request) const override {
    return request.reachable ? rank_state::export_buffers(request) : buffer_handles{};
  }

  const device_workspace& workspace() const noexcept { return workspace_; }
  stream_order& port() noexcept { return port_; }

  /// Whether other ranks of this process are on this GPU.
  bool has_colocated_peers() const noexcept { return crew_.size() > 1; }

  /// Throws unless this rank's kernel can run beside those of its peers.
  void require_concurrency(bool shares_thread) const {
    if (!room_for_all_) {
      throw error(errc::invalid_usage,
                  "too many ranks share a GPU to run a kernel each; use launch::automatic, and "
                  "capture all ranks in one graph");
    }
    if (launches_block_ && (shares_thread || has_colocated_peers())) {
      throw error(errc::invalid_usage,
                  "CUDA_LAUNCH_BLOCKING is set, so the kernels of ranks that share a GPU or a "
                  "thread cannot run side by side; unset it");
    }
  }

 protected:
  region allocate_own(std::size_t bytes) override { return allocate_device(device_, bytes); }
  launch_plan& plan() noexcept { return plan_; }

  /// The stats of this rank's part in one launch for all.
  stats single_launch_stats(const call& request, const call_extents& flow,
                            std::size_t launches) const {
    return {algorithm::direct, island().transport_name(), 1,
            launch_plan::remote_elements(request, flow, island_rank()), launches};
  }

 private:
  static constexpr unsigned most_concurrent_kernels = 128;

  void locate_buffers(call& request) const {
    const driver_turn turn;
    const auto [input, output] = request.buffers;
    const bool in_place = input == output;
    bool plain = true;
    const auto locate = [&](const std::byte* start, const char* role) {
      require_usable_on(device_, start, in_place ? "buffer" : role);
      plain = plain && (one_gpu_ || is_plain_device_memory(start));
    };
    if (request.input_bytes != 0) locate(input, "input");
    if (request.output_bytes != 0 && (!in_place || request.input_bytes == 0)) {
      locate(output, "output");
    }
    request.reachable = workspace_.chosen_layout().in_place && plain;
  }

  bool leads() const noexcept { return crew_ranks_.front() == island_rank(); }

  void post(const call& request) {
    request_ = &request;
    port_.open(request);
    // To the leader's thread, this handle would name its own stream.
    if (request.stream == cudaStreamPerThread && !leads()) port_.use_side_stream();
    posted_stream_ = port_.stream();
    announce(request, export_buffers(request), this);
  }

  void enqueue(bool shares_thread) {
    await_agreement(*request_);
    if (!has_accepted(request_->offer)) launch(shares_thread);
    barrier().release();
    island().backoff_wait().notify();
  }

  void launch(bool shares_thread) {
    for (device_rank** member = crew_.begin(); const int peer : crew_ranks_) {
      *member++ = static_cast<device_rank*>(barrier().of(peer).handle);
    }
    const bool together = one_launch_serves_all();
    if (!together) require_concurrency(shares_thread);
    const auto in_the_way = [&](const device_rank* member) { return holds_back_crew(member); };
    if (together) {
      if (leads()) launch_for_all();
    } else if (std::none_of(crew_.begin(), crew_.end(), in_the_way)) {
      device_rank* const self = this;
      launch_for_each({&self, 1});
    } else if (leads()) {
      for (device_rank* member : crew_) {
        if (in_the_way(member)) member->port_.use_side_stream();
      }
      launch_for_each(crew_);
    }
  }

  // All kernels are launched before anything that waits for one of them is enqueued: streams may
  // share a hardware queue, where such a wait would hold back the rest.
  void finish() {
    if (!barrier().await_same_process_peers()) error_state().throw_failure();
    if (std::exchange(owes_pass_, false)) {
      done_.launches += request_->run_pass(pass::after, port_.stream());
    }
    port_.finish();
  }

  bool one_launch_serves_all() const {
    const auto in_my_capture = [&](const device_rank* member) {
      return member->request_->stream_id == request_->stream_id;
    };
    return launches_for_all_ && !request_->needs_own_kernel() &&
           (!request_->signature.captured ||
            std::all_of(crew_.begin(), crew_.end(), in_my_capture));
  }

  /// Whether a member before `member` works on the same stream.
  bool repeats_stream(const device_rank* member) const {
    const auto same = [&](const device_rank* other) {
      return other->posted_stream_ == member->posted_stream_;
    };
    return *std::find_if(crew_.begin(), crew_.end(), same) != member;
  }

  /// Whether a kernel on the member's stream would queue behind another member's, or ahead of it.
  bool holds_back_crew(const device_rank* member) const {
    return repeats_stream(member) ||
           (member->posted_stream_ == cudaStreamLegacy && crew_.size() > 1);
  }

  /// The call that is to be launched, with every rank's buffers in the plan unless it must be
  /// staged. Ranks on one GPU whose hooks are of one type can run each other's, which spares their
  /// passes.
  bool find_buffers() {
    launched_ = request_;
    const passes* const own = request_->passes;
    const auto call_of = [&](int peer) -> const call& {
      return *static_cast<const device_rank*>(barrier().of(peer).handle)->request_;
    };
    bool fuses = own != nullptr && own->fused_program != nullptr && crew_.size() == island_size() &&
                 island_size() <= most_fused_ranks && request_->reachable &&
                 request_->parts() != 0 && !request_->needs_own_kernel();
    for (int peer = 0; fuses && peer < island_size(); ++peer) fuses = call_of(peer).passes == own;
    if (!fuses) return resolve(plan_.buffers());

    for (int peer = 0; peer < island_size(); ++peer) {
      plan_.buffers()[peer] = call_of(peer).callers;
      own->enlist(fused_reduction_, peer, call_of(peer));
    }
    fused_ = *request_;
    fused_.signature.algorithm = algorithm::direct;
    fused_.program = own->fused_program;
    fused_.reduction = fused_reduction_;
    fused_.passes = nullptr;
    launched_ = &fused_;
    return true;
  }

  void launch_for_all() {
    for (int peer = 1; peer < island_size(); ++peer) check_counts(*request_, peer);
    find_buffers();
    cudaStream_t worker = port_.stream();
    for (const device_rank* member : crew_) {
      if (!repeats_stream(member)) member->port_.lead_into(worker);
      member->port_.follow_previous(worker);
    }
    std::size_t launches = 0;
    const auto run_passes = [&](pass when) {
      if (launched_ != request_) return;
      for (const device_rank* member : crew_) launches += member->request_->run_pass(when, worker);
    };
    const call_extents flow = extents_of(*request_);
    run_passes(pass::before);
    launches += plan_.launch_for_all(*launched_, flow, worker);
    run_passes(pass::after);
    port_.close();
    for (device_rank* member : crew_) {
      member->port_.close_with(port_);
      member->done_ = member->single_launch_stats(*request_, flow, launches);
    }
  }

  static void launch_for_each(std::span<device_rank* const> members) {
    for (device_rank* member : members) member->plan_own();
    for (device_rank* member : members) {
      member->launch_own();
      member->port_.mark_launched();
    }
  }

  void plan_own() {
    check_counts(*request_, island_rank());  // the leader may be here before this rank's own thread
    port_.follow_previous(port_.stream());
    if (request_->own_algorithm != nullptr) return;
    const bool in_place = find_buffers();
    const std::size_t launches = launched_->run_pass(pass::before, port_.stream());
    owes_pass_ = launched_->passes != nullptr;
    done_ = plan_.plan_own(*launched_, extents_of(*request_), barrier().number(), in_place,
                           port_.stream());
    done_.transport = island().transport_name();
    done_.launches += launches;
  }

  void launch_own() {
    if (request_->own_algorithm == nullptr) return plan_.launch_own(*launched_, port_.stream());
    done_ = perform(*request_, find_buffers() ? plan_.buffers().begin() : nullptr, port_.stream());
  }

  static bool launches_block() {
    const char* const setting =
        std::getenv("CUDA_LAUNCH_BLOCKING");  // NOLINT(concurrency-mt-unsafe)
    return setting != nullptr && std::string_view(setting) == "1";
  }

  int device_;
  bool one_gpu_;
  bool launches_for_all_;
  bool room_for_all_;
  std::string slowdown_reason_;
  bool launches_block_ = launches_block();
  std::vector<int> crew_ranks_;  ///< The seats of those in this rank's process and on its GPU.
  kernel_loader loader_;
  table<device_rank*> crew_;

  // During a call, the leader works on these while their own rank waits.
  device_workspace workspace_;
  launch_plan plan_;
  stream_order port_;
  const call* request_ = nullptr;
  const call* launched_ = nullptr;  ///< That, or `fused_`.
  call fused_;
  alignas(cache_line) std::byte fused_reduction_[passes::most_fused_bytes];
  bool owes_pass_ = false;
  cudaStream_t posted_stream_ = nullptr;
  stats done_;
};

}  // namespace plenum::detail
