#pragma once

// Runs a job across a network with a fault, or with a death while a communicator is being made.

#include "support/faults.hpp"
#include "support/network.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <csignal>
#include <functional>
#include <numeric>
#include <ostream>
#include <string>
#include <thread>
#include <vector>

namespace outages {

/// A root at which a rank runs `on_meeting` as soon as all have come.
struct watched_root {
  plenum::unique_id id;
  std::function<void()> on_meeting;
};

}  // namespace outages

template <>
struct plenum::detail::bootstrap<outages::watched_root> {
  static void run(const outages::watched_root& root, int rank, int size, const options& settings,
                  join_function join) {
    join_function watched = [&](rendezvous& world) {
      world.barrier();
      root.on_meeting();
      join(world);
    };
    watched.interrupt = std::move(join.interrupt);
    bootstrap<unique_id>::run(root.id, rank, size, settings, watched);
  }
};

namespace outages {

using namespace std::chrono_literals;
using faults::communicator;
using plenum::errc;
using plenum::detail::concat;
using rig::expect;

// clang-format off
enum class kind { reset, reject, drop, suspend, partition, one_way, one_link, die_joining, die_splitting, die_growing };
inline constexpr const char* kind_names[] =
    {"reset", "reject", "drop", "suspend", "partition", "one_way", "one_link", "die_joining", "die_splitting", "die_growing"};
// clang-format on

inline constexpr const char* short_reject = "a short reject";

struct outage {
  kind what;
  int size = 3;
  int victim = 2;
  unsigned side = 0b100;  ///< The ranks on one side of a partition, or the other end of one link.
  std::chrono::microseconds delay = 1ms;  ///< Of a death.

  bool is_on_side(int rank) const { return (side >> rank & 1) != 0; }
  bool passes() const { return what <= kind::suspend; }
  bool is_death() const { return what >= kind::die_joining; }

  bool is_possible() const {
    const int others = size - std::popcount(side);
    return victim < size && side != 0 && side < 1U << size && others > 0 &&
           (what != kind::one_link || (others == size - 1 && !is_on_side(victim)));
  }

  friend std::ostream& operator<<(std::ostream& out, const outage& self) {
    return out << kind_names[static_cast<int>(self.what)] << " of rank " << self.victim << " of "
               << self.size << ", side " << self.side << ", delay " << self.delay.count();
  }
};

/// One process of the job. The one after the last rank stays on the router, and causes the fault.
class actor {
 public:
  actor(const outage& plan, int rank, rig::common& shared)
      : plan_(plan), rank_(rank), shared_(shared) {}

  void play() {
    if (rank_ == plan_.size) return plan_.is_death() ? void() : interfere();
    rig::network::get().enter(rank_);
    options_.host_id = std::to_string(rank_);
    if (plan_.is_death()) return face_death();
    communicator comm(rig::id_of(rank_, shared_, options_), rank_, plan_.size, options_);
    check_sums(comm);
    shared_.processes[rank_] = getpid();
    plan_.passes() ? outlast(comm) : part(comm);
  }

 private:
  std::atomic<int>& ready() const { return shared_.counters[0]; }
  std::atomic<int>& phase() const { return shared_.counters[1]; }
  std::atomic<int>& decided() const { return shared_.counters[2]; }
  std::atomic<int>& going_on() const { return shared_.counters[3]; }

  static void check_sums(communicator& comm) {
    faults::worker calls(comm, 100);
    calls.run(faults::call::all_to_all, 100, 1);
    calls.run(faults::call::all_reduce, 100, 2);
  }

  void interfere() const {
    rig::await(ready(), plan_.size);
    const auto signal_all = [&](int signal) {
      for (int rank = 0; rank < plan_.size; ++rank) kill(shared_.processes[rank], signal);
    };
    if (plan_.what == kind::suspend) {
      std::this_thread::sleep_for(50ms);
      signal_all(SIGSTOP);
      std::this_thread::sleep_for(1500ms);
      signal_all(SIGCONT);
    }
    if (plan_.what == kind::reject) {
      std::this_thread::sleep_for(250ms);  // Data is in flight until TCP's delayed acknowledgement.
    }
    const plenum::detail::deadline too_long = plenum::detail::after(plenum::detail::redial_period);
    if (plan_.what == kind::reject) rig::network::reject(plan_.victim);
    for (int from = 0; from < plan_.size; ++from) {
      for (int to = 0; to < plan_.size; ++to) {
        if (is_cut(from, to)) rig::network::cut(from, to);
      }
    }
    if (plan_.what == kind::reject || plan_.what == kind::drop) std::this_thread::sleep_for(250ms);
    if (!plan_.passes()) {
      phase() = 1;
      rig::await(decided(), plan_.size);
    }
    rig::network::heal();
    phase() = 2;
    expect(plan_.what != kind::reject || !plenum::detail::has_passed(too_long), short_reject);
  }

  bool is_cut(int from, int to) const {
    const bool crosses = plan_.is_on_side(from) != plan_.is_on_side(to);
    switch (plan_.what) {
      case kind::drop:
      case kind::partition: return crosses;
      case kind::one_way: return crosses && plan_.is_on_side(from);
      case kind::one_link: return crosses && (from == plan_.victim || to == plan_.victim);
      default: return false;
    }
  }

