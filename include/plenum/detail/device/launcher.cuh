#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/device/launch_plan.hpp>
#include <plenum/detail/device/launch_site.cuh>
#include <plenum/detail/device/stream_order.cuh>
#include <plenum/detail/device/workspace.cuh>
#include <plenum/detail/topology/gpu_topology.hpp>

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>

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

  /// Launches this rank's part of the call. False leaves that to the rank's own kernel.
  virtual bool launch(bool shares_thread) = 0;

  /// See the same members of `local_engine`. An empty description stands for a kernel a rank.
  virtual std::string describe_launch() const = 0;
  virtual void yield_to_peers() {}

  /// Whether streams wait for each other, in place of kernels.
  virtual bool is_time_sliced() const { return false; }
};

/// Gets one rank's collectives onto its GPU, which must be current. A call has three phases:
/// `announce`, `launch` and `finish`. A thread that drives several ranks takes all of them through
/// one phase before the next.
///
/// With `host_wait::none` no phase waits. Otherwise the ranks meet at a host barrier, and none
/// finishes before all ranks of its process have launched. So nothing that a caller does next, such
/// as a `cudaFree` that waits for the GPU, can come between a kernel and its peers.
class collective_launcher {
 public:
  /// All ranks of the island construct it together.
  collective_launcher(launch_site& site, stream_order& order, rendezvous& local_peers)
      : site_(site), order_(order), buffers_(rank_.island_size()), work_(rank_.island_size()) {
    if (site.chosen().waits_for == host_wait::process) {
      process_barrier_.emplace(rank_.island(), local_peers);
    }
  }

  /// Null unless this rank needs one.
  std::unique_ptr<shared_gpu_launcher>& shared_gpu() noexcept { return shared_gpu_; }

  void announce(const call& request) {
    request_ = &request;
    order_.open(request);
    if (shared_gpu_) shared_gpu_->before_announce();
    announced_stream_ = order_.stream();
    // After a failure the copy engines run on, so they may read only what a mapping keeps alive.
    copies_ = request.signature.algorithm == algorithm::copy_engines && !shared_gpu_ &&
              site_.chosen().reads_peers && site_.has_process_per_rank();
    // They need the buffers of all ranks from the start, and so does a plan's kernel.
    is_compared_ = site_.chosen().host_compares() || request.own_algorithm != nullptr || copies_;
    barrier_ = is_compared_ ? &rank_.barrier() : nullptr;
    if (is_compared_) return barrier_->announce(request, export_buffers(), this);
    if (!process_barrier_) return;
    barrier_ = &*process_barrier_;
    barrier_->post({request.signature, {}, this});
    rank_.island().backoff_wait().notify();
  }

  void launch(bool shares_thread) {
    if (is_compared_) {
      barrier_->await_agreement(*request_);
    } else if (barrier_ != nullptr && !barrier_->await_posts(true)) {
      rank_.error_state().throw_failure();
    }
    // If all ranks can pack this call with the next ones, the group runs them all afterwards.
    if (!(is_compared_ && barrier_->all_fuse(request_->fusion_digest)) &&
        !(shared_gpu_ && shared_gpu_->launch(shares_thread))) {
      site_.require_concurrency(shares_thread);
      prepare_kernel();
      launch_kernel();
    }
    release();
  }

  /// Enqueues what follows the kernel. That must wait until all kernels of the process are
  /// launched: streams may share a hardware queue, where waiting for one kernel would hold back the
  /// others.
  stats finish() {
    if (barrier_ != nullptr && !barrier_->await_same_process_peers()) {
      rank_.error_state().throw_failure();
    }
    if (std::exchange(owes_epilogue_, false)) {
      done_.launches += request_->run_pass(pass::epilogue, order_.stream());
    }
    order_.finish();
    return done_;
  }

  /// Says that this rank launches no more work for its peers in this call.
  void release() const noexcept {
    if (barrier_ == nullptr) return;
    barrier_->release();
    rank_.island().backoff_wait().notify();
  }

  /// After a failure and `release`, waits until no peer still launches work for this rank.
  void quiesce() const noexcept {
    if (barrier_ != nullptr) barrier_->quiesce();
  }

  // The rest is for a `shared_gpu_launcher`. One of another rank in this process may use it too,
  // while this rank waits between `launch` and `finish`.

