// The least that an all-reduce can spend on TCP: in a ring of raw sockets on loopback, every rank
// sends and receives 2 (n - 1) / n of its message. The variants are `polled`, with a thread a rank,
// and `blocking`, with one for each direction.

#include "job.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <system_error>
#include <thread>
#include <vector>

namespace {

template <class Result>
Result checked(Result result) {
  if (result >= 0) return result;
  if (errno == EAGAIN) return 0;
  throw std::system_error(errno, std::generic_category());
}

struct wire {
  wire() {
    sockaddr_in where{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* const address = reinterpret_cast<sockaddr*>(&where);
    socklen_t length = sizeof(where);
    const int listener = checked(socket(AF_INET, SOCK_STREAM, 0));
    const int on = 1;
    checked(bind(listener, address, length));
    checked(listen(listener, 1));
    checked(getsockname(listener, address, &length));
    checked(setsockopt(writer, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
    checked(connect(writer, address, length));
    reader = checked(accept(listener, nullptr, nullptr));
    close(listener);
  }

  int writer = checked(socket(AF_INET, SOCK_STREAM, 0));
  int reader = -1;
};

/// One direction of a rank's traffic, which goes round and round in its buffer.
struct flow {
  /// Moves what the socket takes, up to byte `end` of the stream.
  template <class Call>
  bool advance(const Call& call, std::size_t end, int flags) {
    const std::size_t at = done % buffer.size();
    const std::size_t most = std::min({end - done, buffer.size() - at, std::size_t{512} << 10});
    if (most == 0) return false;
    const auto moved = static_cast<std::size_t>(checked(call(socket, &buffer[at], most, flags)));
    done += moved;
    return moved != 0;
  }

  int socket;
  std::vector<char> buffer;
  std::size_t done = 0;
};

void exchange(flow& out, flow& in, std::size_t bytes, bool blocking) {
  const std::size_t end = out.done + bytes;
  if (blocking) {
    const std::jthread sender([&] {
      while (out.done < end) out.advance(send, end, 0);
    });
    while (in.done < end) in.advance(recv, end, 0);
    return;
  }
  while (out.done < end || in.done < end) {
    const bool has_sent = out.advance(send, end, MSG_DONTWAIT);
    if (!in.advance(recv, end, MSG_DONTWAIT) && !has_sent) std::this_thread::yield();
  }
}

void run_rank(const bench::job& given, std::size_t rank, const std::vector<wire>& ring,
              bench::starting_line& all_ranks) {
  for (const std::size_t bytes : given.sizes) {
    flow out{ring[rank].writer, std::vector<char>(bytes, 1)};
    flow in{ring[(rank + 1) % ring.size()].reader, std::vector<char>(bytes)};
    const std::size_t traffic = 2 * bytes * (ring.size() - 1) / ring.size();
    const int calls = given.calls_for(bytes, std::size_t{1} << 27, 1000);
    const double time = bench::median_microseconds(all_ranks, [&] {
      for (int i = 0; i < calls; ++i) exchange(out, in, traffic, given.variant == "blocking");
    });
    if (rank == 0) given.report("all_reduce", "blocking", bytes, time / calls, 0);
  }
}

void run(const bench::job& given) {
  const std::vector<wire> ring(static_cast<std::size_t>(given.ranks));
  bench::starting_line all_ranks(given.ranks);
  std::vector<std::jthread> threads(ring.size());
  for (std::size_t rank = 0; rank < ring.size(); ++rank) {
    threads[rank] = std::jthread([&, rank] { run_rank(given, rank, ring, all_ranks); });
  }
}

}  // namespace

int main(int argc, char** argv) { return bench::work(argc, argv, run); }
