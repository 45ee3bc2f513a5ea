#pragma once

#include <plenum/algorithm/archipelago.hpp>
#include <plenum/algorithm/tuning_file.hpp>
#include <plenum/bootstrap/identity.hpp>
#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/bootstrap/secret.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/light_span.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/table.hpp>
#include <plenum/core/text.hpp>
#include <plenum/core/timeline.hpp>
#include <plenum/transport/any_transport.hpp>
#include <plenum/transport/concepts.hpp>

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum::detail {

using transport_list = light_span<const any_transport>;

/// What a rank tells all others as it joins.
struct rank_card {
  transport::endpoint where;
  std::uint64_t machine = 0;  ///< The real host, whatever its `host_id`.
  std::uint64_t core_set = 0;
  std::uint64_t terms = 0;  ///< A digest of all that ranks must set alike.
  std::uint64_t tuning = 0;
  secret nonce = {};
  std::int32_t cores = 0;
  std::int32_t pid = 0;
  std::uint8_t traces = 0;
  char host[39] = {};

  /// It has come over a network, so it may lack its end.
  std::string_view host_name() const {
    const std::string_view text(host, sizeof(host));
    return text.substr(0, text.find('\0'));
  }

  static rank_card mine(const options& settings, transport_list transports, bool on_device,
                        const tuning_file& tuned) {
    const std::string_view id =
        settings.host_id.empty() ? setting("PLENUM_HOST_ID") : trim(settings.host_id);
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof(allowed), &allowed);
    std::string terms =
        concat(on_device, " ", settings.scratch_bytes, " ", static_cast<int>(settings.launch));
    for (const any_transport& next : transports) terms += concat(" ", next.name);

    rank_card card;
    card.machine = machine_identity();
    card.where = {digest(concat(card.machine, " ", id)), process_identity(), network_identity()};
    card.core_set = digest({reinterpret_cast<const char*>(&allowed), sizeof(allowed)});
    card.terms = digest(terms);
    card.tuning = tuned.fingerprint();
    card.nonce = random_secret();
    card.cores = CPU_COUNT(&allowed);
    card.pid = getpid();
    card.traces = trace_settings::from_environment().path.empty() ? 0 : 1;
    (id.empty() ? detail::host_name() : std::string(id)).copy(card.host, sizeof(card.host) - 1);
    return card;
  }
};

/// Who is where, and over what each pair of ranks talks. All ranks arrive at the same answers.
class roster {
 public:
  /// All ranks of `world` make it together.
  roster(rendezvous& world, const rank_card& mine, transport_list transports, tuning_file tuned)
      : cards_(world.all_gather(mine)),
        key_(derive(world.key(), cards_[0].nonce)),
        rank_(world.rank()),
        transports_(transports),
        tuned_(std::move(tuned)),
        places_(form_islands(), rank_) {
    require_same_terms();
    for (int peer = 0; peer < size(); ++peer) {
      if (!is_mate(peer) && message_route(peer) < 0) {
        throw error(errc::unreachable,
                    concat("no transport of this communicator connects ranks ", rank_, " and ",
                           peer, " (", name_obstacles(peer),
                           "); add one that does to its list, such as transport::tcp"),
                    {peer});
      }
      one_process_ = one_process_ && (!is_mate(peer) || in_my_process(peer));
      if (peer < rank_ && card(peer).where.host == card(rank_).where.host) ++local_rank_;
    }
  }

  int rank() const noexcept { return rank_; }
  int size() const noexcept { return cards_.size(); }
  int local_rank() const noexcept { return local_rank_; }
  const rank_card& card(int rank) const noexcept { return cards_[rank]; }
  transport_list transports() const noexcept { return transports_; }
  const tuning_file& tuned() const noexcept { return tuned_; }
  std::size_t round_bytes() const noexcept { return round_bytes_; }

  /// New for every communicator, and known to its ranks alone. It never crosses a connection.
  const secret& key() const noexcept { return key_; }

  const archipelago& places() const noexcept { return places_; }
  bool one_island() const noexcept { return places_.count() == 1; }

  /// The ranks of this one's island, by seat.
  const std::vector<int>& members() const noexcept { return places_.members(); }
  int seats() const noexcept { return static_cast<int>(members().size()); }
  int member(int seat) const noexcept { return members()[static_cast<std::size_t>(seat)]; }

