#pragma once

// Runs a job in which one rank has a fault, and checks the errors that the others report.

#include "support/job.hpp"
#include "support/rig.hpp"
#include "support/transports.hpp"
#include "transport/conformance.hpp"

#if defined(__CUDACC__)
#include "support/gpu.cuh"
#endif

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iostream>
#include <memory>
#include <source_location>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace faults {

using namespace std::chrono_literals;
using plenum::errc;
using plenum::detail::concat;
using rig::expect;

using communicator = rig::communicator_of<rig::space>;

// clang-format off
enum class kind { kill, stop, raise, abort, idle, skip, count, element, operation, root, collective };
inline constexpr const char* kind_names[] =
    {"kill", "stop", "throw", "abort", "idle", "skip", "count", "element", "operation", "root", "collective"};

enum class call { all_reduce, reduce, broadcast, gather, scatter, all_gather, reduce_scatter, all_to_all, scan, exclusive_scan, barrier, all_to_all_v, send_recv };
inline constexpr const char* call_names[] =
    {"all_reduce", "reduce", "broadcast", "gather", "scatter", "all_gather", "reduce_scatter", "all_to_all", "scan", "exclusive_scan", "barrier", "all_to_all_v", "send_recv"};
// clang-format on

/// Before the first call, in the middle of calls, or after the second has ended.
enum class moment { before, during, after };

struct fault {
  std::string places;
  kind what = kind::kill;
  moment when = moment::after;
  call subject = call::all_reduce;
  int victim = 2;
  std::size_t count = 1000;
  std::chrono::microseconds delay = 3ms;  ///< Of a fault `during` the calls.
  bool shrinks = false;                   ///< Whether the survivors then go on.
  plenum::launch launch = plenum::launch::automatic;
  bool replays = false;  ///< Whether the call is captured once, and then launched as a graph.

  bool is_mismatch() const { return what >= kind::skip; }
  bool hits_process() const { return what == kind::kill || what == kind::stop; }
  bool times_out() const { return what == kind::stop || what == kind::idle; }

  bool is_checked_pairwise() const { return subject >= call::all_to_all_v; }

  /// Whether the local peers of a rank that does not replay can go on to wait for other islands.
  bool may_hide_culprit() const {
    return replays && times_out() && places.find('b') != std::string::npos &&
           subject != call::all_reduce && subject != call::barrier;
  }

  int size() const { return static_cast<int>(places.size() + 1) / 3; }
  char process_of(int rank) const { return places[3 * static_cast<std::size_t>(rank) + 1]; }

  std::vector<int> culprits() const {
    std::vector<int> all;
    for (int rank = 0; rank < size(); ++rank) {
      if (rank == victim || (hits_process() && process_of(rank) == process_of(victim))) {
        all.push_back(rank);
      }
    }
    return all;
  }

  bool is_possible() const {
    const bool has_root = subject >= call::reduce && subject <= call::scatter;
    const bool can_happen_any_time = hits_process() || what == kind::abort;
    return std::cmp_less(culprits().size(), size()) && (what != kind::root || has_root) &&
           ((what != kind::element && what != kind::operation) || subject == call::all_reduce) &&
           (what != kind::collective || subject != call::send_recv) &&
           (!is_mismatch() || what == kind::collective || subject != call::barrier) &&
           (!is_mismatch() || !replays) && (when != moment::during || can_happen_any_time);
  }

  friend std::ostream& operator<<(std::ostream& out, const fault& self) {
    return out << kind_names[static_cast<int>(self.what)] << " by rank " << self.victim << " of "
               << self.places << ", moment " << static_cast<int>(self.when) << ", "
               << call_names[static_cast<int>(self.subject)] << " of " << self.count << ", delay "
               << self.delay.count() << ", launch " << static_cast<int>(self.launch)
               << (self.replays ? ", replayed" : "") << (self.shrinks ? ", then shrink" : "");
  }
};

/// Makes one rank's calls on random numbers, and throws if one succeeds with a wrong result.
class worker {
 public:
  worker(communicator& joined, std::size_t most)
      : mine_{joined},
        room_(most * static_cast<std::size_t>(joined.size())),
        memory_(conformance::plain_memory(joined, 2 * room_ * sizeof(int))) {}

