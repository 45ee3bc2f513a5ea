#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/bootstrap/identity.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/socket/interface.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

// A launcher leads the ranks to each other over whatever network it uses itself, which is often a
// slow one for management. Once they have met, they agree on the fastest that all of them are on.

namespace plenum::detail {

/// Equal for processes that have the same interfaces.
inline std::uint64_t network_place() {
  return digest(concat(machine_identity(), " ", network_identity()));
}

/// The interfaces that one rank could listen on.
struct network_offer {
  std::uint64_t place = 0;
  interface_info list[10] = {};
  std::uint8_t count = 0;
  bool has_route = false;  ///< Whether the last in the list led this rank to the rendezvous.

  /// `route` is the address from which the rank reached the rendezvous.
  static network_offer of(std::uint64_t place, interface_list ranked, const std::string& route) {
    std::erase_if(ranked, [](const auto& next) { return next.kind == interface_kind::loopback; });
    network_offer offer{place};
    for (const network_interface& next : ranked) {
      if (offer.count + 1U < std::size(offer.list)) offer.list[offer.count++] = next;
    }
    const auto used = std::ranges::find(ranked, route, &network_interface::host);
    offer.has_route = used != ranked.end();
    if (offer.has_route) offer.list[offer.count++] = *used;
    return offer;
  }

  std::span<const interface_info> interfaces() const {
    return {list, std::min<std::size_t>(count, std::size(list))};
  }

  const interface_info* route() const {
    return has_route && count != 0 ? &interfaces().back() : nullptr;
  }

  /// This rank's interface on the subnet of `wanted`, which belongs to `owner`, or null.
  const interface_info* match(const interface_info& wanted, const network_offer& owner) const {
    for (const interface_info& next : interfaces()) {
      // Two hosts with one address each have a private network of that name.
      const bool is_same = next.address == wanted.address;
      if (next.is_in_subnet_of(wanted) && is_same == (place == owner.place)) return &next;
    }
    return nullptr;
  }
};

/// Rank 0's interface on the best subnet that all ranks are on. Among equals it prefers the routes,
/// which are known to work. Null if there is none, or if every route is better.
inline const interface_info* choose_subnet(const table<network_offer>& offers) {
  const interface_info* best = nullptr;
  std::pair<interface_merit, int> best_score;
  for (const interface_info& wanted : offers[0].interfaces()) {
    std::pair score(wanted.merit(), 0);
    const bool suits_all = std::ranges::all_of(offers, [&](const network_offer& offer) {
      const interface_info* const own = offer.match(wanted, offers[0]);
      if (own == nullptr) return false;
      score.first = std::min(score.first, own->merit());
      if (offer.route() != nullptr && offer.route()->address == own->address) ++score.second;
      return true;
    });
    if (suits_all && (best == nullptr || score > best_score)) {
      best = &wanted;
      best_score = score;
    }
  }
  bool has_routes = false;
  for (const network_offer& offer : offers) {
    if (offer.route() == nullptr) continue;
    if (offer.route()->merit() <= best_score.first) return best;
    has_routes = true;
  }
  return has_routes ? nullptr : best;
}

/// Where `rank` should listen. Nothing if it should keep to the way by which the ranks have met.
inline std::optional<rendezvous::addresses> choose_network(const table<network_offer>& offers,
                                                           int rank) {
  if (const interface_info* const subnet = choose_subnet(offers)) {
    return {{offers[rank].match(*subnet, offers[0])->host(), subnet->host()}};
  }
  if (std::ranges::any_of(offers, &network_offer::has_route)) return std::nullopt;

  // The ranks have met without a network, so each can only offer its best.
  for (int next = 0; next < offers.size(); ++next) {
    if (offers[next].count != 0) continue;
    throw error(errc::unreachable,
                concat("the ranks are in several network namespaces, and that of rank ", next,
                       " has only loopback; connect the namespaces, or use one"),
                {next});
  }
  return {{offers[rank].list[0].host(), offers[0].list[0].host()}};
}

/// Another rendezvous, whose ranks listen on the network that they choose together.
class fastest_network final : public rendezvous {
 public:
  /// All ranks of `met` construct it together.
  fastest_network(rendezvous& met, const options& settings)
      : rendezvous(met.rank(), met.size()), met_(met), hosts_(met.hosts()) {
    const std::uint64_t place = network_place();
    if (std::ranges::count(met.all_gather(place), place) == size()) return;
    interface_list own = list_interfaces();
    const std::string_view name = chosen_interface(settings);
    if (!name.empty()) own = interfaces_named(own, name);
    const network_offer mine = network_offer::of(place, std::move(own), hosts_.local);
    hosts_ = choose_network(met.all_gather(mine), rank()).value_or(hosts_);
  }

  addresses hosts() const override { return hosts_; }
  secret key() const override { return met_.key(); }
  void finish() override { met_.finish(); }

  void all_gather_bytes(const void* mine, std::size_t bytes, void* all) override {
    met_.all_gather_bytes(mine, bytes, all);
  }

 private:
  rendezvous& met_;
  addresses hosts_;
};

}  // namespace plenum::detail