  /// A fault that passes while no data is in flight goes unnoticed.
  void outlast(communicator& comm) const {
    if (plan_.what == kind::suspend) comm.set_timeout(1s);
    ++ready();
    if (plan_.what == kind::suspend && rank_ != plan_.victim) plenum::barrier(comm);
    rig::await(phase(), 2);
    if (plan_.what == kind::suspend && rank_ == plan_.victim) plenum::barrier(comm);
    comm.set_timeout(30s);
    if (plan_.what == kind::reset && rank_ == plan_.victim) rig::reset_connections();
    if (plan_.what != kind::suspend) std::this_thread::sleep_for(900ms);  // past a false death
    check_sums(comm);
  }

  void part(communicator& comm) const {
    ++ready();
    rig::await(phase(), 1);
    comm.set_timeout(1500ms);
    const rig::outcome end = rig::outcome::of([&] {
      for (;;) check_sums(comm);
    });
    communicator rest;
    const rig::outcome shrunk = rig::outcome::of([&] { rest = comm.shrink(); });
    ++decided();
    rig::await(phase(), 2);
    // A rank that can still hear the others may see them hang up.
    expect(
        end.code == errc::timeout || (plan_.what == kind::one_way && end.code == errc::peer_lost),
        end.message);
    if (plan_.what == kind::partition) {
      const int lead =
          (2 * std::popcount(plan_.side) - plan_.size) * (plan_.is_on_side(rank_) ? 1 : -1);
      const bool wins = lead > 0 || (lead == 0 && plan_.is_on_side(rank_) == plan_.is_on_side(0));
      expect(wins ? rest.size() == (plan_.size + lead) / 2
                  : shrunk == rig::failure{errc::unreachable, "needs more than half"},
             concat("only the majority goes on: ", shrunk.message));
    }
    if (rest) go_on(rest);
  }

  /// Throws if another communicator has gone on too.
  void go_on(communicator& rest) const {
    int members = 0;
    rest.set_timeout(30s);
    const auto end =
        rig::outcome::of([&] { members = plenum::all_reduce_value(rest, 1 << rank_); });
    expect(!end.code || plan_.what != kind::partition, end.message);
    const int other = end.code ? 0 : going_on().exchange(members);
    expect(other == 0 || other == members, concat("one side, and not ", other, " and ", members));
  }

  void doom() const {
    if (rank_ != plan_.victim) return;
    std::thread([delay = plan_.delay, &shared = shared_] {
      std::this_thread::sleep_for(delay);
      shared.note_strike();
      raise(SIGKILL);
    }).detach();
  }

  /// The last rank is the one that a grow adds.
  communicator grow(communicator& comm) const {
    if (rank_ == 0) {
      shared_.id = std::bit_cast<decltype(shared_.id)>(plenum::unique_id::create(options_));
      phase() = 1;
    }
    rig::await(phase(), 1);
    const watched_root root{std::bit_cast<plenum::unique_id>(shared_.id), [&] { doom(); }};
    return comm ? comm.grow(root, plan_.size) : communicator(root, rank_, plan_.size, options_);
  }

  void run_until_failure(communicator& comm, communicator& larger) const {
    const int first_size = plan_.size - (plan_.what == kind::die_growing ? 1 : 0);
    const watched_root root{rig::id_of(rank_, shared_, options_), [&] {
                              if (plan_.what == kind::die_joining) doom();
                            }};
    if (rank_ < first_size) comm = communicator(root, rank_, first_size, options_);
    ++ready();
    if (plan_.what != kind::die_joining) rig::await(ready(), plan_.size);
    if (plan_.what == kind::die_splitting) {
      doom();
      for (;;) comm.split(rank_ % 2, -rank_);
    }
    if (plan_.what == kind::die_growing) larger = grow(comm);
    for (;;) check_sums(larger ? larger : comm);
  }

  void face_death() const {
    communicator comm;
    communicator larger;
    const rig::outcome end = rig::outcome::of([&] { run_until_failure(comm, larger); });
    if (rank_ == plan_.victim) pause();
    shared_.note_delay();
    expect(end.ranks == std::vector{plan_.victim},
           concat("the dead rank, not ", plenum::detail::name_ranks(end.ranks), ": ", end.message));
    // Some may have the grown communicator, and some only the old one.
    communicator& last = larger ? larger : comm;
    if (plan_.what == kind::die_growing && last) {
      last.set_timeout(2s);
      rig::outcome::of([&] {
        communicator rest = last.shrink();
        go_on(rest);
      });
    }
    ++decided();
    rig::await(decided(), plan_.size - 1);
  }

  const outage& plan_;
  int rank_;
  rig::common& shared_;
  plenum::options options_{
      .timeout = 30s, .scratch_bytes = 256 << 10, .network_interface = rig::network::interface};
};

/// The outcomes of the ranks that were not to be killed.
inline std::vector<rig::outcome> stage(const outage& plan) {
  rig::network::get();
  std::vector<int> processes(static_cast<std::size_t>(plan.size) + 1);
  std::iota(processes.begin(), processes.end(), 0);
  std::vector<rig::outcome> outcomes;
  for (int attempt = 0; attempt < 5; ++attempt) {
    outcomes = rig::run_processes(
        processes, [&](int rank, rig::common& shared) { actor(plan, rank, shared).play(); });
    rig::network::heal();
    // On a busy machine the router may be so late that a short reject becomes a long one.
    if (outcomes.back() != rig::failure{errc::system, short_reject}) break;
  }
  rig::outcome& victim = outcomes[static_cast<std::size_t>(plan.victim)];
  if (plan.is_death() && victim.message == "killed 9") victim = {};
  return outcomes;
}

}  // namespace outages
