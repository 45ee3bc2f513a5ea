#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/stats.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/call_barrier.hpp>
#include <plenum/detail/comm/engine.hpp>
#include <plenum/detail/comm/growing_region.hpp>
#include <plenum/detail/shm/deferred_free.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/shm/mailbox.hpp>
#include <plenum/detail/shm/window_table.hpp>
#include <plenum/detail/util/fork.hpp>
#include <plenum/detail/util/leak.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/detail/util/threads.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

class async_worker;
class gpu_context;
class plan_workspaces;
struct host_ipc;

/// One rank of a communicator, in either space and under any placement. It holds the state that all
/// engines share, and hands each batch to the engine that fits the job.
class rank_state {
 public:
  /// All ranks construct it together, and then give it its engines. Those get `message_bytes` of
  /// the island's memory, as `barrier().extra()`.
  rank_state(std::shared_ptr<detail::island> members, rendezvous& world, std::size_t message_bytes)
      : island_(std::move(members)), barrier_(*island_, island_->among(world), message_bytes) {
    if (!peers().one_island()) {
      step_barrier_ = std::make_unique<call_barrier>(*island_, island_->among(world));
    }
  }

  rank_state(const rank_state&) = delete;
  rank_state& operator=(const rank_state&) = delete;

  /// Waits for the device calls in flight. If they do not end, it leaks what they may use.
  ~rank_state() {
    if (!local_ || local_->ends_soon()) return;
    leak(std::move(net_), std::move(local_), std::move(temp_storage_),
         std::move(captured_temporaries_), std::move(workspaces_));
    if (peers().one_island() && peers().island_is_one_process()) return;
    // If the island were destroyed, peers would take this rank for gone, and abort their kernels.
    error_state().retire();
    leak(std::move(island_));
  }

  /// `ipc` belongs to the engine, and is null unless the island is the job and has several
  /// processes.
  void attach(std::unique_ptr<local_engine> host, const host_ipc* ipc) noexcept {
    local_ = std::move(host);
    host_ipc_ = ipc;
  }

  /// `gpu` belongs to the engine.
  void attach(std::unique_ptr<local_engine> device, gpu_context& gpu) noexcept {
    local_ = std::move(device);
    gpu_ = &gpu;
  }

  void attach(std::unique_ptr<net_engine> net) noexcept { net_ = std::move(net); }

  stats run(call_batch calls) {
    const bool is_local =
        !net_ || (calls.front().call->is_message() && local_->messages() != nullptr);
    return is_local ? local_->run(calls) : net_->run(calls);
  }

  local_engine& local() const noexcept { return *local_; }
  net_engine& net() const noexcept { return *net_; }
  gpu_context& gpu() const noexcept { return *gpu_; }
  const host_ipc* ipc() const noexcept { return host_ipc_; }

  detail::island& island() const noexcept { return *island_; }
  const std::shared_ptr<detail::island>& shared_island() const noexcept { return island_; }
  const peer_table& peers() const noexcept { return island_->peer_table(); }
  detail::error_state& error_state() const noexcept { return island_->error_state(); }
  const owning_process& owner() const noexcept { return owner_; }

  int rank() const noexcept { return peers().rank(); }
  int size() const noexcept { return peers().size(); }
  int island_rank() const noexcept { return barrier_.rank(); }
  int island_size() const noexcept { return barrier_.size(); }
  int device() const noexcept { return local_->device(); }

  /// The same on all ranks of one communicator. A device communicator's differs from its
  /// `host()`'s.
  std::uint64_t communicator_id() const noexcept { return peers().key()[gpu_ == nullptr ? 0 : 1]; }

  /// Where the island agrees on calls, and shares memory.
  call_barrier& barrier() noexcept { return barrier_; }

  /// In a job of several islands, a second barrier, for meetings that are not the start of a call
  /// by the whole island.
  call_barrier& step_barrier() noexcept { return *step_barrier_; }

  /// Only a device rank has them.
  mailboxes mail() const noexcept { return {barrier_.extra(), island_size()}; }

  window_table& windows() noexcept { return windows_; }

  /// How the peers are to find this rank's buffers: by address within a process, and otherwise
  /// through the window table.
  buffer_handles export_buffers(const call& request) const {
    if (!request.reachable) return {};
    return peers().island_is_one_process() ? buffer_handles::by_address(request.buffers)
                                           : windows_.export_buffers(request);
  }

  /// Finds the buffers that the island has exported at `agreed`. False if any cannot be used in
  /// place.
  bool resolve(const host_barrier& agreed, table<rank_buffers>& all) const {
    if (!peers().island_is_one_process()) return windows_.resolve(agreed, all);
    bool in_place = true;
    for (int peer = 0; peer < island_size(); ++peer) {
      all[peer] = agreed.of(peer).exported.as_addresses();
      in_place = in_place && all[peer].input != nullptr;
    }
    return in_place;
  }

  /// One call may need all of these at once.
  enum temp_use : std::size_t { for_passes, for_input_copies, for_sums, temp_uses };

  /// Memory in this rank's space, which the next call may use again.
  std::byte* temp_storage(std::size_t bytes, temp_use use = for_passes) {
    return temp_storage_[use].reserve(
        bytes, [this](std::size_t size) { return local_->allocate_temporary(size); });
  }

