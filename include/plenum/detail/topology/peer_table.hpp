#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/topology/island_map.hpp>
#include <plenum/detail/topology/tuning_file.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/detail/erased.hpp>

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

using transport_list = std::span<const any_transport>;

/// What a rank tells all others as it joins.
struct peer_info {
  transport::endpoint where;
  std::uint64_t machine = 0;  ///< The physical host, regardless of `host_id`.
  std::uint64_t core_set = 0;
  std::uint64_t config_hash = 0;  ///< Of the settings that must be equal on all ranks.
  std::uint64_t tuning = 0;
  secret nonce = {};
  std::int32_t cores = 0;
  std::int32_t pid = 0;
  std::uint8_t traces = 0;
  char host[39] = {};

  /// `host` was received over a network, so it may not be null-terminated.
  std::string_view host_name() const {
    const std::string_view text(host, sizeof(host));
    return text.substr(0, text.find('\0'));
  }

  static peer_info mine(const options& settings, transport_list transports, bool on_device,
                        const tuning_file& tuned) {
    const std::string_view id =
        settings.host_id.empty() ? setting("PLENUM_HOST_ID") : trim(settings.host_id);
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    std::string config_hash = concat(on_device, " ", settings.scratch_bytes, " ",
                                     static_cast<int>(settings.launch), " ", settings.min_blocks);
    for (const any_transport& next : transports) config_hash += concat(" ", next.name);

    peer_info info;
    info.machine = machine_identity();
    info.where = {digest(concat(info.machine, " ", id)), process_identity(), network_identity()};
    info.core_set = digest({reinterpret_cast<const char*>(&allowed), sizeof(allowed)});
    info.config_hash = digest(config_hash);
    info.tuning = tuned.fingerprint();
    info.nonce = random_secret();
    info.cores = CPU_COUNT(&allowed);
    info.pid = getpid();
    info.traces = trace_settings::from_environment().path.empty() ? 0 : 1;
    (id.empty() ? detail::host_name() : std::string(id)).copy(info.host, sizeof(info.host) - 1);
    return info;
  }
};

/// Where each rank of the job runs, and which transport connects each pair. All ranks compute the
/// same answers.
class peer_table {
 public:
  /// All ranks of `world` construct it together.
  peer_table(rendezvous& world, const peer_info& mine, transport_list transports, tuning_file tuned)
      : infos_(world.all_gather(mine)),
        key_(derive(world.key(), infos_[0].nonce)),
        rank_(world.rank()),
        transports_(transports),
        reasons_to_skip_(static_cast<int>(transports.size())),
        tuned_(std::move(tuned)),
        places_(form_islands(), rank_) {
    require_same_config();
    require_connected();
    for (int peer = 0; peer < size(); ++peer) {
      one_process_ = one_process_ && (!in_my_island(peer) || in_my_process(peer));
      if (peer != rank_ && in_my_process(peer)) {
        (in_my_island(peer) ? has_same_process_peer_ : process_spans_islands_) = true;
      }
      if (peer < rank_ && info(peer).where.host == info(rank_).where.host) ++local_rank_;
    }
  }

  int rank() const noexcept { return rank_; }
  int size() const noexcept { return infos_.size(); }
  int local_rank() const noexcept { return local_rank_; }
  const peer_info& info(int rank) const noexcept { return infos_[rank]; }
  transport_list transports() const noexcept { return transports_; }
  const tuning_file& tuned() const noexcept { return tuned_; }
  std::size_t round_bytes() const noexcept { return round_bytes_; }

  /// New for every communicator, and known to its ranks alone. It never crosses a connection.
  const secret& key() const noexcept { return key_; }

  const island_map& places() const noexcept { return places_; }
  bool one_island() const noexcept { return places_.count() == 1; }

  /// The ranks of this rank's island, indexed by island rank.
  const std::vector<int>& members() const noexcept { return places_.members(); }
  int island_size() const noexcept { return static_cast<int>(members().size()); }
  int member(int island_rank) const noexcept {
    return members()[static_cast<std::size_t>(island_rank)];
  }

  /// How a wait identifies a peer: by its island rank if it is in this island, and otherwise by its
  /// rank plus the size of the island. `rank_named` is the inverse.
  int wait_name(int peer) const {
    return in_my_island(peer) ? places_.island_rank_of(peer) : island_size() + peer;
  }
  int rank_named(int name) const noexcept {
    return name < island_size() ? member(name) : name - island_size();
  }

  bool in_my_island(int peer) const {
    return peer >= 0 && peer < places_.ranks && places_.island_of(peer) == places_.island;
  }
  bool in_my_process(int peer) const noexcept {
    return info(peer).where.process == info(rank_).where.process;
  }
  bool island_is_one_process() const noexcept { return one_process_; }

  /// Whether this process has another rank of this island.
  bool has_same_process_peer() const noexcept { return has_same_process_peer_; }

  /// Whether this process has a rank of another island.
  bool process_spans_islands() const noexcept { return process_spans_islands_; }

  /// Whether `peer` sees the same abstract Unix sockets as this rank.
  bool on_my_host(int peer) const noexcept {
    const transport::endpoint& mine = info(rank_).where;
    return info(peer).where.host == mine.host && info(peer).where.network == mine.network;
  }

