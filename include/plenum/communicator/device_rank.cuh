#pragma once

#include <plenum/algorithm/kernels.cuh>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/device_workspace.cuh>
#include <plenum/communicator/island.hpp>
#include <plenum/communicator/rank_state.hpp>
#include <plenum/communicator/stream_port.cuh>
#include <plenum/communicator/topology.hpp>
#include <plenum/core/cuda.cuh>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace plenum::detail {

/// A rank whose calls run on a GPU.
///
/// A call has three phases. All ranks post it. Then the first rank on each GPU, its leader,
/// launches for all ranks there. No rank returns before every leader has, so nothing that a caller
/// does next, such as `cudaFree`, can come between a waiting kernel and its peers.
class device_rank final : public rank_state {
 public:
  /// `device` is current.
  device_rank(std::shared_ptr<detail::island> shared, rendezvous& ranks, int device,
              const topology& machine)
      : rank_state(std::move(shared), ranks),
        device_(device),
        one_gpu_(machine.one_gpu()),
        room_for_all_(machine.crowd() <= std::min(machine.resident_lanes, most_concurrent_kernels)),
        workspace_(ranks, island(), device, layout::of(machine)) {
    for (int other = 0; other < size(); ++other) {
      const int leader = machine.gpus[static_cast<std::size_t>(other)];
      if (leader == other) leaders_.push_back(other);
      if (leader == rank()) crew_ranks_.push_back(other);
    }
    crew_.reserve(crew_ranks_.size());
  }

  ~device_rank() override {
    if (!last_call_ends_soon()) workspace_.abandon();
  }

  int device() const noexcept override { return device_; }
  void adopt_thread() override { check(cudaSetDevice(device_), "select a GPU"); }
  region allocate(std::size_t bytes) override { return allocate_device(device_, bytes); }

  void synchronize(stream_handle stream, bool last_call_too) override {
    const device_scope scope(device_);
    const relaxed_capture_scope relaxed;
    if (last_call_too && port_.last_end() != nullptr)
      check(cudaEventSynchronize(port_.last_end()), "finish a call");
    check(cudaStreamSynchronize(stream), "finish a stream");
  }

  void prepare(call& request) override {
    const device_scope scope(device_);
    if (request.signature.count != 0) {
      const bool in_place = request.buffers.input == request.buffers.output;
      require_usable_on(device_, request.buffers.input, in_place ? "buffer" : "input");
      if (!in_place) require_usable_on(device_, request.buffers.output, "output");
      request.reachable =
          workspace_.chosen_layout().in_place &&
          (one_gpu_ || (is_plain_device_memory(request.buffers.input) &&
                        (in_place || is_plain_device_memory(request.buffers.output))));
    }
    stream_port::identify(request);
    load(device_workspace::kernels_of(request));
  }

  stats run(const call& request) override {
    const issued_call alone{this, &request};
    run_together({&alone, 1});
    return done_;
  }

  void run_together(std::span<const issued_call> calls) override {
    health().throw_if_failed();
    const auto each = [&](auto phase) {
      for (const issued_call& issued : calls)
        phase(static_cast<device_rank&>(*issued.rank), *issued.call);
    };
    try {
      each([](device_rank& self, const call& request) { self.post(request); });
      each([](device_rank& self, const call& /*request*/) { self.lead(); });
      each([](device_rank& self, const call& /*request*/) { self.finish(); });
    } catch (const error& cause) {
      health().fail(cause);
      each([](device_rank& self, const call& /*request*/) { self.meeting_place().release(); });
      each([](device_rank& self, const call& /*request*/) { self.meeting_place().take_back(); });
      health().throw_failure();
    }
  }

 private:
  static constexpr unsigned most_concurrent_kernels = 128;

  /// Loading a kernel waits for those that are running, so it must not fall between two launches.
  void load(const kernel_set& kernels) {
    if (std::find(loaded_.begin(), loaded_.end(), &kernels) != loaded_.end()) return;
    const relaxed_capture_scope relaxed;
    for (const void* kernel : {kernels.packets, kernels.direct, kernels.fused}) {
      cudaFuncAttributes attributes{};
      if (kernel != nullptr)
        check(cudaFuncGetAttributes(&attributes, kernel),
              "load a kernel; is the program built for this GPU?");
    }
    loaded_.push_back(&kernels);
  }

  void post(const call& request) {
    request_ = &request;
    port_.open(request);
    // To the leader's thread, this handle would name its own stream.
    owner_rejoins_ = request.stream == cudaStreamPerThread && crew_ranks_.empty();
    if (owner_rejoins_) {
      const device_scope scope(device_);
      port_.take_detour();
    }
    meeting_place().post(
        {request.signature, request.reachable ? request.buffers : rank_buffers{}, this});
    island().waiter().notify();
  }

  void lead() {
    if (!meeting_place().gather()) health().throw_failure();
    if (!crew_ranks_.empty()) {
      const device_scope scope(device_);
      crew_.clear();
      for (const int member : crew_ranks_)
        crew_.push_back(static_cast<device_rank*>(meeting_place().of(member).owner));
      if (one_launch_serves_all()) {
        launch_for_all();
      } else {
        launch_for_each();
      }
    }
    meeting_place().release();
    island().waiter().notify();
  }

