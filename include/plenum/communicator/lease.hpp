#pragma once

#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/island.hpp>
#include <plenum/core/deadline.hpp>
#include <plenum/core/table.hpp>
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
class lease {
 public:
  struct terms {
    /// How long the end of the lease waits for the peers. After that, its memory is freed by the
    /// first later lease that finds them done.
    std::chrono::milliseconds patience{250};

    /// Waits until this rank's kernels are done with the peers' memory.
    std::function<void()> settle = [] {};
  };

  /// As `island::share`. The lease ends with the last of the regions.
  static table<region> share(rendezvous& ranks, const island& members, region mine, terms agreed) {
    if (members.users() == audience::process) return members.share(ranks, std::move(mine));
    region ledger =
        members.share_one(ranks, allocate_host, static_cast<std::size_t>(members.seats()));
    const auto holder =
        std::make_shared<lease>(debt{mine, std::move(ledger)}, members.seat(), std::move(agreed));
    holder->all_ = members.share(ranks, std::move(mine));

    table<region> all(members.seats());
    for (int seat = 0; seat < all.size(); ++seat) {
      all[seat] = holder->all_[seat];
      all[seat].memory = {holder, all[seat].memory.get()};
    }
    return all;
  }

  struct debt {
    region memory;
    region ledger;

    std::atomic<bool>* signatures() const { return start_of<std::atomic<bool>>(ledger); }
    bool is_paid() const {
      return std::all_of(signatures(), signatures() + ledger.size,
                         [](const std::atomic<bool>& closed) { return closed.load(); });
    }
  };

  lease(debt mine, int seat, terms agreed)
      : mine_(std::move(mine)), seat_(seat), terms_(std::move(agreed)) {
    defer({});
  }

  lease(const lease&) = delete;
  lease& operator=(const lease&) = delete;

  ~lease() {
    terms_.settle();
    all_ = table<region>();
    mine_.signatures()[seat_] = true;
    nap_until(after(terms_.patience), [this] { return mine_.is_paid(); });
    defer(std::move(mine_));
  }

 private:
  /// Adds a debt to those of the process, and frees all that are paid.
  static void defer(debt next) {
    struct backlog {
      std::mutex mutex;
      std::vector<debt> debts;
    };
    static backlog& open = *new backlog;  // never destroyed, since CUDA may be gone by then
    const std::scoped_lock lock(open.mutex);
    open.debts.push_back(std::move(next));
    std::erase_if(open.debts, std::mem_fn(&debt::is_paid));
  }

  debt mine_;
  int seat_;
  terms terms_;
  table<region> all_;
};

}  // namespace plenum::detail
