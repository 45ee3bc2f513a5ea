#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/util/text.hpp>

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// This host's network interfaces, from the best for a job to the worst. `describe()` needs them in
// programs that have no Boost, so this file does without Asio.

namespace plenum::detail {

/// From the worst to the best.
enum class interface_kind : std::uint8_t {
  loopback,
  link_local,
  overlay,  ///< A container's bridge or a tunnel, whose reported speed means nothing.
  no_carrier,
  ordinary,
  infiniband
};

/// A kind and a speed. Greater is better.
using interface_merit = std::pair<interface_kind, std::uint32_t>;

/// One address of an interface. Ranks send these to each other.
struct interface_info {
  std::array<std::uint8_t, 16> address = {};  ///< IPv6, or IPv4 mapped into it.
  std::uint32_t megabits = 0;                 ///< Per second; 0 if unknown.
  std::uint8_t prefix = 0;                    ///< How many leading bits name the subnet.
  interface_kind kind = interface_kind::loopback;

  static constexpr std::array<std::uint8_t, 12> ipv4_prefix = {0, 0, 0, 0, 0,   0,
                                                               0, 0, 0, 0, 255, 255};

  bool is_ipv4() const {
    return std::equal(ipv4_prefix.begin(), ipv4_prefix.end(), address.begin());
  }

  interface_merit merit() const { return {kind, megabits}; }

  bool is_in_subnet_of(const interface_info& other) const {
    for (std::size_t bit = 0; bit < other.prefix && bit < 8 * address.size(); ++bit) {
      if (((address[bit / 8] ^ other.address[bit / 8]) & 0x80U >> bit % 8) != 0) return false;
    }
    return is_ipv4() == other.is_ipv4();
  }

  std::string host() const {
    char text[INET6_ADDRSTRLEN] = {};
    inet_ntop(is_ipv4() ? AF_INET : AF_INET6, address.data() + (is_ipv4() ? ipv4_prefix.size() : 0),
              text, sizeof(text));
    return text;
  }
};

struct network_interface : interface_info {
  std::string name;

  /// "ib0 (10.0.0.1, InfiniBand, 200 Gb/s)"
  std::string describe() const {
    const std::string speed =
        megabits % 1000 == 0 ? concat(megabits / 1000, " Gb/s") : concat(megabits, " Mb/s");
    return concat(name, " (", host(), kind == interface_kind::infiniband ? ", InfiniBand" : "",
                  megabits == 0 ? "" : concat(", ", speed), ")");
  }
};

using interface_list = std::vector<network_interface>;

/// A number that Linux shows for an interface, or 0.
inline std::uint32_t read_interface_number(std::string_view name, std::string_view property) {
  const std::string path = concat("/sys/class/net/", name.substr(0, name.find(':')), "/", property);
  char text[16] = {};
  std::uint32_t number = 0;
  if (std::FILE* const file = std::fopen(path.c_str(), "re")) {
    std::from_chars(text, text + std::fread(text, 1, sizeof(text), file), number);
    std::fclose(file);
  }
  return number;
}

/// The bytes of an address or a netmask, with `ipv4_prefix` before those of IPv4.
inline std::array<std::uint8_t, 16> ip_bytes(const sockaddr* where, bool is_ipv4) {
  std::array<std::uint8_t, 16> bytes = {};
  const auto* const from = reinterpret_cast<const char*>(where);
  if (is_ipv4) {
    std::memcpy(std::copy_n(interface_info::ipv4_prefix.data(), 12, bytes.data()),
                from + offsetof(sockaddr_in, sin_addr), sizeof(in_addr));
  } else {
    std::memcpy(bytes.data(), from + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr));
  }
  return bytes;
}

inline interface_kind kind_of(const network_interface& found, unsigned flags,
                              std::uint32_t hardware) {
  constexpr std::uint32_t infiniband_hardware = 32;  // ARPHRD_INFINIBAND
  if ((flags & IFF_LOOPBACK) != 0) return interface_kind::loopback;
  if (found.host().starts_with("169.254.")) return interface_kind::link_local;
  if ((flags & IFF_POINTOPOINT) != 0) return interface_kind::overlay;
  for (const std::string_view prefix : {"docker", "br-", "virbr", "veth", "cni", "podman", "lxcbr",
                                        "lxdbr", "flannel", "cilium", "tap"}) {
    if (found.name.starts_with(prefix)) return interface_kind::overlay;
  }
  if ((flags & IFF_RUNNING) == 0) return interface_kind::no_carrier;
  return hardware == infiniband_hardware ? interface_kind::infiniband : interface_kind::ordinary;
}

/// The addresses of the `entries` that are up, best first. The system's order is no guide, because
/// it often lists management ports and container bridges first.
inline interface_list rank_interfaces(
    const ifaddrs* entries,
    const std::function<std::uint32_t(std::string_view, std::string_view)>& read_number) {
  interface_list all;
  for (const ifaddrs* entry = entries; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr == nullptr ? AF_UNSPEC : entry->ifa_addr->sa_family;
    if ((family != AF_INET && family != AF_INET6) || (entry->ifa_flags & IFF_UP) == 0) continue;
    network_interface found{{ip_bytes(entry->ifa_addr, family == AF_INET)}, entry->ifa_name};
    if (found.host().starts_with("fe80:")) continue;  // it means nothing without a scope

    int prefix = family == AF_INET ? 80 : 0;  // the zeros in `ipv4_prefix` belong to the subnet too
    for (const std::uint8_t bits : ip_bytes(entry->ifa_netmask, family == AF_INET)) {
      prefix += std::popcount(bits);
    }
    found.prefix = static_cast<std::uint8_t>(prefix);
    found.kind = kind_of(found, entry->ifa_flags, read_number(found.name, "type"));
    found.megabits = read_number(found.name, "speed");

    const auto is_worse = [&](const network_interface& other) {
      return std::pair(other.merit(), other.is_ipv4()) < std::pair(found.merit(), found.is_ipv4());
    };
    all.insert(std::find_if(all.begin(), all.end(), is_worse), found);
  }
  return all;
}

inline interface_list list_interfaces() {
  ifaddrs* entries = nullptr;
  if (getifaddrs(&entries) != 0) throw_no_descriptor("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(entries, freeifaddrs);
  return rank_interfaces(entries, read_interface_number);
}

/// For an error message: each of `all`, after a space.
inline std::string name_interfaces(const interface_list& all) {
  std::string text;
  for (const network_interface& next : all) text += concat(" ", next.describe());
  return text;
}

/// The name of the interface that the user chose, or an empty string.
inline std::string_view chosen_interface(const options& settings) {
  return settings.network_interface.empty() ? setting("PLENUM_INTERFACE")
                                            : trim(settings.network_interface);
}

/// Those of `all` that are called `name`, or all if that is empty. There is at least one.
inline interface_list interfaces_named(const interface_list& all, std::string_view name) {
  interface_list named = all;
  std::erase_if(named, [&](const auto& next) { return !name.empty() && next.name != name; });
  if (named.empty()) {
    throw_invalid_argument(
        "no network interface \"", name,
        "\" is up with an address; set options.network_interface or PLENUM_INTERFACE to one of:",
        name_interfaces(all));
  }
  return named;
}

}  // namespace plenum::detail