  void finish() {
    for (const int leader : leaders_) {
      if (!meeting_place().await_release(leader)) health().throw_failure();
    }
    if (owner_rejoins_) {
      const device_scope scope(device_);
      port_.rejoin(port_.stream());
    }
  }

  bool one_launch_serves_all() const {
    const auto in_my_capture = [&](const device_rank* member) {
      return member->request_->stream_id == request_->stream_id;
    };
    return one_gpu_ && workspace_.chosen_layout().in_place &&
           island().settings().launch == launch::automatic &&
           request_->signature.algorithm != algorithm::packets &&
           (!request_->signature.captured ||
            std::all_of(crew_.begin(), crew_.end(), in_my_capture));
  }

  /// Whether a member before `member` works on the same stream.
  bool repeats_stream(const device_rank* member) const {
    const auto same = [&](const device_rank* other) {
      return other->port_.stream() == member->port_.stream();
    };
    return *std::find_if(crew_.begin(), crew_.end(), same) != member;
  }

  void launch_for_all() {
    workspace_.plan_for_all(*request_, meeting_place());
    const cudaStream_t worker = port_.stream();
    for (const device_rank* member : crew_) {
      if (!repeats_stream(member)) member->port_.lead_into(worker);
      member->port_.follow_previous(worker);
    }
    const bool idle = workspace_.planned() == device_workspace::kernel::none;
    const std::size_t launches = workspace_.send_tables(worker) + (idle ? 0 : 1);
    workspace_.launch(*request_, worker);
    port_.close();
    for (device_rank* member : crew_) {
      member->port_.close_with(port_);
      if (!member->owner_rejoins_ && !repeats_stream(member)) member->port_.rejoin(worker);
      member->done_ = member->direct_stats(*request_, workspace_.direct(), 1);
      member->done_.launches = launches;
    }
  }

  // All kernels are launched before anything that waits for one of them is enqueued: streams may
  // share a hardware queue, where such a wait would hold back the rest.
  void launch_for_each() {
    require_concurrency();
    for (device_rank* member : crew_) {
      const bool blocks_others = member->port_.stream() == cudaStreamLegacy && crew_.size() > 1;
      if (blocks_others || repeats_stream(member)) member->port_.take_detour();
    }
    for (device_rank* member : crew_) member->plan_own(meeting_place());
    for (device_rank* member : crew_)
      member->workspace_.launch(*member->request_, member->port_.stream());
    for (device_rank* member : crew_) member->port_.close();
    for (const device_rank* member : crew_) {
      if (!member->owner_rejoins_) member->port_.rejoin(member->port_.stream());
    }
  }

  void plan_own(const meeting& agreed) {
    workspace_.plan_own(*request_, agreed);
    done_ = workspace_.planned() == device_workspace::kernel::packets
                ? packet_stats(*request_, workspace_.packets().steps())
                : direct_stats(*request_, workspace_.direct(),
                               2 * workspace_.direct().rounds(workspace_.blocks()));
    port_.follow_previous(port_.stream());
    done_.launches = workspace_.send_tables(port_.stream()) + 1;
  }

  void require_concurrency() const {
    if (!room_for_all_) {
      refuse(
          "too many ranks share a GPU to run a kernel each; use launch::automatic, and capture all "
          "ranks in one graph");
    }
    if (launches_block_ && crew_.size() > 1) {
      refuse(
          "CUDA_LAUNCH_BLOCKING is set, so the kernels of ranks that share a GPU cannot run side "
          "by side; unset it, "
          "or let one launch serve all with launch::automatic");
    }
  }

  static bool launches_block() {
    const char* const setting =
        std::getenv("CUDA_LAUNCH_BLOCKING");  // NOLINT(concurrency-mt-unsafe)
    return setting != nullptr && std::string_view(setting) == "1";
  }

  bool last_call_ends_soon() const noexcept {
    constexpr std::chrono::seconds patience(3);
    const auto deadline = std::chrono::steady_clock::now() + patience;
    const relaxed_capture_scope relaxed;
    while (port_.last_end() != nullptr) {
      const cudaError_t state = cudaEventQuery(port_.last_end());
      ignore(state);
      if (state != cudaErrorNotReady) break;
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    return true;
  }

  int device_;
  bool one_gpu_;
  bool room_for_all_;
  bool launches_block_ = launches_block();
  std::vector<int> leaders_;
  std::vector<int> crew_ranks_;  ///< Those that this rank launches for, itself first, if it leads.
  std::vector<const kernel_set*> loaded_;

  // During a call, the leader works on these while their own rank waits.
  device_workspace workspace_;
  stream_port port_;
  const call* request_ = nullptr;
  bool owner_rejoins_ = false;
  stats done_;
  std::vector<device_rank*> crew_;
};

}  // namespace plenum::detail
