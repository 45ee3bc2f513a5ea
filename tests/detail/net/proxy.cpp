#include "support/catch.hpp"
#include "support/host_job.hpp"

#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/net/proxy.hpp>

#include <atomic>
#include <chrono>
#include <thread>

namespace proxy_tests {
namespace {

using namespace plenum::detail;
using namespace std::chrono_literals;
using rig::expect;

struct counting_task final : proxy_task {
  std::atomic<found> state = found::nothing;
  std::atomic<int> polls = 0;
  std::atomic<std::thread::id> thread;

  found poll() noexcept override {
    thread = std::this_thread::get_id();
    ++polls;
    return state;
  }
  bool wait(std::chrono::nanoseconds /*limit*/) noexcept override { return false; }

  bool is_polled_again() const {
    return poll_until(after(10s), [this, before = polls.load()] { return polls > before; });
  }
  bool is_left_alone() const {
    return poll_until(after(10s), [this] {
      const int before = polls;
      std::this_thread::sleep_for(100ms);
      return polls == before;
    });
  }
};

}  // namespace

TEST_CASE("one thread serves all tasks of a rank, and sleeps while none has work") {
  CHECK(
      rig::all_succeeded(rig::run_on_host("a0", [](rig::host_rank& comm, rig::common& /*shared*/) {
        island& members = access::state(comm)->island();
        counting_task first;
        counting_task second;
        {
          const proxy::service of_first(members, first);
          const proxy::service of_second(members, second);
          expect(second.is_left_alone() && second.polls > 0, "a thread that has gone to sleep");
          expect(first.thread.load() == second.thread.load(), "one thread");

          first.state = proxy_task::found::possible_work;
          of_first->wake();
          for (int i = 0; i < 3; ++i, std::this_thread::sleep_for(60ms)) {
            expect(first.is_polled_again(), "polls for as long as work may come");
          }
        }
        expect(members.proxy().expired(), "no thread without a task");
      })));
}

}  // namespace proxy_tests
