#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/device/launch_plan.hpp>
#include <plenum/detail/device/stream_order.cuh>
#include <plenum/detail/device/workspace.cuh>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/util/text.hpp>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace plenum::detail {

/// Takes over the launch for ranks that share a GPU and cannot simply run a kernel each.
class shared_gpu_launcher {
 public:
  shared_gpu_launcher() = default;
  shared_gpu_launcher(const shared_gpu_launcher&) = delete;
  shared_gpu_launcher& operator=(const shared_gpu_launcher&) = delete;
  virtual ~shared_gpu_launcher() = default;

  /// Runs just before the rank announces its call.
  virtual void before_announce() {}

  /// Launches this rank's part of the agreed call. False leaves that to the rank's own kernel.
  virtual bool launch(bool shares_thread) = 0;

  /// See the same members of `local_engine`. An empty description stands for a kernel a rank.
  virtual std::string describe_launch() const = 0;
  virtual bool packs_small_calls() const { return true; }
  virtual void yield_to_peers() {}
};

/// Gets one rank's collectives onto its GPU, which must be current. A call has three phases:
/// `announce`, `launch` and `finish`. A thread that drives several ranks takes all of them through
/// one phase before the next.
///
/// No rank finishes before all ranks of its process have launched. So nothing that a caller does
/// next, such as a `cudaFree` that waits for the GPU, can come between a kernel and its peers.
class collective_launcher {
 public:
  collective_launcher(rank_state& rank, const device_workspace& workspace, stream_order& order,
                      const topology& machine)
      : rank_(rank),
        barrier_(rank.step_barrier()),
        workspace_(workspace),
        order_(order),
        has_colocated_peers_(machine.colocated_ranks(rank.island_rank()).size() > 1),
        has_room_for_all_(machine.most_ranks_per_gpu() <=
                          std::min(machine.resident_stripes, most_concurrent_kernels)),
        buffers_(rank.island_size()),
        work_(rank.island_size()) {}

  /// Null unless this rank needs one.
  std::unique_ptr<shared_gpu_launcher>& shared_gpu() noexcept { return shared_gpu_; }

  void announce(const call& request) {
    request_ = &request;
    order_.open(request);
    if (shared_gpu_) shared_gpu_->before_announce();
    announced_stream_ = order_.stream();
    barrier_.announce(request, rank_.export_buffers(request), this);
  }

  void launch(bool shares_thread) {
    barrier_.await_agreement(*request_);
    // If all ranks can pack this call with the next ones, the group runs them all afterwards.
    if (!barrier_.all_fuse(request_->fusion_digest) &&
        !(shared_gpu_ && shared_gpu_->launch(shares_thread))) {
      require_concurrency(shares_thread);
      prepare_kernel();
      launch_kernel();
    }
    barrier_.release();
    rank_.island().backoff_wait().notify();
  }

  /// Enqueues what follows the kernel. That must wait until all kernels of the process are
  /// launched: streams may share a hardware queue, where waiting for one kernel would hold back the
  /// others.
  stats finish() {
    if (!barrier_.await_same_process_peers()) rank_.error_state().throw_failure();
    if (std::exchange(owes_epilogue_, false)) {
      done_.launches += request_->run_pass(pass::epilogue, order_.stream());
    }
    order_.finish();
    return done_;
  }

  /// Whether other ranks of this process are on this GPU.
  bool has_colocated_peers() const noexcept { return has_colocated_peers_; }

  /// Throws unless this rank's kernel can run at the same time as those of its peers.
  void require_concurrency(bool shares_thread) const {
    if (!has_room_for_all_) {
      throw error(errc::invalid_usage,
                  "too many ranks share a GPU to run a kernel each; use launch::automatic, and "
                  "capture all ranks in one graph");
    }
    if (launches_block_ && (shares_thread || has_colocated_peers_)) {
      throw error(errc::invalid_usage,
                  "CUDA_LAUNCH_BLOCKING is set, so the kernels of ranks that share a GPU or a "
                  "thread cannot run side by side; unset it");
    }
  }

  // The rest is for a `shared_gpu_launcher`. One of another rank in this process may use it too,
  // while this rank waits between `launch` and `finish`.

  rank_state& rank() const noexcept { return rank_; }
  call_barrier& barrier() const noexcept { return barrier_; }
  const device_workspace& workspace() const noexcept { return workspace_; }
  stream_order& order() const noexcept { return order_; }
  const call& request() const noexcept { return *request_; }
  cudaStream_t announced_stream() const noexcept { return announced_stream_; }
  void set_stats(const stats& done) noexcept { done_ = done; }

  /// The buffers of all ranks of the island, as the next kernel is to use them.
  table<rank_buffers>& buffers() noexcept { return buffers_; }