  /// `difference` is how this rank's call differs from the others', if it is a mismatch.
  void run(call subject, std::size_t count, std::uint64_t round, kind difference = kind::idle) {
    if (difference == kind::collective) subject = subject == call::scan ? call::reduce : call::scan;
    if (difference == kind::count) count += 1;
    const int root = (static_cast<int>(round % 64) + (difference == kind::root ? 1 : 0)) % size();
    examine(subject, count, root, round, [&](std::span<int> in, std::span<int> out) {
      issue(subject, in, out, root, difference);
    });
  }

#if defined(__CUDACC__)
  /// Captures the call, and returns a function that replays the graph for a given round.
  std::function<void(std::uint64_t)> capture(call subject, std::size_t count) {
    const std::shared_ptr<CUstream_st> stream = plenum::detail::make_stream();
    mine_.stream = stream.get();
    const auto both = buffers_of(subject, count);
    const rig::graph graph =
        rig::capture(stream.get(), [&] { issue(subject, both[0], both[1], 0, kind::idle); });
    return [=, this](std::uint64_t round) {
      examine(subject, count, 0, round, [&](std::span<int> /*in*/, std::span<int> /*out*/) {
        rig::cuda(cudaGraphLaunch(graph.get(), stream.get()));
      });
    };
  }
#endif

 private:
  int rank() const { return mine_.comm.rank(); }
  int size() const { return mine_.comm.size(); }

  std::array<std::span<int>, 2> buffers_of(call subject, std::size_t count) const {
    const bool splits_both = subject == call::all_to_all || subject == call::all_to_all_v;
    const bool splits_in =
        splits_both || subject == call::scatter || subject == call::reduce_scatter;
    const bool splits_out = splits_both || subject == call::gather || subject == call::all_gather;
    const std::size_t whole = static_cast<std::size_t>(size()) * count;
    int* const start = plenum::detail::start_of<int>(memory_);
    return {std::span(start, splits_in ? whole : count),
            std::span(start + room_, splits_out ? whole : count)};
  }

  void examine(call subject, std::size_t count, int root, std::uint64_t round,
               const std::function<void(std::span<int>, std::span<int>)>& make_call) {
    const auto [in, out] = buffers_of(subject, count);
    std::vector<int> values(in.size());
    for (std::size_t i = 0; i < in.size(); ++i) values[i] = input(rank(), i, round);
    rig::transfer(in.data(), values.data(), in.size_bytes());
    values.assign(out.size(), -1);
    rig::transfer(out.data(), values.data(), out.size_bytes());

    make_call(in, out);
#if defined(__CUDACC__)
    mine_.comm.synchronize(mine_.stream);
#endif
    if ((subject == call::reduce || subject == call::gather) && rank() != root) return;
    rig::transfer(values.data(), out.data(), out.size_bytes());
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (values[i] == result(subject, count, i, root, round)) continue;
      expect(false, concat("no wrong result as a success, in round ", round));
    }
  }

  static int input(int rank, std::size_t index, std::uint64_t round) {
    return static_cast<int>(conformance::random_bits(rank, index, round) % 1000);
  }

  void issue(call subject, std::span<int> in, std::span<int> out, int root, kind difference) {
    if (difference == kind::element) {
      CALL(mine_, all_reduce, std::span(reinterpret_cast<float*>(out.data()), out.size()));
      return;
    }
    if (difference == kind::operation) {
      return static_cast<void>(CALL(mine_, all_reduce, in, out, plenum::bit_or));
    }
    switch (subject) {
      case call::all_reduce: CALL(mine_, all_reduce, in, out); break;
      case call::reduce: CALL(mine_, reduce, in, out, root); break;
      case call::broadcast: CALL(mine_, broadcast, in, out, root); break;
      case call::gather: CALL(mine_, gather, in, out, root); break;
      case call::scatter: CALL(mine_, scatter, in, out, root); break;
      case call::all_gather: CALL(mine_, all_gather, in, out); break;
      case call::reduce_scatter: CALL(mine_, reduce_scatter, in, out); break;
      case call::all_to_all: CALL(mine_, all_to_all, in, out); break;
      case call::scan: CALL(mine_, inclusive_scan, in, out); break;
      case call::exclusive_scan: CALL(mine_, exclusive_scan, in, out, 7); break;
      case call::barrier: CALL(mine_, barrier, std::source_location::current()); break;
      case call::all_to_all_v: {
        const auto ranks = static_cast<std::size_t>(size());
        const std::vector counts(ranks, in.size() / ranks);
        CALL(mine_, all_to_all_v, in, counts, out, counts);
        break;
      }
      case call::send_recv:
        CALL(mine_, send_recv, in, (rank() + 1) % size(), out, (rank() + size() - 1) % size());
    }
  }

  int result(call subject, std::size_t count, std::size_t i, int root, std::uint64_t round) const {
    const auto sum = [&](int ranks, std::size_t index) {
      int total = 0;
      for (int next = 0; next < ranks; ++next) total += input(next, index, round);
      return total;
    };
    const std::size_t in_my_block = static_cast<std::size_t>(rank()) * count + i % count;
    const auto owner = static_cast<int>(i / count);
    switch (subject) {
      case call::all_reduce:
      case call::reduce: return sum(size(), i);
      case call::broadcast: return input(root, i, round);
      case call::gather:
      case call::all_gather: return input(owner, i % count, round);
      case call::scatter: return input(root, in_my_block, round);
      case call::reduce_scatter: return sum(size(), in_my_block);
      case call::all_to_all_v:
      case call::all_to_all: return input(owner, in_my_block, round);
      case call::scan: return sum(rank() + 1, i);
      case call::exclusive_scan: return 7 + sum(rank(), i);
      case call::barrier: return -1;
      default: return input((rank() + size() - 1) % size(), i, round);
    }
  }

  struct {
    communicator& comm;
    CUstream_st* stream = reinterpret_cast<CUstream_st*>(2);  // NOLINT: the thread's own
  } mine_;
  std::size_t room_;
  plenum::region memory_;
};

