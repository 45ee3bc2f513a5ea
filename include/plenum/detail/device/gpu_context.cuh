#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/launch_site.cuh>
#include <plenum/detail/device/launcher.cuh>
#include <plenum/detail/device/message_launcher.cuh>
#include <plenum/detail/device/registrations.cuh>
#include <plenum/detail/device/stream_order.cuh>
#include <plenum/detail/device/workspace.cuh>
#include <plenum/detail/topology/gpu_topology.hpp>
#include <plenum/detail/util/cuda.cuh>

#include <algorithm>
#include <atomic>
#include <cstddef>

namespace plenum::detail {

/// What a device rank has on its GPU. The local engine owns it, and messages, the network engine,
/// channels and plans use it too.
class gpu_context {
 public:
  /// All ranks of the island construct it together, each with its GPU current.
  gpu_context(rank_state& rank, rendezvous& local_peers, const topology& machine)
      : rank_(rank),
        device_(rank.island().gpu()),
        workspace_(local_peers, rank.island(),
                   layout::of(machine, rank.island().settings(), rank.peers().tuned())),
        order_(workspace_.chosen_layout().waits_for == host_wait::none),
        registrations_(rank.shared_island(), local_peers,
                       workspace_.chosen_layout().in_place && !uses_gpu_direct(rank, local_peers),
                       [end = order_.end_event()] { await_ignoring_errors(end.get()); }),
        site_(rank, workspace_, registrations_, machine),
        launcher_(site_, order_, local_peers),
        messages_(site_) {}

  gpu_context(const gpu_context&) = delete;
  gpu_context& operator=(const gpu_context&) = delete;

  /// Tells the peers' kernels not to wait for this rank any more.
  ~gpu_context() {
    launcher_.shared_gpu().reset();
    std::atomic_ref(rank_.error_state().status_block().departures()[rank_.island_rank()]).store(1);
  }

  int device() const noexcept { return device_; }
  const device_workspace& workspace() const noexcept { return workspace_; }
  device_workspace& workspace() noexcept { return workspace_; }
  stream_order& order() noexcept { return order_; }
  device_registrations& registrations() noexcept { return registrations_; }
  launch_site& site() noexcept { return site_; }
  message_launcher& messages() noexcept { return messages_; }
  std::size_t held_bytes() const noexcept {
    return workspace_.gpu_bytes() + messages_.held_bytes();
  }

  /// Only a job of one island uses it.
  collective_launcher& launcher() noexcept { return launcher_; }

  /// Runs `work` with this rank's GPU current. If CUDA fails, so does the communicator, because the
  /// peers would wait for a kernel that never runs.
  template <class Work>
  void on_device(const Work& work) const {
    try {
      const device_scope scope(device_);
      work();
    } catch (const error& cause) {
      if (cause.code() != errc::cuda) throw;
      rank_.error_state().fail(
          {errc::cuda, concat("rank ", rank_.rank(), ": ", cause.what()), {rank_.rank()}});
      rank_.error_state().throw_failure();
    }
  }

 private:
  /// Whether any rank of the island gives its transport GPU memory. The island then registers
  /// nothing. Closing a mapping waits for this GPU's kernels inside the driver, which would hold up
  /// the transport's copy for which a kernel waits.
  static bool uses_gpu_direct(const rank_state& rank, rendezvous& local_peers) {
    if (rank.peers().one_island()) return false;
    const table<int> all =
        local_peers.all_gather(wants_gpu_direct(rank.island().settings()) ? 1 : 0);
    return std::ranges::count(all, 1) != 0;
  }

  rank_state& rank_;
  int device_;
  device_workspace workspace_;
  stream_order order_;
  device_registrations registrations_;
  launch_site site_;
  collective_launcher launcher_;
  message_launcher messages_;
};

}  // namespace plenum::detail