  /// Fills `buffers()`. False if some rank's cannot be used in place.
  bool resolve_buffers() { return rank_.resolve(barrier_, buffers_); }

  /// Plans this rank's kernel, and enqueues what must precede it. A `substitute` runs in place of
  /// the announced call, on `buffers()` as they are.
  void prepare_kernel(const call* substitute = nullptr) {
    barrier_.check_counts(*request_, rank_.island_rank());  // another thread may be here first
    order_.follow_previous(order_.stream());
    if (request_->own_algorithm != nullptr) return;

    launched_ = substitute != nullptr ? substitute : request_;
    const bool in_place = substitute != nullptr || resolve_buffers();
    const std::size_t launches = launched_->run_pass(pass::prologue, order_.stream());
    owes_epilogue_ = launched_->passes != nullptr;
    const std::span<std::byte> scratch = in_place ? std::span<std::byte>() : use_scratch();
    plan_ =
        plan_launch({launched_->signature, barrier_.extents_of(*request_),
                     workspace_.chosen_layout(), rank_.island_rank(), launched_->part_bytes(),
                     launched_->kernels->tile_bytes, launched_->buffers, buffers_.begin(), scratch},
                    work_.begin());
    done_ = plan_.cost;
    done_.transport = rank_.island().transport_name();
    done_.launches = launches + fill_tables() + 1;
  }

  void launch_kernel() {
    if (request_->own_algorithm == nullptr) {
      launch_planned();
    } else {
      done_ = run_own_algorithm({&rank_, request_}, resolve_buffers() ? buffers_.begin() : nullptr,
                                order_.stream());
    }
    order_.mark_launched();
  }

 private:
  static constexpr unsigned most_concurrent_kernels = 128;

  /// Points the peers' entries of `buffers_` at their scratch areas, and returns this rank's.
  std::span<std::byte> use_scratch() {
    for (int peer = 0; peer < buffers_.size(); ++peer) {
      std::byte* const scratch = workspace_.scratch(peer).memory.get();
      buffers_[peer] = {scratch, scratch};
    }
    buffers_[rank_.island_rank()] = launched_->buffers;
    const region& mine = workspace_.scratch(rank_.island_rank());
    return {mine.memory.get(), mine.size};
  }

  /// Returns how many kernels that has taken, which is none unless the island is large.
  std::size_t fill_tables() {
    if (launched_->is_table_driven()) {
      return workspace_.fill(work_table_, work_.begin(), work_.size(), order_.stream());
    }
    if (std::holds_alternative<one_shot_job>(plan_.job)) return 0;
    return workspace_.fill(rank_table_, buffers_.begin(), buffers_.size(), order_.stream());
  }

  void launch_planned() const {
    kernel_context context = workspace_.context_of_call(barrier_.number());
    if (plan_.uses_tile_scheduler) context.work_counter = workspace_.work_counter();
    const staging* const device_counts = std::get_if<staging>(&plan_.job);
    const launch_config config{plan_.stripes, plan_.threads, order_.stream(),
                               shared_tables::bytes(buffers_.size(), device_counts != nullptr),
                               launched_->may_start_early};
    const kernel_table& kernels = *launched_->kernels;
    const erased_argument reduction{launched_->reduction};

    if (device_counts != nullptr) {
      kernels.device_counts.launch(config, context, *device_counts, reduction, rank_table_);
    } else if (const auto* const uniform = std::get_if<uniform_job>(&plan_.job)) {
      kernels.two_shot.launch(config, context, *uniform, reduction, rank_table_);
    } else if (const auto* const params = std::get_if<table_params>(&plan_.job)) {
      kernels.table_two_shot.launch(config, context, *params, reduction, work_table_);
    } else if (launched_->is_table_driven()) {
      kernels.table_one_shot.launch(config, context, std::get<one_shot_job>(plan_.job), reduction,
                                    work_table_);
    } else {
      kernels.one_shot.launch(config, context, std::get<one_shot_job>(plan_.job), reduction);
    }
  }

  rank_state& rank_;
  call_barrier& barrier_;
  const device_workspace& workspace_;
  stream_order& order_;
  bool has_colocated_peers_;
  bool has_room_for_all_;
  bool launches_block_ = setting("CUDA_LAUNCH_BLOCKING") == "1";

  // The call between `announce` and `finish`.
  const call* request_ = nullptr;
  const call* launched_ = nullptr;  ///< The same, or its substitute.
  cudaStream_t announced_stream_ = nullptr;
  table<rank_buffers> buffers_;
  table<work_item> work_;
  launch_plan plan_;
  rank_table rank_table_;
  work_table work_table_;
  bool owes_epilogue_ = false;
  stats done_;

  std::unique_ptr<shared_gpu_launcher> shared_gpu_;
};

}  // namespace plenum::detail