  /// Waits name a mate by its seat, and any other rank by a number past the seats.
  int wait_name(int peer) const { return is_mate(peer) ? places_.seat_of(peer) : seats() + peer; }
  int rank_named(int name) const noexcept { return name < seats() ? member(name) : name - seats(); }

  bool is_mate(int peer) const {
    return std::binary_search(members().begin(), members().end(), peer);
  }
  bool in_my_process(int peer) const noexcept {
    return card(peer).where.process == card(rank_).where.process;
  }
  bool island_is_one_process() const noexcept { return one_process_; }

  /// Whether all ranks see the same abstract Unix sockets.
  bool one_host() const noexcept {
    return std::all_of(cards_.begin(), cards_.end(), [this](const rank_card& next) {
      return next.where.host == card(0).where.host && next.where.network == card(0).where.network;
    });
  }

  /// The first transport that connects this rank and `peer`, or -1.
  int route(int peer) const { return first_route(rank_, peer, false); }
  int message_route(int peer) const { return first_route(rank_, peer, true); }
  const any_transport& transport(int route) const {
    return transports_[static_cast<std::size_t>(route)];
  }

  bool any_traces() const noexcept {
    return std::any_of(cards_.begin(), cards_.end(),
                       [](const rank_card& next) { return next.traces != 0; });
  }

  /// This rank's share of its machine's cores; 0 if they are outnumbered.
  int cores() const {
    int ranks = 0;
    int total = 0;
    for (int rank = 0; rank < size(); ++rank) {
      if (card(rank).machine != card(rank_).machine) continue;
      ++ranks;
      const auto same_cores = [&](const rank_card& other) {
        return other.machine == card(rank).machine && other.core_set == card(rank).core_set;
      };
      if (std::none_of(cards_.begin(), &card(rank), same_cores)) total += card(rank).cores;
    }
    return std::min(total / std::max(ranks, 1), card(rank_).cores);
  }

 private:
  int first_route(int a, int b, bool by_message) const {
    for (int route = 0; const any_transport& next : transports_) {
      if ((!by_message || next.open != nullptr) && next.reaches(card(a).where, card(b).where)) {
        return route;
      }
      ++route;
    }
    return -1;
  }

  std::string name_obstacles(int peer) const {
    std::string text;
    for (const any_transport& next : transports_) {
      const bool reaches = next.reaches(card(rank_).where, card(peer).where);
      text += concat(text.empty() ? "" : "; ", next.name, ": ",
                     reaches ? "another island" : next.obstacle);
    }
    return text;
  }

  bool maps(int a, int b) const {
    const int route = first_route(a, b, false);
    return route >= 0 && transport(route).exchange != nullptr;
  }

  /// Each rank joins the first island all of whose ranks it maps.
  std::vector<std::vector<int>> form_islands() const {
    std::vector<std::vector<int>> islands;
    for (int rank = 0; rank < size(); ++rank) {
      const auto admits = [&](const std::vector<int>& mates) {
        if (mates.size() == most_island_ranks || !maps(rank, mates.back())) return false;
        return card(rank).where == card(mates.back()).where ||
               std::all_of(mates.begin(), mates.end(), [&](int mate) { return maps(rank, mate); });
      };
      auto home = std::find_if(islands.begin(), islands.end(), admits);
      (home == islands.end() ? islands.emplace_back() : *home).push_back(rank);
    }
    return islands;
  }

  void require_same_terms() const {
    for (int rank = 1; rank < size(); ++rank) {
      if (card(rank).tuning != card(0).tuning) {
        throw error(errc::mismatch,
                    concat("ranks 0 and ", rank,
                           " differ in their tuning; set PLENUM_TUNING to the same file on all"),
                    {rank});
      }
      if (card(rank).terms == card(0).terms) continue;
      throw error(errc::mismatch,
                  concat("ranks 0 and ", rank,
                         " differ in their communicator's type, options.scratch_bytes or "
                         "options.launch; pass the same on all"),
                  {rank});
    }
  }

  table<rank_card> cards_;
  secret key_;
  int rank_;
  transport_list transports_;
  tuning_file tuned_;
  std::size_t round_bytes_ = tuned_.round_bytes();
  archipelago places_;
  int local_rank_ = 0;
  bool one_process_ = true;
};

}  // namespace plenum::detail
