#pragma once

// Connects a `registrar` to an island: to its shared memory, its transports and its monitor.

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/shm/registrar.hpp>
#include <plenum/detail/shm/registration_table.hpp>
#include <plenum/memory/host_memory.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Shares and maps single regions over the transports that connect an island's processes. An offer
/// has room for a handle of each transport in the communicator's list.
struct transport_offers {
  const peer_table& job;

  std::size_t bytes() const noexcept { return job.transports().size() * most_handle_bytes; }

  std::shared_ptr<const void> share(const region& memory, std::span<std::byte> offer) const {
    const auto exchanges = std::make_shared<std::map<int, std::unique_ptr<region_exchange>>>();
    for (const int peer : job.members()) {
      const int index = job.transport_index(peer);
      if (job.in_my_process(peer) || exchanges->contains(index)) continue;
      (*exchanges)[index] = job.transport(index).exchange(job.key());
      (*exchanges)[index]->share(memory, &offer[start_of_handle(index)]);
    }
    return exchanges;
  }

  region map(int island_rank, std::span<const std::byte> offer) const {
    // An owner that has been stopped must not hold up the other owners' requests for long.
    constexpr std::chrono::seconds timeout{5};
    const int index = job.transport_index(job.member(island_rank));
    return job.transport(index).exchange(job.key())->map(&offer[start_of_handle(index)], timeout);
  }

  static std::size_t start_of_handle(int index) noexcept {
    return static_cast<std::size_t>(index) * most_handle_bytes;
  }
};

inline void report_departures(island& members, const registrar& listener) noexcept {
  for (int peer = 0; peer < members.island_size(); ++peer) {
    if (members.error_state().status_block().status_of(peer).left) listener.mark_gone(peer);
  }
}

/// All ranks of an island of several processes call it together. `members` must live until
/// `stop_registrar`. The hooks are those of `registrar::rank_hooks`.
inline std::shared_ptr<registrar> start_registrar(island& members, rendezvous& local_peers,
                                                  std::function<void()> prepare_thread,
                                                  std::function<void()> settle) {
  const peer_table& job = members.peer_table();
  const transport_offers offers{job};
  const int ranks = members.island_size();
  region shared = members.share_one(local_peers, allocate_host,
                                    registration_table::bytes(ranks, offers.bytes()));
  std::vector<int> remote;
  for (int peer = 0; peer < ranks; ++peer) {
    if (!job.in_my_process(job.member(peer))) remote.push_back(peer);
  }
  const error_state& errors = members.error_state();
  registrar::rank_hooks hooks{.share = std::bind_front(&transport_offers::share, offers),
                              .map = std::bind_front(&transport_offers::map, offers),
                              .prepare_thread = std::move(prepare_thread),
                              .settle = std::move(settle),
                              .has_failed = [&errors] { return errors.failed(); },
                              .timeout = [&errors] { return errors.timeout(); }};
  auto made = std::make_shared<registrar>(
      registration_table(std::move(shared), ranks, offers.bytes()), members.island_rank(),
      std::move(remote), std::move(hooks), registrar::patience());
  members.on_tick([&members, made] {
    report_departures(members, *made);
    made->poll();
  });
  return made;
}

inline void stop_registrar(island& members, registrar& started) noexcept {
  started.close();
  members.on_tick(nullptr);
  report_departures(members, started);
}

}  // namespace plenum::detail