  launch_site& site() const noexcept { return site_; }
  rank_state& rank() const noexcept { return rank_; }
  call_barrier& barrier() const noexcept { return *barrier_; }
  const device_workspace& workspace() const noexcept { return site_.workspace(); }
  stream_order& order() const noexcept { return order_; }
  const call& request() const noexcept { return *request_; }
  cudaStream_t announced_stream() const noexcept { return announced_stream_; }
  void set_stats(const stats& done) noexcept { done_ = done; }

  /// The buffers of all ranks of the island, as the next kernel is to use them.
  table<rank_buffers>& buffers() noexcept { return buffers_; }

  /// Fills `buffers()` for a call that the host has compared. False if some rank's cannot be used
  /// in place.
  bool resolve_buffers() {
    if (!site_.chosen().reads_peers) return false;
    if (rank_.peers().island_is_one_process()) return rank_.resolve(*barrier_, buffers_);
    for (int peer = 0; peer < buffers_.size(); ++peer) {
      const auto [input, output] = barrier_->of(peer).exported;
      if ((input == 0 && !copies_) || output == 0) return false;
      buffers_[peer] = {
          site_.registrations().address_of(peer, input, rank_.island_rank()),
          site_.registrations().address_of(peer, copies_ ? 0 : output, rank_.island_rank())};
    }
    return true;
  }

  /// Plans this rank's kernel, and enqueues what must precede it. A `substitute` runs in place of
  /// the announced call, on `buffers()` as they are.
  void prepare_kernel(const call* substitute = nullptr) {
    // Another thread may be here first.
    if (is_compared_) barrier_->check_counts(*request_, rank_.island_rank());
    order_.follow_previous(order_.stream());
    if (request_->own_algorithm != nullptr) return;

    launched_ = substitute != nullptr ? substitute : request_;
    kernels_ = launched_->launched_kernels();
    reduction_ = launched_->reduction;
    if (kernels_ != launched_->kernels && launched_->passes->add_hooks != nullptr) {
      launched_->passes->add_hooks(own_hooks_, rank_.island_rank(), true, *launched_);
      reduction_ = own_hooks_;
    }
    const std::size_t launches = launched_->run_pass(pass::prologue, order_.stream());
    owes_epilogue_ = launched_->has_passes_apart();
    if (copies_ && !resolve_buffers()) copies_ = is_compared_ = false;
    const route chosen = substitute != nullptr || copies_ ? route::in_place : choose_route();
    const call_extents flow = extents();
    const launch_inputs in{
        launched_->signature,
        flow,
        site_.chosen(),
        rank_.island_rank(),
        launched_->part_bytes(),
        kernels_->tile_bytes,
        substitute != nullptr ? buffers_[rank_.island_rank()] : launched_->buffers,
        chosen,
        buffers_.begin(),
        workspace().staging_table(),
        launched_->shape.accumulator_bytes,
        workspace().inboxes()};
    plan_ = copies_ ? plan_copies(in, work_.begin()) : plan_launch(in, work_.begin());
    if (launched_->passes_run == pass_place::around) plan_.threads = fused_pass_threads;
    done_ = plan_.cost;
    done_.transport = rank_.island().transport_name();
    done_.launches = launches + fill_tables() + (copies_ ? 2 : 1);
  }

  void launch_kernel() {
    if (request_->own_algorithm == nullptr) {
      launch_planned();
      if (copies_) enqueue_copies();
    } else {
      done_ = run_own_algorithm({&rank_, request_}, resolve_buffers() ? buffers_.begin() : nullptr,
                                order_.stream());
    }
    order_.mark_launched();
  }

 private:
  buffer_handles export_buffers() const {
    if (rank_.peers().island_is_one_process()) return rank_.export_buffers(*request_);
    const auto [input, output] = request_->buffers;
    if (copies_) {
      // No peer touches the output, so its handle only says whether the input can be read.
      const std::size_t bytes = request_->used_input_bytes;
      const std::uint64_t handle = bytes == 0 ? 0 : site_.registrations().handle_of(input, bytes);
      return {handle, bytes == 0 ? 1 : handle};
    }
    return {site_.registrations().handle_of(input, request_->input_bytes),
            site_.registrations().handle_of(output, request_->output_bytes)};
  }

