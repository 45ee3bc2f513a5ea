#pragma once
// A user-defined message transport: a Unix socket between every two ranks of a machine.

#include <plenum/transport/concepts.hpp>

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <map>
#include <system_error>

class unix_transport {
 public:
  static constexpr std::string_view name = "unix";
  using address = sockaddr_un;
  using endpoint = plenum::transport::endpoint;

  ~unix_transport() {
    for (const auto& entry : sockets_) close(entry.second);
  }

  static bool reaches(const endpoint& a, const endpoint& b) { return a.network == b.network; }

  address open(const plenum::transport::context& job) {
    mine_ = {job.secret, job.rank};
    const int listener = sockets_[job.rank] = checked(socket(AF_UNIX, type, 0));
    address here{AF_UNIX, {}};  // a name that starts with 0 is abstract, and creates no file
    checked(getentropy(here.sun_path + 1, 16));
    checked(bind(listener, reinterpret_cast<sockaddr*>(&here), sizeof(here)));
    checked(listen(listener, SOMAXCONN));
    return here;
  }

  // Connects to the lower ranks, and accepts connections from the higher ones.
  void meet(std::span<const address> all) {
    for (int peer = 0; const address& there : all.first(static_cast<size_t>(mine_.rank))) {
      const int line = sockets_[peer++] = checked(socket(AF_UNIX, type, 0));
      checked(connect(line, reinterpret_cast<const sockaddr*>(&there), sizeof(there)));
      checked(::send(line, &mine_, sizeof(mine_), MSG_NOSIGNAL));
    }
    while (sockets_.size() < all.size()) {
      const int line = checked(accept4(sockets_[mine_.rank], nullptr, nullptr, SOCK_CLOEXEC));
      greeting theirs{};
      recv(line, &theirs, sizeof(theirs), MSG_WAITALL);
      if (theirs.secret != mine_.secret || !sockets_.emplace(theirs.rank, line).second) close(line);
    }
  }

  size_t send(int peer, std::span<const std::byte> data) {
    return moved(::send(sockets_[peer], data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
  }
  size_t receive(int peer, std::span<std::byte> data) {
    return moved(recv(sockets_[peer], data.data(), data.size(), MSG_DONTWAIT));
  }

 private:
  static constexpr int type = SOCK_STREAM | SOCK_CLOEXEC;
  struct greeting {
    std::array<uint64_t, 2> secret;
    int rank;
  };

  static int checked(ssize_t result) {
    if (result < 0) throw std::system_error(errno, std::generic_category());
    return static_cast<int>(result);
  }
  static size_t moved(ssize_t bytes) {
    if (bytes == 0) throw std::runtime_error("it hung up");
    return bytes < 0 && errno == EAGAIN ? 0 : static_cast<size_t>(checked(bytes));
  }

  greeting mine_{};
  std::map<int, int> sockets_;
};
