#pragma once

// Hosts in network namespaces, joined by a router that can drop and reject their packets.

#include "support/processes.hpp"

#include <plenum/core/error.hpp>

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace rig {

/// The calling process becomes the router, in a network that is its own and vanishes with it. It
/// must have no other thread.
class network {
 public:
  static constexpr int hosts = 5;
  static constexpr const char* interface = "uplink";

  /// Ends the process as a skipped test, if the system does not allow namespaces.
  static const network& get() {
    static const network only;
    return only;
  }

  /// Moves the calling thread, and the threads that it starts, to a host.
  void enter(int host) const {
    expect(setns(hosts_[static_cast<std::size_t>(host)], CLONE_NEWNET) == 0, "a host to enter");
  }

  // Only a thread that has entered no host may call these.

  /// Drops all packets in one direction.
  static void cut(int from, int to) {
    run(concat("ip rule add priority 7 from ", address_of(from), " to ", address_of(to),
               " blackhole"));
  }

  /// Answers all packets to a host with a reset, as a firewall can.
  static void reject(int host) { run(concat("ip address add ", address_of(host), "/32 dev lo")); }

  static void heal() { run("ip rule flush priority 7 && ip address flush dev lo scope global"); }

 private:
  template <class... Parts>
  static std::string concat(const Parts&... parts) {
    return plenum::detail::concat(parts...);
  }

  static std::string address_of(int host) { return concat("10.0.", host, ".2"); }

  static bool succeeds(const std::string& command) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe, bugprone-command-processor)
    return std::system(concat("PATH=$PATH:/usr/sbin:/sbin; ", command).c_str()) == 0;
  }
  static void run(const std::string& command) { expect(succeeds(command), command); }

  static int current_namespace() { return open("/proc/self/ns/net", O_RDONLY); }

  network() {
    const uid_t user = geteuid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) _exit(77);
    std::ofstream("/proc/self/uid_map") << concat("0 ", user, " 1");
    std::ofstream("/proc/sys/net/ipv4/ip_forward") << "1";
    if (!succeeds(
            "ip link set lo up && ip rule add priority 7 to 10.1.0.0 blackhole && ip link add "
            "probe type veth peer name probed")) {
      _exit(77);
    }
    const int router = current_namespace();
    for (int host = 0; host < hosts; ++host) {
      expect(unshare(CLONE_NEWNET) == 0, "another namespace");
      hosts_.push_back(current_namespace());
      run(concat("ip link set lo up && ip link add ", interface, " type veth peer name host", host,
                 " netns /proc/self/fd/", router, " && ip address add ", address_of(host),
                 "/24 dev ", interface, " && ip link set ", interface,
                 " up && ip route add default via 10.0.", host, ".1"));
      expect(setns(router, CLONE_NEWNET) == 0, "the router's namespace");
      run(concat("ip address add 10.0.", host, ".1/24 dev host", host, " && ip link set host", host,
                 " up"));
    }
  }

  std::vector<int> hosts_;
};

/// Resets all TCP connections of this process, at both ends.
inline void reset_connections() {
  for (int descriptor = 3; descriptor < 256; ++descriptor) {
    sockaddr_in6 peer{};
    socklen_t size = sizeof(peer);
    const bool is_connected =
        getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &size) == 0;
    const sockaddr nowhere{AF_UNSPEC, {}};
    if (is_connected && peer.sin6_family != AF_UNIX) {
      // ThreadSanitizer would take a call of `connect` for a race with the socket's owner.
      syscall(SYS_connect, descriptor, &nowhere, sizeof(nowhere));
    }
  }
}

/// Whether no TCP socket of this process has bytes that are still to be sent or read.
inline bool all_is_read() {
  for (int descriptor = 3; descriptor < 256; ++descriptor) {
    int protocol = 0;
    socklen_t size = sizeof(protocol);
    getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
    if (protocol != IPPROTO_TCP) continue;
    int unsent = 0;
    int unread = 0;
    ioctl(descriptor, TIOCOUTQ, &unsent);
    ioctl(descriptor, FIONREAD, &unread);
    if (unsent + unread != 0) return false;
  }
  return true;
}

}  // namespace rig
