#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/address.hpp>
#include <plenum/detail/socket/interface.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace plenum::detail {

/// What rank 0 tells the other ranks through the launcher.
struct invitation {
  /// The text of this many fits the 256 characters that every PMI allows a value.
  static constexpr std::size_t most_hosts = 4;

  secret drawn = {};
  std::uint64_t place = 0;  ///< Rank 0's `network_place`, or 0 if it listens on one interface.
  std::uint16_t port = 0;
  std::vector<std::string> hosts = {};  ///< Rank 0's addresses, best first.

  /// Lists the best of `ranked`. If there are too many, the last is the slowest ordinary port,
  /// since all hosts are likely to be on a management network, whichever others they lack.
  void offer(const interface_list& ranked) {
    const interface_kind least = std::min(ranked.front().kind, interface_kind::ordinary);
    std::vector<std::string_view> names;
    for (const network_interface& next : ranked) {
      if (next.kind < least || std::ranges::count(names, next.name) != 0) continue;
      names.emplace_back(next.name);
      if (hosts.size() == most_hosts) hosts.pop_back();
      hosts.push_back(next.host());
    }
  }

  /// Where a rank with the interfaces `own` should look for rank 0. An address on none of its
  /// subnets may drop packets, which takes long to notice, so those come last.
  std::vector<socket_address> addresses_for(const interface_list& own,
                                            std::uint64_t own_place) const {
    if (own_place == place) return {from_ip(asio::ip::address_v4::loopback(), port)};
    std::vector<socket_address> near;
    std::vector<socket_address> far;
    for (const std::string& host : hosts) {
      const asio::ip::address address = asio::ip::make_address(host);
      const interface_info there{
          ip_bytes(asio::ip::tcp::endpoint(address, port).data(), address.is_v4())};
      const bool is_near =
          std::ranges::any_of(own, [&](const auto& next) { return there.is_in_subnet_of(next); });
      (is_near ? near : far).push_back(from_ip(address, port));
    }
    near.insert(near.end(), far.begin(), far.end());
    return near;
  }

  std::string to_string() const {
    std::string text = concat(drawn[0], ",", drawn[1], ",", place, ",", port);
    for (const std::string& host : hosts) text += concat(",", host);
    return text;
  }

  static invitation parse(std::string_view text) {
    const auto next_field = [&] {
      const std::string_view field = text.substr(0, text.find(','));
      text.remove_prefix(std::min(field.size() + 1, text.size()));
      return field;
    };
    const auto read = [&](auto& number) {
      const std::string_view digits = next_field();
      const char* const end = std::to_address(digits.end());
      const auto [stop, failure] = std::from_chars(std::to_address(digits.begin()), end, number);
      return stop == end && failure == std::errc();
    };
    invitation got;
    bool is_valid = read(got.drawn[0]) && read(got.drawn[1]) && read(got.place) && read(got.port);
    while (is_valid && !text.empty()) {
      got.hosts.emplace_back(next_field());
      is_valid = got.hosts.size() <= most_hosts && host_and_port{got.hosts.back()}.literal();
    }
    if (!is_valid) {
      throw_invalid_argument(
          "the launcher has passed on a damaged address of rank 0; build all ranks with one "
          "release of plenum");
    }
    return got;
  }
};

}  // namespace plenum::detail
