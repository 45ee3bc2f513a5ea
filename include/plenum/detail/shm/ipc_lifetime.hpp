#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/shm/deferred_free.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/memory/region.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

namespace plenum::detail {

/// Keeps GPU memory alive while other processes of the island have it mapped, since CUDA forbids
/// freeing it until then. Each rank sets a shared flag once it has closed its mappings of its
/// peers' memory.
class ipc_lifetime {
 public:
  struct policy {
    /// How long the destructor waits for the peers. If they take longer, the memory is left as a
    /// `deferred_free`.
    std::chrono::milliseconds patience{250};

    /// Waits until this rank's kernels are done with the peers' memory.
    std::function<void()> settle = [] {};
  };

  /// Like `island::share`. The regions own the `ipc_lifetime` together.
  static table<region> share(rendezvous& ranks, const island& members, region mine, policy settings,
                             const island::peer_filter& wants = {}) {
    if (members.users() == sharing_scope::process) {
      return members.share(ranks, std::move(mine), wants);
    }
    region closed_flags =
        members.share_one(ranks, allocate_host, static_cast<std::size_t>(members.island_size()));
    const auto holder = std::make_shared<ipc_lifetime>(mine, std::move(closed_flags),
                                                       members.island_rank(), std::move(settings));
    holder->all_ = members.share(ranks, std::move(mine), wants);

    table<region> all(members.island_size());
    for (int peer = 0; peer < all.size(); ++peer) {
      all[peer] = holder->all_[peer];
      all[peer].memory = {holder, all[peer].memory.get()};
    }
    return all;
  }

  ipc_lifetime(region mine, region closed_flags, int island_rank, policy settings)
      : mine_(std::move(mine)),
        closed_flags_(std::move(closed_flags)),
        island_rank_(island_rank),
        policy_(std::move(settings)) {
    deferred_free::collect();
  }

  ipc_lifetime(const ipc_lifetime&) = delete;
  ipc_lifetime& operator=(const ipc_lifetime&) = delete;

  ~ipc_lifetime() {
    policy_.settle();
    all_ = table<region>();
    start_of<std::atomic<bool>>(closed_flags_)[island_rank_] = true;
    const auto is_closed_by_all = [flags = closed_flags_] {
      const auto* const first = start_of<std::atomic<bool>>(flags);
      return std::all_of(first, first + flags.size,
                         [](const std::atomic<bool>& closed) { return closed.load(); });
    };
    poll_until(after(policy_.patience), is_closed_by_all);
    deferred_free::add({std::move(mine_), is_closed_by_all});
  }

 private:
  region mine_;
  region closed_flags_;
  int island_rank_;
  policy policy_;
  table<region> all_;
};

}  // namespace plenum::detail