/// One rank's part in a job with a fault.
class actor {
 public:
  actor(const fault& scenario, communicator& comm, rig::common& shared)
      : scenario_(scenario), comm_(comm), shared_(shared), rank_(comm.rank()) {}

  void play() {
    const rig::outcome end = rig::outcome::of([this] { call_until_failure(); });
    if (std::ranges::count(culprits_, rank_) != 0 && scenario_.hits_process()) pause();
    if (end.message == "thrown") return;
    if (scenario_.what == kind::kill) shared_.note_delay();
    const rig::outcome checked = rig::outcome::of([&] {
      check(end);
      if (scenario_.shrinks && (scenario_.what != kind::idle || rank_ != scenario_.victim)) {
        shrink_and_continue();
      }
    });
    if (++done() == scenario_.size() - static_cast<int>(culprits_.size()) &&
        scenario_.what == kind::stop) {
      kill(stopped_process(), SIGKILL);
    }
    expect(!checked.code, checked.message);
  }

 private:
  // Only a fault that is meant to time out gets a timeout short enough to expire.
  static constexpr auto short_timeout = rig::on_device ? 2000ms : 600ms;

  std::atomic<int>& ready() const { return shared_.counters[0]; }
  std::atomic<int>& done() const { return shared_.counters[1]; }
  std::atomic<int>& stopped_process() const { return shared_.counters[2]; }

  void call_until_failure() {
    worker calls(comm_, scenario_.count + 4);
#if defined(__CUDACC__)
    const auto replay =
        scenario_.replays ? calls.capture(scenario_.subject, scenario_.count) : nullptr;
#else
    const std::function<void(std::uint64_t)> replay;
#endif
    ++ready();
    rig::await(ready(), scenario_.size());
    const std::jthread fault_thread([this](const std::stop_token& ended) { interfere(ended); });

    const std::uint64_t fault_round = scenario_.when == moment::before ? 0 : 2;
    for (std::uint64_t round = 0;; ++round) {
      const bool injects_now =
          rank_ == scenario_.victim && round == fault_round && scenario_.when != moment::during;
      if (injects_now) inject();
      if (injects_now && scenario_.what == kind::skip) continue;
      const kind difference = injects_now ? scenario_.what : kind::idle;
      replay ? replay(round)
             : calls.run(scenario_.subject, scenario_.count + round % 3, round, difference);
    }
  }

  void interfere(const std::stop_token& ended) {
    if (rank_ == scenario_.victim && scenario_.when == moment::during) {
      std::this_thread::sleep_for(scenario_.delay);
      inject();
    }
    while (!ended.stop_requested() && shared_.struck == 0) std::this_thread::sleep_for(1ms);
    if (scenario_.times_out()) comm_.set_timeout(short_timeout);
  }

