// What encryption costs `transport::tcp`. Two ends in this process talk over loopback, with and
// without TLS in turn. The processor time is that of both ends, and includes the kernel's.

#include <plenum/core/encryption.hpp>
#include <plenum/transport/tcp.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <ctime>
#include <span>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using plenum::encryption;
using plenum::transport::tcp;

constexpr std::size_t message_bytes = std::size_t{16} << 20;
constexpr int messages = 32;
constexpr int round_trips = 2000;
constexpr std::size_t rounds = 15;

struct times {
  double wall;
  double processor;
};

class pair {
 public:
  /// From 4 `cores` on, each end moves large messages with a thread for each socket.
  pair(encryption mode, int cores) {
    std::array<tcp::address, 2> addresses;
    for (const int rank : {0, 1}) {
      addresses.at(static_cast<std::size_t>(rank)) =
          ends_[rank].open({rank, 2, {1, 2}, "127.0.0.1", "127.0.0.1", cores, {}, mode});
    }
    for (tcp& end : ends_) end.meet(addresses);
    stream();
  }

  times stream() {
    return time([&](int rank) {
      for (int i = 0; i < messages; ++i) move(rank, rank == 0, message_bytes);
    });
  }

  times ping_pong() {
    return time([&](int rank) {
      for (int i = 0; i < 2 * round_trips; ++i) move(rank, i % 2 == rank, 64);
    });
  }

 private:
  /// It sleeps instead of polling, so that all processor time is work.
  void move(int rank, bool sends, std::size_t bytes) {
    tcp& end = ends_[rank];
    for (std::span rest(buffers_[rank].data(), bytes); !rest.empty();) {
      const std::size_t moved = sends ? end.send(1 - rank, rest) : end.receive(1 - rank, rest);
      if (moved == 0) end.wait(5ms);
      rest = rest.subspan(moved);
    }
  }

  template <class Work>
  static times time(const Work& work) {
    const auto began = std::chrono::steady_clock::now();
    const std::clock_t used = std::clock();
    std::thread second(work, 1);
    work(0);
    second.join();
    return {std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count(),
            static_cast<double>(std::clock() - used) / CLOCKS_PER_SEC};
  }

  std::vector<std::byte> buffers_[2] = {std::vector(message_bytes, std::byte{1}),
                                        std::vector(message_bytes, std::byte{2})};
  tcp ends_[2];
};

double median(std::vector<times> all, double times::* which) {
  std::ranges::sort(all, {}, which);
  return all[all.size() / 2].*which;
}

}  // namespace

int main() {
  std::puts("threads an end  encrypted   GB/s  GB a processor second  round trip (us)");
  for (const int cores : {1, 4}) {
    pair pairs[] = {{encryption::off, cores}, {encryption::always, cores}};
    std::vector<times> streams[2];
    std::vector<times> pings[2];
    for (std::size_t turn = 0; turn < 2 * rounds; ++turn) {
      streams[turn % 2].push_back(pairs[turn % 2].stream());
      pings[turn % 2].push_back(pairs[turn % 2].ping_pong());
    }
    constexpr double gigabytes = 1e-9 * message_bytes * messages;
    for (const int i : {0, 1}) {
      std::printf("%14d  %9s  %5.2f  %21.2f  %15.1f\n", cores, i == 0 ? "no" : "yes",
                  gigabytes / median(streams[i], &times::wall),
                  gigabytes / median(streams[i], &times::processor),
                  1e6 * median(pings[i], &times::wall) / round_trips);
    }
  }
}
