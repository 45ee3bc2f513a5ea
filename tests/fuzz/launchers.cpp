#include "fuzz/target.hpp"

#include <plenum/detail/bootstrap/invitation.hpp>
#include <plenum/detail/bootstrap/launcher.hpp>
#include <plenum/detail/bootstrap/network_choice.hpp>
#include <plenum/detail/bootstrap/pmi.hpp>

#include <cstring>
#include <string>
#include <string_view>

using namespace plenum::detail;

/// The input is a line of PMI, an invitation, a list of hosts, and the interfaces of three ranks.
void examine(std::string_view input) {
  const std::string_view value = pmi_field(input, "value");
  require(value.find(' ') == std::string_view::npos, "one word");

  for (const char* start : {"", "1,2,3,4,", "1,2,3,4,10.0.0."}) {
    may_be_refused([&] {
      const invitation got = invitation::parse(concat(start, input));
      require(got.addresses_for({}, ~got.place).size() == got.hosts.size(), "an address for each");
      require(invitation::parse(got.to_string()).hosts == got.hosts, "the same hosts again");
    });
  }

  const std::string host = first_host(input);
  require(host.size() < 256 && host.find(',') == std::string::npos, "one host's name");

  table<network_offer> offers(3);
  for (network_offer& offer : offers) {
    constexpr std::size_t bytes = 2 * sizeof(interface_info) + 3;
    char part[bytes] = {};
    input.remove_prefix(input.copy(part, bytes));
    offer.place = part[0] & 1;
    offer.count = static_cast<std::uint8_t>(part[1]);
    offer.has_route = part[2] != 0;
    std::memcpy(offer.list, part + 3, bytes - 3);
  }
  try {
    require(choose_network(offers, 1).has_value() == choose_network(offers, 2).has_value(),
            "all ranks to move, or none");
  } catch (const plenum::error& cause) {
    require(cause.code() == plenum::errc::unreachable, cause.what());
  }
}