  /// Fills `buffers_` as `launch_inputs::all` needs it.
  route choose_route() {
    if (is_compared_) return resolve_buffers() ? route::in_place : route::staged;
    // In place, a peer would do this rank's work without its passes.
    if (request_->passes_run == pass_place::while_staging) return route::staged;
    const auto shared = site_.share(*request_);
    if (!shared) return route::staged;
    for (int peer = 0; peer < buffers_.size(); ++peer) {
      buffers_[peer] = {site_.address_at(peer, shared->front()),
                        site_.address_at(peer, shared->back())};
    }
    return route::offered;
  }

  call_extents extents() const {
    if (is_compared_) return barrier_->extents_of(*request_);
    return {request_->signature, buffers_.size(), request_->longest_block(buffers_.size()),
            request_->extents, 0};
  }

  /// Returns how many kernels that has taken, which is none unless the island is large.
  std::size_t fill_tables() {
    if (std::holds_alternative<ring_job>(plan_.job)) return 0;
    if (launched_->is_table_driven()) {
      return workspace().fill(work_table_, work_.begin(), work_.size(), order_.stream());
    }
    if (std::holds_alternative<one_shot_job>(plan_.job)) return 0;
    return workspace().fill(rank_table_, buffers_.begin(), buffers_.size(), order_.stream());
  }

  /// The kernel before the copies waits for the peers' inputs, and the one after them until the
  /// peers have read this rank's.
  void enqueue_copies() const {
    for (int turn = 0; turn < work_.size(); ++turn) {
      const auto [ends, uses] = work_[(rank_.island_rank() + turn) % work_.size()];
      if (ends.input == ends.output) continue;
      copy_between_gpus(ends.output, ends.input, uses.taken.length, order_.stream(), true);
    }
    launch_planned(true);
  }

  void launch_planned(bool continues_call = false) const {
    kernel_context context = site_.context_of(*launched_);
    if (continues_call) context.notes = nullptr;
    context.stripes = plan_.stripes;
    if (plan_.uses_tile_scheduler) context.work_counter = workspace().work_counter();
    const bool has_device_counts = launched_->work() == island_work::device_counts;
    const launch_config config{std::min(plan_.stripes, site_.most_blocks(*launched_)),
                               plan_.threads, order_.stream(),
                               shared_tables::bytes(buffers_.size(), has_device_counts),
                               launched_->may_start_early && !copies_};
    const erased_argument reduction{reduction_};

    if (const auto* const uniform = std::get_if<uniform_job>(&plan_.job)) {
      kernels_->two_shot.launch(config, context, *uniform, reduction, rank_table_);
    } else if (const auto* const params = std::get_if<table_params>(&plan_.job)) {
      has_device_counts
          ? kernels_->device_counts.launch(config, context, *params, reduction, rank_table_)
          : kernels_->table_two_shot.launch(config, context, *params, reduction, work_table_);
    } else if (const auto* const ring = std::get_if<ring_job>(&plan_.job)) {
      kernels_->ring.launch(config, context, *ring, reduction);
    } else if (launched_->is_table_driven()) {
      kernels_->table_one_shot.launch(config, context, std::get<one_shot_job>(plan_.job), reduction,
                                      work_table_);
    } else {
      kernels_->one_shot.launch(config, context, std::get<one_shot_job>(plan_.job), reduction);
    }
  }

  launch_site& site_;
  rank_state& rank_ = site_.rank();
  stream_order& order_;
  std::optional<call_barrier> process_barrier_;  ///< For `host_wait::process`.

  // The call between `announce` and `finish`.
  const call* request_ = nullptr;
  const call* launched_ = nullptr;  ///< The same, or its substitute.
  const kernel_table* kernels_ = nullptr;
  const void* reduction_ = nullptr;
  bool is_compared_ = false;         ///< Whether all ranks meet at `barrier_`.
  bool copies_ = false;              ///< Whether the copy engines move the data.
  call_barrier* barrier_ = nullptr;  ///< Null if this rank waits for nobody.
  cudaStream_t announced_stream_ = nullptr;
  table<rank_buffers> buffers_;
  table<work_item> work_;
  launch_plan plan_;
  rank_table rank_table_;
  work_table work_table_;
  bool owes_epilogue_ = false;
  stats done_;
  alignas(cache_line) std::byte own_hooks_[passes::most_fused_bytes] = {};

  std::unique_ptr<shared_gpu_launcher> shared_gpu_;
};

}  // namespace plenum::detail
