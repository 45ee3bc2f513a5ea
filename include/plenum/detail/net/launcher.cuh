#pragma once

#include <plenum/detail/comm/growing_region.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/entry_points.cuh>
#include <plenum/detail/device/gpu_context.cuh>
#include <plenum/detail/device/kernel_loader.cuh>
#include <plenum/detail/device/kernels/net.cuh>
#include <plenum/detail/device/table_uploader.cuh>
#include <plenum/detail/net/registered_inputs.hpp>
#include <plenum/detail/net/step_recorder.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/stream_memops.cuh>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/device_memory.cuh>

#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace plenum::detail {

/// Gets one rank's collectives between islands onto its GPU, which must be current.
///
/// A call is one kernel, which waits for the proxy. Otherwise its later kernels would hold back all
/// streams that share its hardware queue. But where the GPU runs one rank at a time, the call is
/// cut at each wait, and the stream waits instead.
class net_launcher {
 public:
  net_launcher(rank_state& rank, const proxy_view& proxy, const registered_inputs& registered,
               bool kernels_wait)
      : rank_(rank),
        kernels_wait_(kernels_wait),
        starts_(rank.island_size()),
        recorder_(params_.memory, scratch_, registered, kernels_wait),
        private_(allocate_device(rank.device(),
                                 ranks_ * (3 * sizeof(std::size_t) + sizeof(peer_blocks)))) {
    const device_workspace& workspace = gpu_.workspace();
    scratch_ = {starts_.begin(), reinterpret_cast<const std::uintptr_t*>(workspace.staging_table()),
                workspace.scratch(0).size()};
    auto* const words = start_of<std::size_t>(private_);
    params_.memory = {proxy, rank.size(),    reinterpret_cast<peer_blocks*>(words + 3 * ranks_),
                      words, words + ranks_, words + 2 * ranks_};
    reserve(usual_steps);
  }

  bool kernels_wait() const noexcept { return kernels_wait_; }
  std::size_t held_bytes() const noexcept { return private_.size + overflow_.held_bytes(); }

  /// Works out the steps of a call, and enqueues nothing.
  void plan(const call& request) {
    request_ = &request;
    for (int peer = 0; peer < starts_.size(); ++peer) {
      starts_[peer] = address_of(gpu_.workspace().scratch(peer).data());  // `resume` changes them
    }
    done_ = recorder_.record({&rank_, &request});
  }

  /// Whether the call has so many launches that the stream may fill up, and block its thread.
  bool may_block() const noexcept { return !kernels_wait_ && recorder_.steps().size() > 256; }

  /// Enqueues the call that has been planned.
  stats launch(cudaStream_t stream) {
    const call& request = *request_;
    done_.launches += request.run_pass(pass::prologue, stream);
    done_.launches += device_workspace::upload(reinterpret_cast<std::byte*>(params_.memory.blocks),
                                               std::as_bytes(recorder_.blocks()), stream);
    kernel_context context = gpu_.site().context_of(request);
    if (request.own_algorithm != nullptr) context.notes = nullptr;  // Its own kernel notes it.

    for (std::span rest = recorder_.steps(); !rest.empty(); context.notes = nullptr) {
      const auto waits = [&](const net_step& next) {
        return !kernels_wait_ && recorder_.awaited_by(next) != nullptr;
      };
      if (waits(rest.front())) {
        // The low half of the word, on every processor that CUDA supports.
        auto* const word = recorder_.awaited_by(rest.front());
        stream_memops(stream).await(*reinterpret_cast<std::atomic<std::uint32_t>*>(word)).enqueue();
      }
      const std::span next(rest.begin(), std::find_if(rest.begin() + 1, rest.end(), waits));
      rest = rest.subspan(next.size());
      launch(context, next, rest.empty(), stream);
    }

    if (request.own_algorithm != nullptr) {
      const std::size_t launches = done_.launches;
      done_ = run_own_algorithm({&rank_, &request}, nullptr, stream);
      done_.launches += launches;
    }
    return done_;
  }

 private:
  /// The steps grow with a call's size and its ranks. Most calls have fewer than this.
  static constexpr std::size_t usual_steps = 1024;

  /// What each block should have to do.
  static constexpr std::size_t block_bytes = 16 * kibibyte;

  std::byte* reserve(std::size_t steps) {
    return overflow_.reserve(steps * sizeof(net_step), [&](std::size_t bytes) {
      return allocate_uncleared(rank_.device(), bytes);
    });
  }

  /// Returns how many kernels that has taken.
  std::size_t fill_steps(std::span<const net_step> steps, cudaStream_t stream) {
    std::byte* const room = reserve(steps.size());
    const std::span overflow = params_.steps.assign(steps, room);
    if (overflow.size() <= sizeof(table_chunk) || request_->signature.captured) {
      return device_workspace::upload(room, overflow, stream);
    }
    uploader_.upload(room, overflow, stream);
    return 1;
  }

  void launch(const kernel_context& context, std::span<const net_step> steps, bool ends_call,
              cudaStream_t stream) {
    const call& request = *request_;
    params_.call = request.signature;
    params_.count = static_cast<int>(steps.size());
    params_.begins_call = steps.data() == recorder_.steps().data();
    params_.ends_call = ends_call;
    params_.used_bytes = sizeof(params_) - decltype(params_.steps)::unused_bytes(steps.size());
    done_.launches += 1 + fill_steps(steps, stream);

    const unsigned limit = std::min({unsigned{network_blocks}, gpu_.site().most_blocks(request),
                                     gpu_.site().chosen().shape.stripes});
    launch_config config{pass_blocks(request, lesser(recorder_.widest() / block_bytes, limit)),
                         most_stripe_threads, stream, 0, kernels_wait_ && request.may_start_early};
    if (const auto& folding = request.launched_kernels()->net; folding.address() != nullptr) {
      return folding.launch(config, context, params_, {request.reduction});
    }
    config.may_start_early = config.may_start_early && is_for_sm_90_;
    without_folds_.launch(config, context, params_, {});
  }

  rank_state& rank_;
  gpu_context& gpu_ = rank_.gpu();
  std::size_t ranks_ = static_cast<std::size_t>(rank_.size());
  bool kernels_wait_;
  kernel<kernel_context, net_launch, no_fold> without_folds_ = &net_kernel<no_fold>;
  bool is_for_sm_90_ = kernel_loader::load_one(without_folds_.address()) >= 90;
  table<std::uintptr_t> starts_;
  island_scratch scratch_;
  net_launch params_;
  step_recorder recorder_;
  const call* request_ = nullptr;
  stats done_;
  table_uploader uploader_;
  growing_region overflow_;
  region private_;
};

}  // namespace plenum::detail