  /// Whether all ranks do.
  bool one_host() const noexcept {
    int peer = 0;
    while (peer < size() && on_my_host(peer)) ++peer;
    return peer == size();
  }

  /// The first transport that connects this rank and `peer`, or -1.
  int transport_index(int peer) const { return first_transport(rank_, peer, false); }

  /// The same among those that carry messages and have not declined.
  int network_index(int peer) const { return first_transport(rank_, peer, true); }

  const any_transport& transport(int index) const {
    return transports_[static_cast<std::size_t>(index)];
  }

  /// Whether `index` is the `network_index` of any peer.
  bool uses_network(int index) const {
    for (int peer = 0; peer < size(); ++peer) {
      if (peer != rank_ && network_index(peer) == index) return true;
    }
    return false;
  }

  /// Gives up a network transport that has declined to open. All ranks do so together, while they
  /// join. Throws if that leaves a peer out of reach.
  void skip_transport(int index, std::string reason) {
    reasons_to_skip_[index] = std::move(reason);
    require_connected();
  }

  /// Why a transport is not used for `peer`, as in "p2p: another process".
  std::string why_not(int index, int peer) const {
    const any_transport& unused = transport(index);
    std::string_view reason = unused.obstacle;
    if (unused.reaches(info(rank_).where, info(peer).where)) {
      reason = reasons_to_skip_[index];
      if (reason.empty()) reason = "another island";
    }
    return concat(unused.name, ": ", reason);
  }

  bool any_traces() const noexcept {
    return std::any_of(infos_.begin(), infos_.end(),
                       [](const peer_info& next) { return next.traces != 0; });
  }

  /// This rank's share of its machine's cores; 0 if there are more ranks than cores.
  int cores() const {
    int ranks = 0;
    int total = 0;
    for (int rank = 0; rank < size(); ++rank) {
      if (info(rank).machine != info(rank_).machine) continue;
      ++ranks;
      const auto same_cores = [&](const peer_info& other) {
        return other.machine == info(rank).machine && other.core_set == info(rank).core_set;
      };
      if (std::none_of(infos_.begin(), &info(rank), same_cores)) total += info(rank).cores;
    }
    return std::min(total / std::max(ranks, 1), info(rank_).cores);
  }

 private:
  int first_transport(int a, int b, bool by_network) const {
    for (int index = 0; const any_transport& next : transports_) {
      const bool is_wanted =
          !by_network || (next.make_network != nullptr && reasons_to_skip_[index].empty());
      if (is_wanted && next.reaches(info(a).where, info(b).where)) return index;
      ++index;
    }
    return -1;
  }

  void require_connected() const {
    for (int peer = 0; peer < size(); ++peer) {
      if (in_my_island(peer) || network_index(peer) >= 0) continue;
      std::string reasons;
      for (int index = 0; index < reasons_to_skip_.size(); ++index) {
        reasons += concat(index == 0 ? "" : "; ", why_not(index, peer));
      }
      throw error(errc::unreachable,
                  concat("no transport of this communicator connects ranks ", rank_, " and ", peer,
                         " (", reasons, "); add one that does to its list, such as transport::tcp"),
                  {peer});
    }
  }

  bool maps(int a, int b) const {
    const int index = first_transport(a, b, false);
    return index >= 0 && transport(index).exchange != nullptr;
  }

  /// Each rank joins the first island in which it can map every member's memory.
  std::vector<std::vector<int>> form_islands() const {
    std::vector<std::vector<int>> islands;
    for (int rank = 0; rank < size(); ++rank) {
      const auto admits = [&](const std::vector<int>& island) {
        if (island.size() == most_island_ranks || !maps(rank, island.back())) return false;
        return info(rank).where == info(island.back()).where ||
               std::all_of(island.begin(), island.end(),
                           [&](int peer) { return maps(rank, peer); });
      };
      auto found = std::find_if(islands.begin(), islands.end(), admits);
      (found == islands.end() ? islands.emplace_back() : *found).push_back(rank);
    }
    return islands;
  }

  void require_same_config() const {
    for (int rank = 1; rank < size(); ++rank) {
      if (info(rank).tuning != info(0).tuning) {
        throw error(errc::mismatch,
                    concat("ranks 0 and ", rank,
                           " differ in their tuning; set PLENUM_TUNING to the same file on all"),
                    {rank});
      }
      if (info(rank).config_hash == info(0).config_hash) continue;
      throw error(errc::mismatch,
                  concat("ranks 0 and ", rank,
                         " differ in their communicator's type, options.scratch_bytes, "
                         "options.min_blocks or options.launch; pass the same on all"),
                  {rank});
    }
  }

  table<peer_info> infos_;
  secret key_;
  int rank_;
  transport_list transports_;
  table<std::string> reasons_to_skip_;  ///< Empty for a transport that has not declined.
  tuning_file tuned_;
  std::size_t round_bytes_ = tuned_.round_bytes();
  island_map places_;
  int local_rank_ = 0;
  bool one_process_ = true;
  bool has_same_process_peer_ = false;
  bool process_spans_islands_ = false;
};

}  // namespace plenum::detail
