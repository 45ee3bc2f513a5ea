#pragma once

#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/fault/error_state.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/shm/host_barrier.hpp>
#include <plenum/detail/shm/wait.hpp>
#include <plenum/detail/topology/peer_table.hpp>
#include <plenum/detail/trace/clock_sync.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

class monitor;

/// One rank's hold on the ranks whose memory it maps, which it numbers by seat. A device
/// communicator and its `host()` share one, and so fail together.
class island {
 public:
  using allocator = region (*)(std::size_t, sharing_scope);

  /// `allocate_status` gives host memory that this rank's kernels, if it has any, can reach.
  island(rendezvous& world, detail::peer_table job, options settings, allocator allocate_status,
         bool has_kernels)
      : peer_table_(std::move(job)),
        settings_(std::move(settings)),
        hosts_(world.hosts()),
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
  detail::error_state& error_state() noexcept { return errors_; }
  const detail::backoff_wait& backoff_wait() const noexcept { return backoff_; }

  /// How this rank reached the others when it joined.
  const rendezvous::addresses& hosts() const noexcept { return hosts_; }

  /// Who may come to use the memory that the island's ranks share.
  sharing_scope users() const noexcept {
    return peer_table_.island_is_one_process() ? sharing_scope::process : sharing_scope::host;
  }

  /// The last transport of the communicator's list that this rank needs within the island.
  std::string_view transport_name() const noexcept {
    return peer_table_.transport(last_transport_).name;
  }

  /// Where the island's ranks talk while they join.
  rendezvous& among(rendezvous& world) noexcept {
    return peer_table_.one_island() ? world : setup_barrier_;
  }

  /// Every rank's `mine` by seat, as this rank addresses it. `ranks` are the island's or the job's.
  /// If any cannot share, all throw `unreachable`.
  table<region> share(rendezvous& ranks, region mine) const {
    return share(ranks, std::move(mine), errors_.timeout());
  }

  /// One region for the whole island.
  region share_one(rendezvous& ranks, allocator allocate, std::size_t bytes) const {
    return share(ranks, island_rank() == 0 ? allocate(bytes, users()) : region{})[0];
  }

  /// The message transports by their places in the list, open to those who know `key`.
  table<std::unique_ptr<open_transport>> open_transports(rendezvous& world,
                                                         const secret& key) const {
    const transport::context context{peer_table_.rank(),
                                     peer_table_.size(),
                                     key,
                                     hosts_.local,
                                     hosts_.root,
                                     std::max(peer_table_.cores(), 1),
                                     settings_.transport_argument};
    table<std::unique_ptr<open_transport>> all(static_cast<int>(peer_table_.transports().size()));
    for (int transport_index = 0; transport_index < all.size(); ++transport_index) {
      const any_transport& way = peer_table_.transport(transport_index);
      if (way.open != nullptr) all[transport_index] = way.open(world, context);
    }
    return all;
  }

  /// Notes that a rank of the job makes no more calls. Any thread may.
  void mark_gone(int rank) noexcept {
    if (rank < 0 || rank >= gone_.size()) return;
    gone_[rank] = true;
    const auto local_peer =
        std::find(peer_table_.members().begin(), peer_table_.members().end(), rank);
    if (local_peer == peer_table_.members().end()) return;
    const auto peer = static_cast<int>(local_peer - peer_table_.members().begin());
    std::atomic_ref(errors_.status_block().departures()[peer]).store(1);
    errors_.mark_left(peer);
  }
  bool is_gone(int rank) const noexcept { return gone_[rank]; }

  /// The GPU of every rank of the job, by its own process's numbering, if they have any.
  table<int>& gpus() noexcept { return gpus_; }
  int gpu() const noexcept { return gpus_[peer_table_.rank()]; }

  /// Its link to the rest of the job, unless the job is this island and one process.
  detail::monitor* monitor() const noexcept { return monitor_.get(); }
  template <std::same_as<detail::monitor> Monitor>
  void set_monitor(std::shared_ptr<Monitor> started) noexcept {
    errors_.report_to(*started);
    monitor_ = std::move(started);
  }

 private:
  table<region> share(rendezvous& ranks, region mine, std::chrono::duration<double> timeout) const {
    table<region> all(island_size());
    for (int transport_index = 0; const any_transport& way : peer_table_.transports()) {
      std::vector<wanted_region> wanted;
      for (int peer = 0; way.exchange != nullptr && peer < island_size(); ++peer) {
        const int rank = peer_table_.member(peer);
        if (peer != island_rank() && peer_table_.transport_index(rank) == transport_index) {
          wanted.push_back({ranks.size() == island_size() ? peer : rank, &all[peer]});
        }
      }
      if (way.exchange != nullptr) {
        way.exchange(ranks, peer_table_.rank(), peer_table_.key(), mine, wanted, timeout);
      }
      ++transport_index;
    }
    all[island_rank()] = std::move(mine);
    for (region& shared : all) shared.descriptor.reset();
    return all;
  }

  status_block share_status_block(rendezvous& world, allocator allocate) const {
    const std::size_t bytes =
        round_up(status_block::bytes(island_size()), cache_line) + host_barrier::bytes(peer_table_);
    // The liaison reads it, also once CUDA has been reset and has freed the memory that it pinned.
    const sharing_scope readers = peer_table_.one_island() ? users() : sharing_scope::host;
    return {share(world, island_rank() == 0 ? allocate(bytes, readers) : region{},
                  settings_.timeout)[0],
            island_size()};
  }

  /// Rank 0 passes on the offset that its process took last, so all of a job's communicators agree.
  [[gnu::cold]] void align_clock(rendezvous& world) const {
    static std::atomic<std::int64_t> of_process = 0;
    const std::int64_t inherited = world.all_gather(of_process.load())[0];
    const std::int64_t offset = inherited + clock_offset(world, timeline::now);
    of_process = offset;
    if (errors_.timeline() != nullptr) errors_.timeline()->set_offset(offset);
  }

  int find_last_transport() const {
    int last = 0;
    for (const int local_peer : peer_table_.members()) {
      if (local_peer != peer_table_.rank())
        last = std::max(last, peer_table_.transport_index(local_peer));
    }
    return last;
  }

  detail::peer_table peer_table_;
  options settings_;
  int last_transport_ = find_last_transport();
  rendezvous::addresses hosts_;
  table<int> gpus_;
  table<std::atomic<bool>> gone_;
  detail::error_state errors_;
  detail::backoff_wait backoff_;
  host_barrier setup_barrier_;
  std::shared_ptr<detail::monitor> monitor_;
};

}  // namespace plenum::detail
