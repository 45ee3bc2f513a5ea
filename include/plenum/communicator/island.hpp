#pragma once

#include <plenum/bootstrap/clock_offset.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/bootstrap/secret.hpp>
#include <plenum/communicator/board.hpp>
#include <plenum/communicator/health.hpp>
#include <plenum/communicator/meeting.hpp>
#include <plenum/communicator/roster.hpp>
#include <plenum/communicator/waiter.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/config.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/table.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/any_transport.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

/// One rank's hold on the ranks whose memory it maps, which it numbers by seat. A device
/// communicator and its `host()` share one, and so fail together.
class island {
 public:
  using allocator = region (*)(std::size_t, audience);

  /// `allocate_board` gives host memory that this rank's kernels, if it has any, can reach.
  island(rendezvous& world, detail::roster job, options settings, allocator allocate_board,
         bool has_kernels)
      : roster_(std::move(job)),
        settings_(std::move(settings)),
        hosts_(world.hosts()),
        gone_(roster_.size()),
        health_(share_board(world, allocate_board), roster_, has_kernels, settings_),
        waiter_(health_),
        lobby_(health_.board().memory(), waiter_) {
    if (roster_.any_traces()) align_clock(world);
  }

  int seat() const noexcept { return roster_.places().seat; }
  int seats() const noexcept { return roster_.seats(); }
  const detail::roster& roster() const noexcept { return roster_; }
  const options& settings() const noexcept { return settings_; }
  detail::health& health() noexcept { return health_; }
  const detail::waiter& waiter() const noexcept { return waiter_; }

  /// How this rank reached the others when it joined.
  const rendezvous::addresses& hosts() const noexcept { return hosts_; }

  /// Who may come to use the memory that the island's ranks share.
  audience users() const noexcept {
    return roster_.island_is_one_process() ? audience::process : audience::host;
  }

  /// The last transport of the communicator's list that this rank needs within the island.
  std::string_view transport_name() const noexcept { return roster_.transport(last_route_).name; }

  /// Where the island's ranks talk while they join.
  rendezvous& among(rendezvous& world) noexcept { return roster_.one_island() ? world : lobby_; }

  /// Every rank's `mine` by seat, as this rank addresses it. `ranks` are the island's or the job's.
  /// If any cannot share, all throw `unreachable`.
  table<region> share(rendezvous& ranks, region mine) const {
    return share(ranks, std::move(mine), health_.timeout());
  }

  /// One region for the whole island.
  region share_one(rendezvous& ranks, allocator allocate, std::size_t bytes) const {
    return share(ranks, seat() == 0 ? allocate(bytes, users()) : region{})[0];
  }

  /// The message transports by their places in the list, open to those who know `key`.
  PLENUM_ON_DEMAND
  table<std::unique_ptr<messenger>> open_messengers(rendezvous& world, const secret& key) const {
    const transport::context context{roster_.rank(),
                                     roster_.size(),
                                     key,
                                     hosts_.local,
                                     hosts_.root,
                                     std::max(roster_.cores(), 1),
                                     settings_.transport_argument};
    table<std::unique_ptr<messenger>> all(static_cast<int>(roster_.transports().size()));
    for (int route = 0; route < all.size(); ++route) {
      const any_transport& way = roster_.transport(route);
      if (way.open != nullptr) all[route] = way.open(world, context);
    }
    return all;
  }

  /// Notes that a rank of the job makes no more calls. Any thread may.
  void mark_gone(int rank) noexcept {
    if (rank < 0 || rank >= gone_.size()) return;
    gone_[rank] = true;
    const auto mate = std::find(roster_.members().begin(), roster_.members().end(), rank);
    if (mate == roster_.members().end()) return;
    const auto peer = static_cast<int>(mate - roster_.members().begin());
    std::atomic_ref(health_.board().departures()[peer]).store(1);
    health_.mark_left(peer);
  }
  bool is_gone(int rank) const noexcept { return gone_[rank]; }

  /// The GPU of every rank of the job, by its own process's numbering, if they have any.
  table<int>& gpus() noexcept { return gpus_; }
  int gpu() const noexcept { return gpus_[roster_.rank()]; }

  /// Its link to the rest of the job, unless the job is this island and one process.
  court* higher_court() const noexcept { return court_.get(); }
  void answer_to(std::unique_ptr<court> higher) noexcept {
    court_ = std::move(higher);
    health_.answer_to(*court_);
  }

 private:
  table<region> share(rendezvous& ranks, region mine, std::chrono::duration<double> timeout) const {
    table<region> all(seats());
    for (int route = 0; const any_transport& way : roster_.transports()) {
      std::vector<wanted_region> wanted;
      for (int peer = 0; way.exchange != nullptr && peer < seats(); ++peer) {
        const int rank = roster_.member(peer);
        if (peer != seat() && roster_.route(rank) == route) {
          wanted.push_back({ranks.size() == seats() ? peer : rank, &all[peer]});
        }
      }
      if (way.exchange != nullptr) {
        way.exchange(ranks, roster_.rank(), roster_.key(), mine, wanted, timeout);
      }
      ++route;
    }
    all[seat()] = std::move(mine);
    for (region& shared : all) shared.descriptor.reset();
    return all;
  }

  board share_board(rendezvous& world, allocator allocate) const {
    const std::size_t bytes = round_up(board::bytes(seats()), cache_line) + meeting::bytes(roster_);
    // The liaison reads it, also once CUDA has been reset and has freed the memory that it pinned.
    const audience readers = roster_.one_island() ? users() : audience::host;
    return {share(world, seat() == 0 ? allocate(bytes, readers) : region{}, settings_.timeout)[0],
            seats()};
  }

  /// Rank 0 passes on the offset that its process took last, so all of a job's communicators agree.
  [[gnu::cold]] void align_clock(rendezvous& world) const {
    static std::atomic<std::int64_t> of_process = 0;
    const std::int64_t inherited = world.all_gather(of_process.load())[0];
    const std::int64_t offset = inherited + clock_offset(world, timeline::now);
    of_process = offset;
    if (health_.timeline() != nullptr) health_.timeline()->set_offset(offset);
  }

  int find_last_route() const {
    int last = 0;
    for (const int mate : roster_.members()) {
      if (mate != roster_.rank()) last = std::max(last, roster_.route(mate));
    }
    return last;
  }

  detail::roster roster_;
  options settings_;
  int last_route_ = find_last_route();
  rendezvous::addresses hosts_;
  table<int> gpus_;
  table<std::atomic<bool>> gone_;
  detail::health health_;
  detail::waiter waiter_;
  meeting lobby_;
  std::unique_ptr<court> court_;
};

}  // namespace plenum::detail
