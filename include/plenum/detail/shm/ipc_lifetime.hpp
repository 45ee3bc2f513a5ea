#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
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
#include <mutex>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Keeps GPU memory alive while other processes of the island have it mapped, since CUDA forbids
/// freeing it until then. Each rank sets a shared flag once it has closed its mappings of its
/// peers' memory.
class ipc_lifetime {
 public:
  struct policy {
    /// How long the destructor waits for the peers. If they take longer, the memory is freed when a
    /// later `ipc_lifetime` is created or destroyed and finds them done.
    std::chrono::milliseconds patience{250};

    /// Waits until this rank's kernels are done with the peers' memory.
    std::function<void()> settle = [] {};
  };

  /// Like `island::share`. The regions own the `ipc_lifetime` together.
  static table<region> share(rendezvous& ranks, const island& members, region mine,
                             policy settings) {
    if (members.users() == sharing_scope::process) return members.share(ranks, std::move(mine));
    region closed_flags =
        members.share_one(ranks, allocate_host, static_cast<std::size_t>(members.island_size()));
    const auto holder = std::make_shared<ipc_lifetime>(deferred_free{mine, std::move(closed_flags)},
                                                       members.island_rank(), std::move(settings));
    holder->all_ = members.share(ranks, std::move(mine));

    table<region> all(members.island_size());
    for (int peer = 0; peer < all.size(); ++peer) {
      all[peer] = holder->all_[peer];
      all[peer].memory = {holder, all[peer].memory.get()};
    }
    return all;
  }

  struct deferred_free {
    region memory;
    region closed_flags;

    std::atomic<bool>* flags() const { return start_of<std::atomic<bool>>(closed_flags); }
    bool is_closed_by_all() const {
      return std::all_of(flags(), flags() + closed_flags.size,
                         [](const std::atomic<bool>& closed) { return closed.load(); });
    }
  };

  ipc_lifetime(deferred_free mine, int island_rank, policy settings)
      : mine_(std::move(mine)), island_rank_(island_rank), policy_(std::move(settings)) {
    defer({});  // Only collects earlier entries.
  }

  ipc_lifetime(const ipc_lifetime&) = delete;
  ipc_lifetime& operator=(const ipc_lifetime&) = delete;

  ~ipc_lifetime() {
    policy_.settle();
    all_ = table<region>();
    mine_.flags()[island_rank_] = true;
    poll_until(after(policy_.patience), [this] { return mine_.is_closed_by_all(); });
    defer(std::move(mine_));
  }

 private:
  /// Adds `next` to the process's list, and frees every entry that all ranks have closed.
  static void defer(deferred_free next) {
    struct pending_frees {
      std::mutex mutex;
      std::vector<deferred_free> frees;
    };
    // Never destroyed, since CUDA may have shut down by then.
    static pending_frees& pending = *new pending_frees;
    const std::scoped_lock lock(pending.mutex);
    pending.frees.push_back(std::move(next));
    std::erase_if(pending.frees, std::mem_fn(&deferred_free::is_closed_by_all));
  }

  deferred_free mine_;
  int island_rank_;
  policy policy_;
  table<region> all_;
};

}  // namespace plenum::detail
