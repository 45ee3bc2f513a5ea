#pragma once

#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/communicator/board.hpp>
#include <plenum/communicator/health.hpp>
#include <plenum/communicator/waiter.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/table.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/any_mapping.hpp>
#include <plenum/transport/concepts.hpp>

#include <sched.h>

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

/// One of a communicator's transports, and the peers for which it is the first that reaches.
struct route {
  std::shared_ptr<any_mapping> transport;
  std::vector<int> peers;
};

using mapping_list = table<route>;

/// One rank's hold on the ranks whose memory it maps. A device communicator and its `host()`
/// share one, and so fail together.
class island {
 public:
  using allocator = region (*)(std::size_t);

  /// `allocate_board` gives host memory that this rank's kernels, if it has any, can reach.
  island(rendezvous& ranks, mapping_list transports, const options& settings,
         allocator allocate_board, bool has_kernels)
      : rank_(ranks.rank()),
        size_(ranks.size()),
        settings_(settings),
        routes_(find_routes(ranks, std::move(transports))),
        health_(board(share_one(ranks, allocate_board, board::bytes(size_)), size_), rank_, size_,
                has_kernels, settings),
        waiter_(health_, rank_, outnumber_cores(ranks)) {}

  int rank() const noexcept { return rank_; }
  int size() const noexcept { return size_; }
  const options& settings() const noexcept { return settings_; }
  detail::health& health() noexcept { return health_; }
  const detail::waiter& waiter() const noexcept { return waiter_; }

  /// The last transport of the communicator's list that this rank needs.
  std::string_view transport_name() const noexcept { return transport_name_; }

  /// Every rank's `mine`, as this rank addresses it.
  table<region> share(rendezvous& ranks, const region& mine) {
    table<region> all(size_);
    for (const route& way : routes_) way.transport->exchange(ranks, mine, way.peers, all);
    all[rank_] = mine;
    return all;
  }

  /// One region for the whole island.
  region share_one(rendezvous& ranks, allocator allocate, std::size_t bytes) {
    return share(ranks, rank_ == 0 ? allocate(bytes) : region{})[0];
  }

 private:
  mapping_list find_routes(rendezvous& ranks, mapping_list routes) {
    const transport::endpoint here;
    const table<transport::endpoint> endpoints = ranks.all_gather(here);
    int last_used = 0;
    for (int peer = 0; peer < size_; ++peer) {
      if (peer == rank_) continue;
      int first = 0;
      while (first < routes.size() && !routes[first].transport->reaches(here, endpoints[peer])) {
        ++first;
      }
      if (first == routes.size()) {
        throw error(errc::unreachable,
                    concat("no transport of this communicator connects ranks ", rank_, " and ",
                           peer, "; add one that does to its list"),
                    {peer});
      }
      routes[first].peers.push_back(peer);
      last_used = std::max(last_used, first);
    }
    transport_name_ = routes[last_used].transport->name();
    return routes;
  }

  static bool outnumber_cores(rendezvous& ranks) {
    cpu_set_t all{};
    sched_getaffinity(0, sizeof(all), &all);
    struct affinity {
      cpu_set_t cores;  // nvcc crashes on a container of a struct that has only a typedef's name
    };
    for (affinity& theirs : ranks.all_gather(affinity{all})) CPU_OR(&all, &all, &theirs.cores);
    return ranks.size() > CPU_COUNT(&all);
  }

  int rank_;
  int size_;
  options settings_;
  std::string_view transport_name_;
  mapping_list routes_;
  detail::health health_;
  detail::waiter waiter_;
};

}  // namespace plenum::detail
