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

/// GPU memory that the processes of an island have mapped from each other. CUDA forbids freeing it
/// while another process has it open, so each rank signs a ledger once it has closed its peers'.
class ipc_lifetime {
 public:
  struct policy {
    /// How long the end of the lease waits for the peers. After that, its memory is freed by the
    /// first later lease that finds them done.
    std::chrono::milliseconds patience{250};

    /// Waits until this rank's kernels are done with the peers' memory.
    std::function<void()> settle = [] {};
  };

  /// As `island::share`. The lease ends with the last of the regions.
  static table<region> share(rendezvous& ranks, const island& members, region mine, policy agreed) {
    if (members.users() == sharing_scope::process) return members.share(ranks, std::move(mine));
    region closed_flags =
        members.share_one(ranks, allocate_host, static_cast<std::size_t>(members.island_size()));
    const auto holder = std::make_shared<ipc_lifetime>(deferred_free{mine, std::move(closed_flags)},
                                                       members.island_rank(), std::move(agreed));
    holder->all_ = members.share(ranks, std::move(mine));

    table<region> all(members.island_size());
    for (int island_rank = 0; island_rank < all.size(); ++island_rank) {
      all[island_rank] = holder->all_[island_rank];
      all[island_rank].memory = {holder, all[island_rank].memory.get()};
    }
    return all;
  }

  struct deferred_free {
    region memory;
    region closed_flags;

    std::atomic<bool>* signatures() const { return start_of<std::atomic<bool>>(closed_flags); }
    bool is_paid() const {
      return std::all_of(signatures(), signatures() + closed_flags.size,
                         [](const std::atomic<bool>& closed) { return closed.load(); });
    }
  };

  ipc_lifetime(deferred_free mine, int island_rank, policy agreed)
      : mine_(std::move(mine)), island_rank_(island_rank), policy_(std::move(agreed)) {
    defer({});
  }

  ipc_lifetime(const ipc_lifetime&) = delete;
  ipc_lifetime& operator=(const ipc_lifetime&) = delete;

  ~ipc_lifetime() {
    policy_.settle();
    all_ = table<region>();
    mine_.signatures()[island_rank_] = true;
    nap_until(after(policy_.patience), [this] { return mine_.is_paid(); });
    defer(std::move(mine_));
  }

 private:
  /// Adds a debt to those of the process, and frees all that are paid.
  static void defer(deferred_free next) {
    struct pending_frees {
      std::mutex mutex;
      std::vector<deferred_free> frees;
    };
    static pending_frees& open =
        *new pending_frees;  // never destroyed, since CUDA may be gone by then
    const std::scoped_lock lock(open.mutex);
    open.frees.push_back(std::move(next));
    std::erase_if(open.frees, std::mem_fn(&deferred_free::is_paid));
  }

  deferred_free mine_;
  int island_rank_;
  policy policy_;
  table<region> all_;
};

}  // namespace plenum::detail