  void inject() {
    stopped_process() = getpid();
    shared_.note_strike();
    if (scenario_.hits_process()) raise(scenario_.what == kind::kill ? SIGKILL : SIGSTOP);
    if (scenario_.what == kind::abort) comm_.abort();
    if (scenario_.what == kind::raise) {
      // Unwinding frees memory, and CUDA would first wait for the local peers' graphs to time out.
      if (scenario_.replays) comm_ = {};
      throw plenum::error(errc::system, "thrown");
    }
    while (scenario_.what == kind::idle && !comm_.status()) std::this_thread::sleep_for(1ms);
  }

  void check(const rig::outcome& end) const {
    errc expected = scenario_.what == kind::abort ? errc::aborted : errc::peer_lost;
    if (scenario_.times_out()) expected = errc::timeout;
    if (scenario_.is_mismatch()) expected = errc::mismatch;
    // When only two ranks compare their calls, neither can be singled out.
    const bool is_named = scenario_.is_mismatch() && scenario_.is_checked_pairwise()
                              ? std::ranges::count(end.ranks, scenario_.victim) == 1
                              : !end.ranks.empty() && std::ranges::includes(culprits_, end.ranks);
    expect(end.code == expected && (is_named || scenario_.may_hide_culprit()),
           concat("the right error and rank, not ", plenum::detail::name_ranks(end.ranks), ": ",
                  end.message));
    expect(comm_.status() == expected, "the failure sticks");
  }

  void shrink_and_continue() {
    const bool costs_ranks = !scenario_.is_mismatch() && scenario_.what != kind::abort;
    const auto is_lost = [&](int rank) {
      return costs_ranks && std::ranges::count(culprits_, rank) != 0;
    };
    int before_me = 0;
    for (int rank = 0; rank < rank_; ++rank) before_me += is_lost(rank) ? 0 : 1;
    if (scenario_.times_out()) comm_.set_timeout(2 * short_timeout);
    // A stopped process is not known to be gone, so half of the ranks with rank 0 outvote the rest.
    const bool is_outvoted =
        scenario_.what == kind::stop && is_lost(0) && 2 * std::ssize(culprits_) >= scenario_.size();
    if (is_outvoted) {
      const auto end = rig::outcome::of([&] { comm_ = comm_.shrink(); });
      expect(end.code == errc::unreachable && end.ranks == culprits_, end.message);
    }
    communicator rest = comm_.shrink(is_outvoted ? culprits_ : std::vector<int>());
    rest.set_timeout(60s);
    expect(rest.rank() == before_me, "the old order");
    expect(rest.size() == scenario_.size() - (costs_ranks ? std::ssize(culprits_) : 0),
           "all survivors");
    worker(rest, scenario_.count).run(scenario_.subject, scenario_.count, 99);
  }

  const fault& scenario_;
  communicator& comm_;
  rig::common& shared_;
  int rank_;
  std::vector<int> culprits_ = scenario_.culprits();
};

/// The outcomes of the ranks that were not to be killed. Those that have a process to themselves
/// also check that they leave nothing behind.
inline std::vector<rig::outcome> stage_once(const fault& scenario) {
  plenum::options options = rig::job_options();
  options.timeout = 1h;
  options.scratch_bytes = 256 << 10;
  options.launch = scenario.launch;
  auto outcomes = rig::run_job<communicator>(
      scenario.places, options, [&](communicator& comm, rig::common& shared) {
        const auto beside = std::ranges::count(scenario.places, scenario.process_of(comm.rank()));
        actor(scenario, comm, shared).play();
        comm = {};
        if (beside == 1 && !rig::on_device) rig::expect_nothing_left();
      });
  if (!scenario.hits_process()) return outcomes;
  for (const int rank : scenario.culprits()) {
    rig::outcome& end = outcomes[static_cast<std::size_t>(rank)];
    if (end.message == "killed 9") end = {};
  }
  return outcomes;
}

/// The kernel of a killed process may fault on memory that has gone with it, and MPS passes that
/// fault to all its clients. That is rare and says nothing about plenum, so such a run is repeated.
inline std::vector<rig::outcome> stage(const fault& scenario) {
  std::vector<rig::outcome> outcomes = stage_once(scenario);
  const auto has_faulted = [](const rig::outcome& end) {
    return end.message.find("cudaErrorIllegalAddress") != std::string::npos;
  };
  const bool may_share_fault =
      scenario.hits_process() && !plenum::detail::setting("CUDA_MPS_PIPE_DIRECTORY").empty();
  if (!may_share_fault || std::ranges::none_of(outcomes, has_faulted)) return outcomes;
  std::cerr << "repeated after a fault under MPS: " << scenario << '\n';
  return stage_once(scenario);
}

}  // namespace faults
