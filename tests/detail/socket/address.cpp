#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/detail/socket/address.hpp>

#include <list>
#include <string>

namespace address_tests {

using namespace plenum::detail;

namespace {

/// A fake result of `getifaddrs`.
class interfaces {
 public:
  interfaces& add(std::string name, const char* address, unsigned flags = IFF_UP | IFF_RUNNING) {
    entry* const previous = entries_.empty() ? nullptr : &entries_.back();
    entry& next =
        entries_.emplace_back(entry{std::move(name), {asio::ip::make_address(address), 0}});
    next.listed.ifa_name = next.name.data();
    next.listed.ifa_flags = flags;
    next.listed.ifa_addr = next.where.data();
    if (previous != nullptr) previous->listed.ifa_next = &next.listed;
    return *this;
  }

  std::string choose(std::string_view name = {}) const {
    return interface_address(&entries_.front().listed, name).to_string();
  }

 private:
  struct entry {
    std::string name;
    asio::ip::tcp::endpoint where;
    ifaddrs listed = {};
  };
  std::list<entry> entries_;
};

}  // namespace

TEST_CASE("an address reads as people type it") {
  CHECK(host_and_port::parse(" node-7.example:29500\r\n", "").host == "node-7.example");
  CHECK(host_and_port::parse("[fd00::2]:80", "").host == "fd00::2");
  CHECK(host_and_port::parse("10.0.0.1:65535", "").port == 65535);
}

TEST_CASE("a malformed address is an error that names its source") {
  const std::string text = GENERATE("node", "node:", ":80", "node:0", "node:65536", "node:8o",
                                    "node:-1", "fd00::2:80", "tcp://node:80", "a b:80");
  CHECK(rig::outcome::of([&] { host_and_port::parse(text, "PLENUM_ROOT"); }) ==
        rig::refusal("PLENUM_ROOT is \"" + text + "\"; write host:port"));
}

TEST_CASE("the default interface is the likeliest to be reached") {
  interfaces host;
  CHECK(host.add("lo", "127.0.0.1", IFF_UP | IFF_RUNNING | IFF_LOOPBACK).choose() == "127.0.0.1");
  CHECK(host.add("docker0", "172.17.0.1")
            .add("eth9", "10.9.9.9", 0)
            .add("eth10", "fe80::1")
            .add("eth10", "fd00::2")
            .choose() == "fd00::2");
  CHECK(host.add("eth1", "10.0.0.1").choose() == "10.0.0.1");

  CHECK(host.choose("eth10") == "fd00::2");
  CHECK(host.choose("docker0") == "172.17.0.1");
  CHECK(rig::outcome::of([&] { host.choose("eth"); }) ==
        rig::refusal("one of: lo (127.0.0.1) docker0"));
  CHECK(rig::outcome::of([&] { host.choose("eth9"); }) ==
        rig::refusal("no network interface \"eth9\" is up"));
}

}  // namespace address_tests
