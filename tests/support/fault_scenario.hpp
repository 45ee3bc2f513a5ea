#pragma once

// What can go wrong in a job: on which rank, when, and in which call.

#include <plenum/plenum.hpp>

#include <chrono>
#include <cstddef>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

namespace faults {

using namespace std::chrono_literals;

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

}  // namespace faults
