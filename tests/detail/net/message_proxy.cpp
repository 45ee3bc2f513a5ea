// Device messages between islands, with mock teams in the place of kernels.

#include "support/catch.hpp"
#include "support/host_job.hpp"
#include "support/mock_team.hpp"

#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/enqueue/host_rendezvous.hpp>
#include <plenum/detail/net/message_proxy.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <functional>
#include <optional>
#include <random>
#include <thread>
#include <vector>

namespace message_proxy_tests {
namespace {

using namespace plenum::detail;
using namespace std::chrono_literals;
using plenum::errc;
using rig::expect;
using bytes = std::vector<std::byte>;

/// Its waits end when the communicator fails.
struct failing_team : mock::team {
  error_state& errors;

  template <class Poll>
  bool wait(Poll& poll) const {
    while (poll() != nobody && !errors.failed()) std::this_thread::yield();
    return !errors.failed();
  }
  void report_misdelivery(int peer, const signature& sent) const {
    errors.fail({errc::mismatch, concat(sent.count, " bytes from ", peer)});
  }
};

bytes random_bytes(std::size_t count) {
  std::mt19937 source(static_cast<unsigned>(count));
  bytes made(count);
  std::ranges::generate(made, [&] { return static_cast<std::byte>(source()); });
  return made;
}

/// One of two ranks, with small FIFOs whose rings wrap often.
class rank_of_pair {
 public:
  static constexpr fifo_shape shape{.slots = 8, .slot_bytes = 256};

  explicit rank_of_pair(rig::host_rank& comm) : rank_(*access::state(comm)) {
    host_rendezvous world(rank_);
    proxy.emplace(world, rank_.shared_island(), memory_, states_.data(), shape);
  }

  /// Announces a message, and returns what runs its kernel.
  std::function<void()> enqueue(bool sends, bytes& data, bool is_captured = false) {
    call made;
    made.set_collective<message_collective>();
    made.signature.count = data.size();
    made.signature.element_bytes = 1;
    made.signature.captured = is_captured;
    made.peer = 1 - rank_.rank();
    made.sends = sends;
    const fifo_method method = shape.method_for(data.size(), plenum::algorithm::automatic);
    const fifo_message message{
        {made.signature},        data.data(), nullptr, shape.chunks(data.size(), method),
        made.signature.digest(), method};
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
    return [this, message, &end = proxy->expect(made, message.chunks)] {
      const auto teams = static_cast<unsigned>(1 + message.chunks % 3);
      mock::launch(teams, teams, reported_, [&](mock::team& mine) {
        failing_team team{mine, rank_.error_state()};
        return fifo(team, shape, end).run(&message, 0, 1);
      });
      rank_.error_state().throw_if_failed();
    };
  }

  void send(std::size_t count, bool is_captured = false) {
    bytes data = random_bytes(count);
    enqueue(true, data, is_captured)();
  }

  void receive(std::size_t count, bool is_captured = false) {
    bytes data(count, std::byte{0xa5});
    enqueue(false, data, is_captured)();
    expect(data == random_bytes(count), concat("the message of ", count, " bytes"));
  }

 private:
  rank_state& rank_;
  std::vector<packet> states_ = std::vector<packet>(message_proxy::state_words(2));
  proxy_memory memory_{allocate_host};
  mock::reports reported_;

 public:
  std::optional<message_proxy> proxy;
};

std::vector<rig::outcome> run(const std::function<void(rig::host_rank&, rank_of_pair&)>& body) {
  return rig::run_on_host("a0 b1", [&](rig::host_rank& comm, rig::common& /*shared*/) {
    rank_of_pair me(comm);
    body(comm, me);
  });
}

void await_failure(rig::host_rank& comm) {
  poll_until(after(10s), [&] { return static_cast<bool>(comm.status()); });
  plenum::barrier(comm);
}

}  // namespace

TEST_CASE("messages of any length cross in order, captured or not", "[ucx]") {
  CHECK(rig::all_succeeded(run([](rig::host_rank& comm, rank_of_pair& me) {
    std::mt19937 agreed(1);
    std::mt19937 own(static_cast<unsigned>(comm.rank()));
    for (int i = 0; i < 150; ++i) {
      const std::size_t count = agreed() % 4 == 0 ? agreed() % 4 * 256 : agreed() % 7000;
      const bool is_captured = i > 75 && own() % 2 == 0;
      const bool sends = static_cast<int>(agreed() % 2) == comm.rank();
      sends ? me.send(count, is_captured) : me.receive(count, is_captured);
    }
  })));
}

TEST_CASE("a send ends without its receive, and arrives though its rank leaves", "[ucx]") {
  CHECK(rig::all_succeeded(run([](rig::host_rank& comm, rank_of_pair& me) {
    const int sender = 1;
    for (int i = 0; i < 4 && comm.rank() == sender; ++i) me.send(512);
    plenum::barrier(comm);
    if (comm.rank() == sender) return;
    std::this_thread::sleep_for(100ms);
    for (int i = 0; i < 4; ++i) me.receive(512);
  })));
}

TEST_CASE("so does one whose process calls exit") {
  const auto ends = run([](rig::host_rank& comm, rank_of_pair& me) {
    if (comm.rank() == 1) {
      me.send(1000);
      std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    }
    std::this_thread::sleep_for(200ms);
    me.receive(1000);
  });
  CHECK(rig::all_succeeded({ends[0]}));
}

TEST_CASE("a peer that has left is an error only once a kernel waits for it") {
  const auto ends = run([](rig::host_rank& comm, rank_of_pair& me) {
    if (comm.rank() == 0) return me.send(100);
    bytes data(100);
    const auto replay = me.enqueue(false, data, true);
    replay();
    std::this_thread::sleep_for(300ms);
    expect(!comm.status(), "no error for a graph that is not launched");
    replay();
  });
  CHECK(!ends[0].code);
  CHECK(ends[1] == rig::failure{errc::peer_lost, "rank 0"});
}

TEST_CASE("a kernel that waits for a message, or for room, times out and names its peer") {
  const bool sends = GENERATE(false, true);
  const auto ends = run([&](rig::host_rank& comm, rank_of_pair& me) {
    comm.set_timeout(300ms);
    // Rank 1 cannot open the connection, so nothing leaves its FIFO.
    if (comm.rank() == 1) sends ? me.send(3000) : me.receive(10);
    await_failure(comm);
  });
  for (const rig::outcome& end : ends) {
    CHECK(end ==
          rig::failure{errc::timeout, sends ? "for rank 0 to receive" : "for rank 0 to send"});
    CHECK(end.ranks == std::vector{0});
  }
}

TEST_CASE("the receiving kernel sees a message of another length") {
  const std::size_t count = GENERATE(0U, 999U, 9000U);
  for (const rig::outcome& end : run([&](rig::host_rank& comm, rank_of_pair& me) {
         comm.rank() == 0 ? me.send(count) : me.receive(1000);
         await_failure(comm);
       })) {
    CHECK(end == rig::failure{errc::mismatch, concat(count, " bytes from 1")});
  }
}

}  // namespace message_proxy_tests
