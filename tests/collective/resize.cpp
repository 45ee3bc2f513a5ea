#include "support/host_job.hpp"

#include <chrono>
#include <cstddef>
#include <string>
#include <thread>
#include <vector>

TEST_CASE("collectives with resize() give their outputs the length of what they receive") {
  const std::string places = GENERATE("a0", "a0 a0 a0", "a0 a1 b2");
  const std::size_t unit = GENERATE(1U, 5000U);
  CHECK(rig::all_succeeded(
      rig::run_on_host(places, [&](rig::host_rank& comm, rig::common& /*shared*/) {
        // Rank 0 sends rank 0 nothing.
        const auto block = [&](int from, int to) {
          return std::string(unit * static_cast<std::size_t>(from + 2 * to),
                             static_cast<char>('a' + 3 * from + to));
        };
        const int me = comm.rank();
        const int root = comm.size() - 1;
        std::string gathered;
        std::string sent;
        std::string received;
        std::vector<std::size_t> counts;
        for (int peer = 0; peer < comm.size(); ++peer) {
          gathered += block(peer, 0);
          sent += block(me, peer);
          received += block(peer, me);
          counts.push_back(block(me, peer).size());
        }

        std::string out = me == root ? block(root, 1) : "stale";
        broadcast(comm, plenum::resize(out), root);
        rig::expect(out == block(root, 1), "broadcast");
        all_gather_v(comm, block(me, 0), plenum::resize(out = "stale"));
        rig::expect(out == gathered, "all_gather_v");
        gather_v(comm, block(me, 0), plenum::resize(out = "stale"), root);
        rig::expect(out == (me == root ? gathered : "stale"), "gather_v");
        all_to_all_v(comm, sent, counts, plenum::resize(out = "stale"));
        rig::expect(out == received, "all_to_all_v");
      })));
}

TEST_CASE("a bad call with resize() is refused before a peer hears of it") {
  CHECK(rig::all_succeeded(rig::run_on_host("a0 a0", [](rig::host_rank& comm,
                                                        rig::common& /*shared*/) {
    std::vector<int> in(3);
    std::vector<int> out(1);
    const auto refuses = [&](const char* why, const std::function<void()>& call) {
      rig::expect(comm.rank() == 1 || rig::outcome::of(call) == rig::refusal(why), why);
    };
    refuses("pass one for each", [&] { all_to_all_v(comm, in, {3}, plenum::resize(out)); });
    refuses("more than the 3 elements",
            [&] { all_to_all_v(comm, in, {2, 2}, plenum::resize(out)); });
    refuses("pass another", [&] { all_gather_v(comm, in, plenum::resize(in)); });
    refuses("outside the group",
            [&] { plenum::group([&] { broadcast(comm, plenum::resize(out), 0); }); });
    refuses("overlap", [&] { send_recv(comm, in, 1, plenum::resize(in), 1); });
    refuses("overlap", [&] { send_recv(comm, in, 1, plenum::resize(in), plenum::no_peer); });
    refuses("after the group has closed", [&] {
      plenum::group([&] {
        recv(comm, plenum::resize(out), 1);
        all_reduce(comm, out);
      });
    });
    rig::expect(out.size() == 1 && plenum::all_reduce_value(comm, 1) == 2, "nothing has changed");
  })));
}

TEST_CASE("a container is resized only after the messages that still read it") {
  const std::string places = GENERATE("a0 a0", "a0 b1");
  CHECK(rig::all_succeeded(
      rig::run_on_host(places, [](rig::host_rank& comm, rig::common& /*shared*/) {
        const std::string sent(1'000'000, 'x');
        for (const bool is_collective : {true, false}) {
          std::string text = sent;
          if (comm.rank() == 0) {
            const plenum::request sending = send(comm, text, 1, plenum::async);
            is_collective ? broadcast(comm, plenum::resize(text), 1)
                          : recv(comm, plenum::resize(text), plenum::no_peer);
            rig::expect(text.size() == (is_collective ? 2 * sent.size() : 0), "the new length");
            continue;
          }
          std::string got;
          text += sent;
          std::this_thread::sleep_for(std::chrono::milliseconds(30));
          const plenum::request receiving = recv(comm, plenum::resize(got), 0, plenum::async);
          if (is_collective) broadcast(comm, plenum::resize(text), 1);
          receiving.wait();
          rig::expect(got == sent, "the message is whole");
        }
      })));
}
