#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/registrations.cuh>
#include <plenum/detail/device/stream_order.cuh>
#include <plenum/detail/device/workspace.cuh>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

namespace plenum::detail {

/// What a rank's launches of collectives and of messages have in common.
class launch_site {
 public:
  launch_site(rank_state& rank, const device_workspace& workspace,
              const device_registrations& registrations, const topology& machine)
      : rank_(rank),
        workspace_(workspace),
        registrations_(registrations),
        has_colocated_peers_(machine.colocated_ranks(rank.island_rank()).size() > 1),
        has_process_per_rank_(machine.process_per_rank()),
        has_room_for_all_(machine.most_ranks_per_gpu() <=
                          std::min(machine.resident_stripes, most_concurrent_kernels)) {
    if (chosen().waits_for == host_wait::none &&
        machine.colocated_ranks(rank.island_rank()).front() == rank.island_rank()) {
      ++communicators;
      counted_.reset(&communicators);
    }
  }

  rank_state& rank() const noexcept { return rank_; }
  const device_workspace& workspace() const noexcept { return workspace_; }
  const device_registrations& registrations() const noexcept { return registrations_; }
  const layout& chosen() const noexcept { return workspace_.chosen_layout(); }

  /// Whether other ranks of this process are on this GPU.
  bool has_colocated_peers() const noexcept { return has_colocated_peers_; }
  bool has_process_per_rank() const noexcept { return has_process_per_rank_; }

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

  /// The blocks that a waiting kernel may have. Ranks may start the kernels of two communicators,
  /// or of one group, in different orders, so there must be room for all of them at once.
  unsigned most_blocks(const call& request) const noexcept {
    if (chosen().waits_for != host_wait::none) return chosen().resident_blocks;
    const unsigned kernels =
        std::max(communicators.load(std::memory_order_relaxed), request.concurrent_streams);
    return std::max(1U,
                    chosen().resident_blocks / std::clamp(kernels, 1U, most_overlapping_kernels));
  }

  /// The context of a call's kernel.
  kernel_context context_of(const call& request) {
    const flight_recorder& recorder = rank_.error_state().mine().recorder;
    if (const char* const file = request.site.file_name();
        std::exchange(last_file_, file) != file) {
      copy_file_name(context_.call.file, file == nullptr ? "" : file);
    }
    context_.island.digest = request.signature.digest();
    context_.notes = request.is_noted_by_kernel ? workspace_.note_counter() : nullptr;
    context_.call.entry = entry_of(request, true);
    if (!request.is_message() && !request.is_noted_by_kernel) {
      context_.call.entry.number = recorder.collectives(true);
    }
    context_.call.stamp = recorder.recorded();
    return context_;
  }

  /// A buffer of a call that peers can use in place.
  struct shared_buffer {
    const std::byte* data;
    std::uint64_t handle;  ///< Its registration, between processes.
  };

  /// Returns nothing if some peer cannot reach the buffer. All can reach an empty one.
  std::optional<shared_buffer> share(const call& request, const std::byte* data,
                                     std::size_t bytes) const {
    const peer_table& job = rank_.peers();
    if (bytes == 0) return shared_buffer{data, 0};
    if (!chosen().reads_peers) return std::nullopt;
    if (!request.reachable && job.has_same_process_peer()) return std::nullopt;
    if (job.island_is_one_process()) return shared_buffer{data, 0};
    const std::uint64_t handle = registrations_.handle_of(data, bytes);
    return handle == 0 ? std::nullopt : std::optional(shared_buffer{data, handle});
  }

  std::byte* address_at(int peer, const shared_buffer& buffer) const {
    return buffer.handle == 0 ? const_cast<std::byte*>(buffer.data)
                              : registrations_.address_of(rank_.island_rank(), buffer.handle, peer);
  }

  /// The same for the buffers that this rank uses in a collective.
  std::optional<std::array<shared_buffer, 2>> share(const call& request) const {
    const std::size_t input_bytes = request.work() == island_work::device_counts
                                        ? request.input_bytes
                                        : request.used_input_bytes;
    const auto input = share(request, request.buffers.input, input_bytes);
    if (!input) return std::nullopt;
    const auto output =
        share(request, request.buffers.output, request.has_output ? request.output_bytes : 0);
    return output ? std::optional(std::array{*input, *output}) : std::nullopt;
  }

 private:
  static constexpr unsigned most_concurrent_kernels = 128;
  static constexpr unsigned most_overlapping_kernels = 4;

  struct decrement {
    void operator()(std::atomic<unsigned>* count) const noexcept { --*count; }
  };

  /// The communicators of this process whose calls only enqueue.
  static inline std::atomic<unsigned> communicators = 0;

  rank_state& rank_;
  const device_workspace& workspace_;
  const device_registrations& registrations_;
  bool has_colocated_peers_;
  bool has_process_per_rank_;
  bool has_room_for_all_;
  bool launches_block_ = setting("CUDA_LAUNCH_BLOCKING") == "1";
  std::unique_ptr<std::atomic<unsigned>, decrement> counted_;
  kernel_context context_ = workspace_.context();
  const char* last_file_ = nullptr;
};

}  // namespace plenum::detail
