#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/detail/socket/asio.hpp>
#include <plenum/detail/socket/interface.hpp>
#include <plenum/detail/topology/describe.hpp>

#include <cstdint>
#include <list>
#include <string>
#include <string_view>
#include <utility>

namespace interface_tests {

using namespace plenum::detail;

namespace {

struct properties {
  std::uint32_t speed = 0;
  std::uint32_t type = 1;
  unsigned flags = IFF_UP | IFF_RUNNING;
  const char* mask = "255.255.240.0";
};

constexpr properties loopback{.flags = IFF_UP | IFF_RUNNING | IFF_LOOPBACK};

/// What `getifaddrs` and /sys show of a made-up host.
class made_up_host {
 public:
  made_up_host& add(std::string name, const char* address, properties has = {}) {
    entry* const previous = entries_.empty() ? nullptr : &entries_.back();
    entry& next = entries_.emplace_back(entry{std::move(name),
                                              {asio::ip::make_address(address), 0},
                                              {asio::ip::make_address(has.mask), 0},
                                              has});
    next.listed.ifa_name = next.name.data();
    next.listed.ifa_flags = has.flags;
    next.listed.ifa_addr = next.where.data();
    next.listed.ifa_netmask = next.mask.data();
    if (previous != nullptr) previous->listed.ifa_next = &next.listed;
    return *this;
  }

  interface_list ranked() const {
    return rank_interfaces(&entries_.front().listed, [&](auto name, auto property) {
      const properties& has = std::ranges::find(entries_, name, &entry::name)->has;
      return property == "speed" ? has.speed : has.type;
    });
  }

  std::string choose(std::string_view name = {}) const {
    return interfaces_named(ranked(), name).front().host();
  }

 private:
  struct entry {
    std::string name;
    asio::ip::tcp::endpoint where;
    asio::ip::tcp::endpoint mask;
    properties has;
    ifaddrs listed = {};
  };
  std::list<entry> entries_;
};

}  // namespace

TEST_CASE("the default interface is the fastest that other hosts are likely to reach") {
  // Each is better than all before it.
  made_up_host host;
  CHECK(host.add("lo", "127.0.0.1", loopback).choose() == "127.0.0.1");
  CHECK(host.add("usb0", "169.254.3.1", {.speed = 400'000}).choose() == "169.254.3.1");
  CHECK(host.add("docker0", "172.17.0.1", {.speed = 10'000}).choose() == "172.17.0.1");
  CHECK(host.add("ib1", "10.9.0.1", {.type = 32, .flags = IFF_UP}).choose() == "10.9.0.1");
  CHECK(host.add("eth10", "fd00::2", {.mask = "ffff::"}).choose() == "fd00::2");
  CHECK(host.add("eth1", "10.1.0.1").choose() == "10.1.0.1");
  CHECK(host.add("eno1", "10.2.0.1", {.speed = 1000}).choose() == "10.2.0.1");
  CHECK(host.add("bond0", "10.3.0.1", {.speed = 200'000}).choose() == "10.3.0.1");
  CHECK(host.add("ib0", "10.4.0.1", {.speed = 100'000, .type = 32}).choose() == "10.4.0.1");

  // None of these is.
  host.add("ib2", "10.5.0.1", {.speed = 100'000, .type = 32})
      .add("ib3", "10.6.0.1", {.speed = 400'000, .type = 32, .flags = 0})
      .add("ib4", "fe80::1", {.speed = 400'000, .type = 32, .mask = "ffff::"});
  CHECK(host.choose() == "10.4.0.1");
}

TEST_CASE("a tunnel loses to a slower port") {
  made_up_host host;
  host.add("vpn", "10.8.0.1", {.speed = 10'000, .flags = IFF_UP | IFF_RUNNING | IFF_POINTOPOINT});
  CHECK(host.add("eno1", "10.2.0.1", {.speed = 1000}).choose() == "10.2.0.1");
}

TEST_CASE("an interface is chosen by its exact name") {
  made_up_host host;
  host.add("lo", "127.0.0.1", loopback)
      .add("docker0", "172.17.0.1")
      .add("eth9", "10.9.9.9", {.flags = 0})
      .add("eth10", "fe80::1", {.mask = "ffff::"})
      .add("eth10", "fd00::2", {.mask = "ffff::"});
  CHECK(host.choose("eth10") == "fd00::2");
  CHECK(host.choose("docker0") == "172.17.0.1");
  CHECK(rig::outcome::of([&] { host.choose("eth"); }) ==
        rig::refusal("one of: eth10 (fd00::2) docker0 (172.17.0.1) lo (127.0.0.1)"));
  CHECK(rig::outcome::of([&] { host.choose("eth9"); }) ==
        rig::refusal("no network interface \"eth9\" is up"));
}

TEST_CASE("a subnet ends where its mask does") {
  made_up_host host;
  const interface_list all =
      host.add("a", "10.0.16.1").add("b", "10.0.31.255").add("c", "10.0.32.0").ranked();
  CHECK(all[1].is_in_subnet_of(all[0]));
  CHECK(!all[2].is_in_subnet_of(all[0]));
}

TEST_CASE("an interface is described with its speed") {
  made_up_host host;
  host.add("ib0", "10.0.0.1", {.speed = 200'000, .type = 32})
      .add("eno1", "10.1.0.1", {.speed = 2500});
  CHECK(describe_interface(host.ranked(), "10.0.0.1") == "ib0 (10.0.0.1, InfiniBand, 200 Gb/s)");
  CHECK(describe_interface(host.ranked(), "10.1.0.1") == "eno1 (10.1.0.1, 2500 Mb/s)");
  CHECK(describe_interface(host.ranked(), "") == "all interfaces");
}

}  // namespace interface_tests
