#include "support/catch.hpp"
#include "support/job.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace failing_tests {

using plenum::errc;
using plenum::transport::ipc;
using plenum::transport::tcp;
using rig::expect;

namespace {

/// Counts this process's operations. Calls that move nothing are skipped: their number varies.
int operations_left = -1;
bool has_failed = false;

template <class Result>
Result counted(Result result, bool counts = true) {
  if (counts && --operations_left == 0) {
    has_failed = true;
    throw std::runtime_error("worn out");
  }
  return result;
}

struct failing_tcp : tcp {
  address open(const plenum::transport::context& job) { return counted(tcp::open(job)); }
  void meet(std::span<const address> all) { tcp::meet(counted(all)); }

  std::size_t send(int peer, std::span<const std::byte> data) {
    const std::size_t moved = tcp::send(peer, data.first(std::min(data.size(), piece)));
    return counted(moved, moved != 0);
  }

  std::size_t receive(int peer, std::span<std::byte> data) {
    const std::size_t moved = tcp::receive(peer, data.first(std::min(data.size(), piece)));
    return counted(moved, moved != 0);
  }

  static constexpr std::size_t piece = 500;
};

struct failing_ipc : ipc {
  handle share(const plenum::region& memory) { return counted(ipc::share(memory)); }

  plenum::region map(const handle& shared, std::chrono::duration<double> timeout) const {
    return counted(ipc::map(shared, timeout));
  }
};

using communicator = plenum::communicator<plenum::host_space, failing_ipc, failing_tcp>;

void work(communicator& comm) {
  plenum::buffer<int, plenum::host_space> x(comm, 300);
  std::iota(x.begin(), x.end(), comm.rank());
  plenum::all_reduce(comm, x);
  for (int i = 0; const int sum : x) expect(sum == 4 * i++ + 6, "the right sum");

  const std::vector<int> mine(200, comm.rank());
  std::vector<int> got(200, -1);
  plenum::send_recv(comm, mine, (comm.rank() + 1) % 4, got, (comm.rank() + 3) % 4);
  expect(got == std::vector<int>(200, (comm.rank() + 3) % 4), "the right message");
  plenum::all_to_all(comm, mine, got);
  for (int i = 0; const int from : got) expect(from == i++ / 50, "the right blocks");
}

}  // namespace

TEST_CASE("a transport that fails, at whichever operation, is an error with its reason") {
  const int weak = GENERATE(0, 3);
  const std::string hosts = GENERATE("aaaa", "abca");
  int nth = 0;
  for (bool has_survived = false; !has_survived;) {
    ++nth;
    const auto outcomes = rig::run_processes({0, 1, 2, 3}, [&](int rank, rig::common& shared) {
      if (rank == weak) operations_left = nth;
      plenum::options options = rig::job_options();
      options.timeout = std::chrono::hours(1);
      options.host_id = hosts.substr(static_cast<std::size_t>(rank), 1);
      communicator comm(rig::id_of(rank, shared), rank, 4, options);
      work(comm);
      expect(!has_failed, "no success after a failure");
      plenum::barrier(comm);
    });
    has_survived = !outcomes[static_cast<std::size_t>(weak)].code;
    for (const rig::outcome& end : outcomes) {
      CAPTURE(weak, hosts, nth, end);
      CHECK((!end.code || end.message.find("worn out") != std::string::npos));
    }
  }
  CHECK(nth > 10);
}

}  // namespace failing_tests
