#include "../../../../examples/unix_transport.hpp"
#include "support/catch.hpp"
#include "support/job.hpp"

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace counted {

/// What this thread's transport has moved.
struct tally {
  std::size_t sent = 0;
  std::size_t received = 0;
  std::size_t deliveries = 0;  ///< Payloads that have been moved completely.
};
thread_local tally seen;

constexpr std::size_t count = 6000;
constexpr std::size_t block_bytes = count * sizeof(int);

/// The bytes of headers stay below this in any call.
constexpr std::size_t overhead = 1000;

struct transport {
  using address = unix_transport::address;
  static constexpr std::string_view name = "counted";

  static bool reaches(const plenum::transport::endpoint& /*a*/,
                      const plenum::transport::endpoint& /*b*/) {
    return true;
  }
  address open(const plenum::transport::context& job) { return inner.open(job); }
  void meet(std::span<const address> all) { inner.meet(all); }

  std::size_t send(int peer, std::span<const std::byte> data) {
    return note(inner.send(peer, data), data.size(), seen.sent);
  }
  std::size_t receive(int peer, std::span<std::byte> data) {
    return note(inner.receive(peer, data), data.size(), seen.received);
  }

  static std::size_t note(std::size_t moved, std::size_t offered, std::size_t& total) {
    total += moved;
    seen.deliveries += moved == offered && offered > 64 ? 1 : 0;
    return moved;
  }

  unix_transport inner;
};

using communicator = plenum::communicator<plenum::host_space, plenum::transport::p2p, transport>;

struct collective {
  const char* name;
  std::size_t network_blocks;  ///< The fewest that two islands of two ranks can send.
  std::function<plenum::stats(communicator&, std::span<int> one, std::span<int> all)> call;
};

const std::vector<collective> collectives{
    {"all_reduce", 2, [](auto& comm, auto one, auto) { return plenum::all_reduce(comm, one); }},
    {"reduce", 1, [](auto& comm, auto one, auto) { return plenum::reduce(comm, one, one, 1); }},
    {"broadcast", 1, [](auto& comm, auto one, auto) { return plenum::broadcast(comm, one, 3); }},
    {"all_gather", 4,
     [](auto& comm, auto one, auto all) { return plenum::all_gather(comm, one, all); }},
    {"reduce_scatter", 4,
     [](auto& comm, auto one, auto all) { return plenum::reduce_scatter(comm, all, one); }},
    {"gather", 2, [](auto& comm, auto one, auto all) { return plenum::gather(comm, one, all, 2); }},
    {"scatter", 2,
     [](auto& comm, auto one, auto all) { return plenum::scatter(comm, all, one, 2); }},
    {"all_to_all", 8,
     [](auto& comm, auto, auto all) {
       std::vector<int> out(all.size());
       return plenum::all_to_all(comm, all, out);
     }},
    {"all_gather_v", 4,
     [](auto& comm, auto one, auto all) {
       return plenum::all_gather_v(comm, one, all, {count, count, count, count});
     }},
    {"inclusive_scan", 3,  // two of them within an island
     [](auto& comm, auto one, auto) {
       return plenum::inclusive_scan(comm, one, one, plenum::algorithm::ring);
     }},
    {"send_recv", 4, [](auto& comm, auto one, auto all) {
       return plenum::send_recv(comm, one, (comm.rank() + 2) % 4, all.first(count),
                                (comm.rank() + 2) % 4);
     }}};

}  // namespace counted

TEST_CASE("small blocks cross many islands in a logarithmic number of steps") {
  using counted::communicator;
  const std::string places = "a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 a10";
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      places, rig::job_options(), [](communicator& comm, rig::common& /*shared*/) {
        const int me = comm.rank();
        const auto blocks = [](const auto& value_for) {
          std::vector<int> all(11);
          for (int rank = 0; int& value : all) value = value_for(rank++);
          return all;
        };
        const std::vector in = blocks([&](int to) { return 100 * me + to; });
        std::vector<int> out;
        const auto check = [&](const char* name, std::size_t count, const auto& call,
                               const auto& expected) {
          out.assign(11, -1);
          rig::expect(call(std::span(out).first(count)).steps <= 5,
                      std::string("few steps in ") + name);
          rig::expect(out == blocks([&](int rank) {
                        return std::cmp_less(rank, count) ? expected(rank) : -1;
                      }),
                      name);
        };
        const std::span one = std::span(in).first(1);
        check(
            "all_gather", 11, [&](auto to) { return plenum::all_gather(comm, one, to); },
            [](int from) { return 100 * from; });
        check(
            "all_to_all", 11, [&](auto to) { return plenum::all_to_all(comm, in, to); },
            [&](int from) { return 100 * from + me; });
        check(
            "gather", me == 7 ? 11 : 0, [&](auto to) { return plenum::gather(comm, one, to, 7); },
            [](int from) { return 100 * from; });
        check(
            "scatter", 1, [&](auto to) { return plenum::scatter(comm, in, to, 4); },
            [&](int) { return 400 + me; });
        check(
            "reduce_scatter", 1, [&](auto to) { return plenum::reduce_scatter(comm, in, to); },
            [&](int) { return 5500 + 11 * me; });
      })));
}

TEST_CASE("stats count what the transport moved, and islands keep network traffic to the minimum") {
  using namespace counted;
  const std::string places = GENERATE("a0 a1 a2 a3", "a0 a0 a1 a1");
  CAPTURE(places);
  CHECK(rig::all_succeeded(rig::run_job<communicator>(
      places, rig::job_options(), [&](communicator& comm, rig::common& /*shared*/) {
        std::vector<int> one(count);
        std::vector<int> all(4 * count);
        for (const collective& next : collectives) {
          seen = {};
          const plenum::stats done = next.call(comm, one, all);
          const tally moved = seen;
          const std::size_t total = plenum::all_reduce_value(comm, moved.sent);
          const std::string subject = std::string(" of ") + next.name;
          if (places.ends_with("a3")) {
            rig::expect(moved.sent + moved.received - done.bytes < overhead, "the bytes" + subject);
            rig::expect(done.steps <= moved.deliveries && moved.deliveries <= 2 * done.steps,
                        "the steps" + subject);
          } else {
            rig::expect(total - next.network_blocks * block_bytes < overhead,
                        "the network's share" + subject);
          }
        }
      })));
}
