#pragma once

#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/shm/host_barrier.hpp>
#include <plenum/detail/shm/wait.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/trace/clock_sync.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

class monitor;
class proxy;

/// An island is a set of ranks that can all map each other's memory: typically the ranks of one
/// node. Inside an island, ranks communicate with loads and stores. Between islands they send
/// messages over a network transport. A rank's index within its island is its island rank.
///
/// This class is one rank's view of its island. A device communicator and its `host()` share one,
/// and so fail together.
class island : public std::enable_shared_from_this<island> {
 public:
  using allocator = region (*)(std::size_t, sharing_scope);
  using peer_filter = std::function<bool(int island_rank)>;

  /// `allocate_status` gives host memory that this rank's kernels, if it has any, can reach.
  island(rendezvous& world, detail::peer_table job, options settings, allocator allocate_status,
         bool has_kernels)
      : peer_table_(std::move(job)),
        settings_(std::move(settings)),
        hosts_(world.hosts()),
        has_kernels_(has_kernels),
        gone_(peer_table_.size()),
        errors_(share_status_block(world, allocate_status), peer_table_, has_kernels, settings_),
        backoff_(errors_),
        setup_barrier_(errors_.status_block().memory(), backoff_) {
    if (peer_table_.any_traces()) align_clock(world);
  }

  int island_rank() const noexcept { return peer_table_.places().island_rank; }
  int island_size() const noexcept { return peer_table_.island_size(); }
  const detail::peer_table& peer_table() const noexcept { return peer_table_; }
  const options& settings() const noexcept { return settings_; }
  plenum::encryption encryption() const noexcept { return encryption_; }
  detail::error_state& error_state() noexcept { return errors_; }
  const detail::backoff_wait& backoff_wait() const noexcept { return backoff_; }

  /// The addresses through which this rank joined the job.
  const rendezvous::addresses& hosts() const noexcept { return hosts_; }

  /// Who must be able to map the memory that the island shares.
  sharing_scope users() const noexcept {
    return peer_table_.island_is_one_process() ? sharing_scope::process : sharing_scope::host;
  }

  /// The last transport of the communicator's list that this rank needs within the island.
  std::string_view transport_name() const noexcept {
    return peer_table_.transport(last_transport_).name;
  }

  /// The rendezvous of the island's ranks during setup.
  rendezvous& among(rendezvous& world) noexcept {
    return peer_table_.one_island() ? world : setup_barrier_;
  }

  /// Maps the `mine` of every rank of the island, and returns them by island rank. `ranks` is the
  /// rendezvous of either the island or the job. If any rank fails, all throw `unreachable`.
  /// With `wants`, it maps only the peers for which that is true.
  table<region> share(rendezvous& ranks, region mine, const peer_filter& wants = {}) const {
    return share(ranks, std::move(mine), errors_.timeout(), wants);
  }

  /// Allocates one region that the whole island maps.
  region share_one(rendezvous& ranks, allocator allocate, std::size_t bytes) const {
    return share(ranks, island_rank() == 0 ? allocate(bytes, users()) : region{})[0];
  }

  /// Gives each rank `bytes` of host memory that the whole island maps, by island rank. Processes
  /// get slices of one region, since fetching one from each peer costs the square of their number.
  table<region> share_slices(rendezvous& ranks, std::size_t bytes) const {
    if (users() == sharing_scope::process) return share(ranks, allocate_host(bytes, users()));
    const std::size_t stride = round_up(bytes, static_cast<std::size_t>(getpagesize()));
    const region whole =
        share_one(ranks, allocate_host, stride * static_cast<std::size_t>(island_size()));
    table<region> all(island_size());
    for (std::size_t offset = 0; region& slice : all) {
      slice = {{whole.memory, whole.memory.get() + offset}, bytes};
      offset += stride;
    }
    return all;
  }

  /// Opens the network transports that some pair of ranks needs, indexed as in the communicator's
  /// list. Peers must know `key`. The first call settles which those are: it skips any that
  /// declines. Later calls throw instead, since the transports of the first are in use by then.
  table<std::unique_ptr<erased_network>> open_transports(rendezvous& world, const secret& key) {
    const transport::context context{peer_table_.rank(),
                                     peer_table_.size(),
                                     key,
                                     hosts_.local,
                                     hosts_.root,
                                     std::max(peer_table_.cores(), 1),
                                     settings_.transport_argument,
                                     encryption_,
                                     has_kernels_};
    const bool is_settled = std::exchange(has_opened_transports_, true);
    table<std::unique_ptr<erased_network>> all(static_cast<int>(peer_table_.transports().size()));
    for (int index = 0; index < all.size(); ++index) {
      const any_transport& entry = peer_table_.transport(index);
      if (entry.make_network == nullptr || world.all_agree(!peer_table_.uses_network(index))) {
        continue;
      }
      all[index] = entry.make_network();
      const std::optional<error> declined = entry.connect(*all[index], world, context);
      if (!declined) continue;
      if (is_settled) {
        throw error(errc::unreachable,
                    concat("cannot open ", entry.name, " once more: ", declined->what()),
                    declined->ranks());
      }
      all[index] = nullptr;
      peer_table_.skip_transport(index, declined->what());
    }
    return all;
  }