  std::size_t temp_storage_bytes() const {
    std::size_t total = 0;
    for (const growing_region& each : temp_storage_) total += each.held_bytes();
    return total;
  }

  /// The memory of its space that the rank holds for its calls, apart from plans and channels.
  std::size_t held_bytes() const {
    return temp_storage_bytes() + local_->held_bytes() + (net_ ? net_->held_bytes() : 0);
  }

  /// What `suspend` frees, unless a peer has a graph that needs some of it.
  std::size_t suspendable_bytes() const {
    return local_->releasable_bytes() + (local_->has_graphs() ? 0 : temp_storage_bytes());
  }

  /// Frees the memory that holds nothing between calls, and returns its size. All ranks call it
  /// together once their calls have ended, and make no others until they `resume`.
  std::size_t suspend() {
    const std::size_t before = held_bytes();
    together([this] {
      const table<std::size_t> all = barrier_.all_gather(local_->releasable_bytes());
      if (std::ranges::count(all, std::size_t{0}) == 0) local_->release_scratch();
      if (!local_->has_graphs()) temp_storage_ = {};
    });
    deferred_free::collect();  // All peers have now closed their mappings.
    return before - held_bytes();
  }

  void resume() {
    together([this] { local_->restore_scratch(); });
  }

  /// Keeps the temporaries of a captured call until the rank ends, since any replay uses them.
  void keep_for_graphs(std::shared_ptr<const void> temporaries) {
    captured_temporaries_.push_back(std::move(temporaries));
  }

  /// Room for `call::extents` of the call that is being made.
  std::span<peer_extents> extents() {
    if (extents_.size() == 0) extents_ = table<peer_extents>(size());
    return extents_;
  }

  /// The open group that holds calls of this rank, or null.
  const void*& open_group() noexcept { return open_group_; }

  /// Returns how many one-sided windows were made before this one.
  std::uint32_t count_window() noexcept { return one_sided_windows_++; }

  /// The memory of the plans that have run on this rank, once there has been one.
  std::shared_ptr<plan_workspaces>& workspaces() noexcept { return workspaces_; }

  /// The thread that runs this rank's `async` collectives, once there has been one.
  async_worker* worker() const noexcept { return worker_.get(); }

  void set_worker(std::shared_ptr<async_worker> worker, void (*drain)(async_worker&)) noexcept {
    worker_ = std::move(worker);
    drain_ = drain;
  }

  /// Waits for the `async` collectives, which come before any call that is made now.
  void await_async_calls() const {
    if (worker_) drain_(*worker_);
  }

 private:
  template <class Work>
  void together(const Work& work) {
    try {
      error_state().throw_if_failed();
      work();
      barrier_.barrier();
    } catch (const error& cause) {
      error_state().fail(cause);
      error_state().throw_failure();
    }
  }

  std::shared_ptr<detail::island> island_;
  call_barrier barrier_;
  std::unique_ptr<call_barrier> step_barrier_;
  window_table windows_;
  table<peer_extents> extents_;
  std::array<growing_region, temp_uses> temp_storage_;
  std::vector<std::shared_ptr<const void>> captured_temporaries_;
  std::shared_ptr<plan_workspaces> workspaces_;
  std::uint32_t one_sided_windows_ = 0;
  const void* open_group_ = nullptr;
  owning_process owner_;

  // The engines end before the memory above, and the worker before the engines.
  std::unique_ptr<local_engine> local_;
  std::unique_ptr<net_engine> net_;  ///< Null if the job is one island.
  gpu_context* gpu_ = nullptr;
  const host_ipc* host_ipc_ = nullptr;
  std::shared_ptr<async_worker> worker_;
  void (*drain_)(async_worker&) = nullptr;
};

/// A call as the flight record shows it. A collective has no number yet.
inline call_entry entry_of(const call& made, bool on_device) {
  const auto end = made.sends ? call_entry::role::sender : call_entry::role::receiver;
  return {made.signature, made.is_message() ? static_cast<std::uint64_t>(made.peer) : 0,
          made.site.line(), made.is_message() ? end : call_entry::role::collective,
          static_cast<std::uint8_t>(on_device)};
}

/// Runs `work` on the calls of each rank of a batch, all at once, because none of them can finish
/// alone. Returns the stats if there is only one rank.
inline stats run_on_rank_threads(call_batch calls, stats (*work)(call_batch)) {
  if (calls.front().rank == calls.back().rank) return work(calls);
  table<call_batch> shares(static_cast<int>(calls.size()));
  int ranks = 0;
  for_each_rank(calls, [&](call_batch mine) { shares[ranks++] = mine; });
  run_on_threads(
      ranks, [&](int i) { work(shares[i]); },
      [&](int i) {
        shares[i].front().rank->error_state().fail(
            error(errc::system, "cannot start a thread for a grouped call"));
      });
  return {};
}

/// Runs an agreed call that brings its own algorithm.
inline stats run_own_algorithm(const issued_call& issued, const rank_buffers* in_place,
                               stream_handle stream = nullptr) {
  stats done = issued.call->own_algorithm->perform(issued, in_place, stream);
  done.transport = issued.rank->island().transport_name();
  return done;
}

}  // namespace plenum::detail
