#include "support/catch.hpp"
#include "support/job.hpp"
#include "support/variable.hpp"

#include <plenum/channel/channel.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/util/threads.hpp>

#include <array>
#include <chrono>
#include <cstddef>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace named_job_tests {

using namespace plenum::detail;
using rig::expect;
using rig::listener;
using rig::variable;

TEST_CASE("an address alone is no name for a job") {
  const std::string address = "127.0.0.1:" + listener().port;
  const auto join = [&](int rank, int size) {
    return rig::outcome::of([&] { plenum::host_communicator(address, rank, size); });
  };
  CHECK(join(0, 2) == rig::refusal("set PLENUM_SECRET"));
  CHECK(join(1, 2) == rig::refusal("set PLENUM_SECRET"));
  CHECK(!join(0, 1).code);
}

TEST_CASE("a launcher's name serves at an address, but only for the launcher's own ranks") {
  const std::string address = "127.0.0.1:" + listener().port;
  CHECK(rig::all_succeeded(rig::run_processes({0, 1}, [&](int rank, rig::common& /*shared*/) {
    const variable launcher[] = {{"OMPI_COMM_WORLD_RANK", std::to_string(rank)},
                                 {"OMPI_COMM_WORLD_SIZE", "2"},
                                 {"PMIX_NAMESPACE", "7"},
                                 {"OMPI_MCA_orte_precondition_transports", "5f04-c96e"}};
    expect(rig::outcome::of([&] { plenum::host_communicator(address, rank, 3); }) ==
               rig::refusal("set PLENUM_SECRET"),
           "a refusal");
    plenum::host_communicator comm(address, rank, 2, rig::job_options());
    expect(plenum::all_reduce_value(comm, rank + 1) == 3, "the sum");
  })));
}

TEST_CASE("a rank of another job at the same address is turned away, and the job goes on") {
  const std::string address = "127.0.0.1:" + listener().port;
  const auto ends = rig::run_processes({0, 1, 2}, [&](int process, rig::common& shared) {
    const variable secret("PLENUM_SECRET", process == 2 ? "theirs" : "ours");
    if (process == 1) rig::await(shared.counters[0], 1);
    try {
      plenum::host_communicator comm(address, process == 0 ? 0 : 1, 2, rig::job_options());
      expect(plenum::all_reduce_value(comm, process) == 1, "the sum of the job's own ranks");
    } catch (const plenum::error&) {
      shared.counters[0] = 1;
      throw;
    }
  });
  CHECK(rig::all_succeeded({ends[0], ends[1]}));
  CHECK(ends[2] == rig::failure{plenum::errc::peer_lost, "PLENUM_SECRET differs"});
}

namespace {

/// The bytes that an eavesdropper would see, and the keys that must not be among them.
struct wiretap {
  std::mutex mutex;
  std::string seen;
  std::vector<secret> keys;

  void see(std::span<const std::byte> data) {
    const std::scoped_lock lock(mutex);
    seen.append(reinterpret_cast<const char*>(data.data()), data.size());
  }
  void note(const secret& key) {
    const std::scoped_lock lock(mutex);
    keys.push_back(key);
  }
};

wiretap tap;

struct tapped_tcp : plenum::transport::tcp {
  address open(const plenum::transport::context& job) {
    tap.note(job.secret);
    return tcp::open(job);
  }
  std::size_t send(int peer, std::span<const std::byte> data) {
    const std::size_t moved = tcp::send(peer, data);
    tap.see(data.first(moved));
    return moved;
  }
};

/// Forwards the next connection on `front` to `back`, until either end closes it.
void proxy(asio::ip::tcp::acceptor& front, const std::string& back) {
  socket_context context;
  const deadline limit = after(std::chrono::seconds(30));
  const socket_address where = host_and_port::parse(back, "").resolve().front();
  asio::ip::tcp::socket onward(context);
  for (boost::system::error_code failure;
       onward.connect(to_ip(where), failure) && !has_passed(limit);) {
    onward.close();
  }
  const socket_address loopback = from_native(front.local_endpoint());
  std::array ends{connection(context, loopback, front.accept().release()),
                  connection(context, loopback, onward.release())};
  try {
    for (std::size_t from = 0; !has_passed(limit); from = 1 - from) {
      std::array<std::byte, 4096> piece{};
      const std::size_t length = ends[from].receive(piece);
      tap.see(std::span(piece).first(length));
      ends[1 - from].send_all(piece.data(), length, limit);
      std::this_thread::yield();
    }
  } catch (const connection_error&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace

TEST_CASE("no key crosses the rendezvous or a transport") {
  const variable shared("PLENUM_SECRET", "ours");
  const std::string root = "127.0.0.1:" + listener().port;
  asio::io_context context;
  asio::ip::tcp::acceptor front(context, {asio::ip::address_v4::loopback(), 0});
  const std::string addresses[] = {root, concat("127.0.0.1:", front.local_endpoint().port())};

  const auto run_rank = [&](int rank) {
    plenum::options mine = rig::job_options();
    mine.host_id = std::to_string(rank);
    plenum::communicator<plenum::host_space, tapped_tcp> comm(addresses[rank], rank, 2, mine);
    auto part = comm.split(0);
    const plenum::channel<int, plenum::host_space> memory(part, 4);
    for (const auto* each : {&comm, &part}) {
      tap.note(access::state(*each)->island().peer_table().key());
    }
    plenum::barrier(comm);
  };
  run_on_threads(3, [&](int i) { i == 2 ? proxy(front, root) : run_rank(i); }, [](int /*i*/) {});

  CHECK(tap.keys.size() >= 10);
  CHECK(tap.seen.size() > 2 * sizeof(peer_info));
  for (const secret& key : tap.keys) {
    CHECK(tap.seen.find(reinterpret_cast<const char*>(key.data()), 0, sizeof(key[0])) ==
          std::string::npos);
  }
}

}  // namespace named_job_tests