  /// Notes that a rank of the job will make no more calls. Any thread may call this.
  void mark_gone(int rank) noexcept {
    if (rank < 0 || rank >= gone_.size()) return;
    gone_[rank] = true;
    if (!peer_table_.in_my_island(rank)) return;
    const int peer = peer_table_.places().island_rank_of(rank);
    std::atomic_ref(errors_.status_block().departures()[peer]).store(1);
    errors_.mark_left(peer);
  }
  bool is_gone(int rank) const noexcept { return gone_[rank]; }

  /// The GPU of each rank of the job, as that rank's process numbers them. Empty for host ranks.
  table<int>& gpus() noexcept { return gpus_; }
  int gpu() const noexcept { return gpus_[peer_table_.rank()]; }

  /// The rank's proxy thread, which runs while it has a task.
  std::weak_ptr<detail::proxy>& proxy() noexcept { return proxy_; }

  /// Null if the job is a single island in a single process.
  detail::monitor* monitor() const noexcept { return monitor_.get(); }

  /// A template, because `monitor` is incomplete here.
  template <std::same_as<detail::monitor> Monitor>
  void set_monitor(std::shared_ptr<Monitor> started) noexcept {
    errors_.report_to(*started);
    monitor_ = std::move(started);
  }

  /// Has the control thread run `task` at least every 10 ms, in place of any earlier task. It must
  /// not block, throw, or call CUDA, since the heartbeats would stop.
  void on_tick(std::function<void()> task) noexcept {
    const std::scoped_lock lock(tick_mutex_);
    tick_task_.swap(task);
  }

  /// Returns whether there is such a task.
  bool tick() noexcept {
    const std::scoped_lock lock(tick_mutex_);
    if (tick_task_) tick_task_();
    return tick_task_ != nullptr;
  }

 private:
  table<region> share(rendezvous& ranks, region mine, std::chrono::duration<double> timeout,
                      const peer_filter& wants = {}) const {
    table<region> all(island_size());
    for (int next = 0; const any_transport& entry : peer_table_.transports()) {
      const int index = next++;
      if (entry.exchange == nullptr) continue;
      std::vector<wanted_region> wanted;
      const region* offered = nullptr;
      for (int peer = 0; peer < island_size(); ++peer) {
        const int rank = peer_table_.member(peer);
        if (peer == island_rank() || peer_table_.transport_index(rank) != index) continue;
        offered = &mine;
        if (wants && !wants(peer)) continue;
        wanted.push_back({ranks.size() == island_size() ? peer : rank, &all[peer]});
      }
      entry.exchange(peer_table_.key())->run(ranks, peer_table_.rank(), offered, wanted, timeout);
    }
    all[island_rank()] = std::move(mine);
    for (region& shared : all) shared.descriptor.reset();
    return all;
  }

  status_block share_status_block(rendezvous& world, allocator allocate) const {
    const std::size_t bytes =
        round_up(status_block::bytes(island_size()), cache_line) + host_barrier::bytes(peer_table_);
    // The control thread reads this even after a CUDA reset has freed the memory that CUDA
    // allocated.
    const sharing_scope readers = peer_table_.one_island() ? users() : sharing_scope::host;
    return {share(world, island_rank() == 0 ? allocate(bytes, readers) : region{},
                  settings_.timeout)[0],
            island_size()};
  }

  /// Aligns this rank's trace clock with rank 0's. Rank 0 adds the offset that its own process
  /// computed last, so that all communicators of a job agree.
  [[gnu::cold]] void align_clock(rendezvous& world) const {
    static std::atomic<std::int64_t> of_process = 0;
    const std::int64_t inherited = world.all_gather(of_process.load())[0];
    const std::int64_t offset = inherited + clock_offset(world, timeline::now);
    of_process = offset;
    if (errors_.timeline() != nullptr) errors_.timeline()->set_offset(offset);
  }

  int find_last_transport() const {
    int last = 0;
    for (const int peer : peer_table_.members()) {
      if (peer != peer_table_.rank()) last = std::max(last, peer_table_.transport_index(peer));
    }
    return last;
  }

  detail::peer_table peer_table_;
  options settings_;
  plenum::encryption encryption_ = chosen_encryption(settings_);
  int last_transport_ = find_last_transport();
  bool has_opened_transports_ = false;
  rendezvous::addresses hosts_;
  bool has_kernels_;
  table<int> gpus_;
  table<std::atomic<bool>> gone_;
  detail::error_state errors_;
  detail::backoff_wait backoff_;
  host_barrier setup_barrier_;
  std::mutex tick_mutex_;
  std::function<void()> tick_task_;
  std::weak_ptr<detail::proxy> proxy_;
  std::shared_ptr<detail::monitor> monitor_;
};

}  // namespace plenum::detail
