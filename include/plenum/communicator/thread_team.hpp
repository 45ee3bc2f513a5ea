#pragma once

#include <plenum/algorithm/alarm.hpp>
#include <plenum/algorithm/inbox.hpp>
#include <plenum/communicator/waiter.hpp>
#include <plenum/core/bytes.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/timeline.hpp>
#include <plenum/op/host_reduce_copy.hpp>

#include <atomic>
#include <cstddef>
#include <cstring>

namespace plenum::detail {

/// A host thread as a team of one.
class thread_team {
 public:
  static constexpr int batch = 1;

  explicit thread_team(const waiter& waits) : waiter_(waits) {}

  static constexpr unsigned thread() { return 0; }
  static constexpr unsigned threads() { return 1; }
  static constexpr unsigned lane() { return 0; }
  static constexpr unsigned lanes() { return 1; }

  static void sync() {}
  static void all_present() {}
  static bool all(bool vote) { return vote; }
  void notify() const { waiter_.notify(); }

  // Every access is ordered, which costs a processor little and leaves a fence nothing to do.
  static void fence() {}

  template <bool Ordered>
  static packet load(const packet* slot) {
    return std::atomic_ref(*const_cast<packet*>(slot)).load(std::memory_order_acquire);
  }

  template <bool Ordered>
  static void store(packet* slot, packet word) {
    std::atomic_ref(*slot).store(word, std::memory_order_release);
  }

  // NOLINTBEGIN(readability-non-const-parameter)
  static packet swap(packet* own, packet word) { return std::atomic_ref(*own).exchange(word); }
  static packet add(packet* own, packet term) { return std::atomic_ref(*own).fetch_add(term); }
  static bool replace(packet* own, packet expected, packet word) {
    return std::atomic_ref(*own).compare_exchange_strong(expected, word);
  }
  // NOLINTEND(readability-non-const-parameter)

  template <class Poll>
  bool wait(Poll& poll) const {
    return waiter_.wait(poll);
  }

  /// Host ranks take their buffers back at the meeting, which knows no time limit.
  template <class Poll>
  static void linger(Poll& /*poll*/, std::size_t /*bytes*/) {}

  void report_departure(int name) const {
    waiter_.health().fail(departure_of(waiter_.health().roster().rank_named(name)));
  }

  void report_misuse(misuse fault) const {
    const int rank = waiter_.health().roster().rank();
    waiter_.health().fail(
        {errc::invalid_usage, concat("rank ", rank, " ", describe(fault)), {rank}});
  }

  void report_mismatch(int name) const {
    const int peer = waiter_.health().roster().rank_named(name);
    waiter_.health().suspect(
        {errc::mismatch, concat("rank ", peer, " is in another call"), {peer}});
  }

  template <class Op, class T>
  static T combine(const Op& op, const T& a, const T& b) {
    return op(a, b);
  }

  /// Stops early if the communicator fails, because a failing peer waits for this rank to let go.
  template <class Reduction, class Ends>
  bool reduce_copy(const Reduction& reduction, const Ends& ends, std::size_t count,
                   bool /*shared*/) const {
    constexpr std::size_t stint = ceil_div(16 * kibibyte, sizeof(typename Reduction::element));
    const traced step(waiter_.health().timeline(), activity::reduce,
                      count * sizeof(typename Reduction::element));
    for (std::size_t first = 0; first < count; first += stint) {
      if (waiter_.health().failed()) return false;
      host_reduce_copy(reduction, ends, first, lesser(first + stint, count));
      waiter_.show_progress();
    }
    return true;
  }

  template <class Legs>
  bool move(const Legs& legs, bool /*shared*/) const {
    // A stint that has several destinations is to stay in the cache.
    const std::size_t stint = legs.destinations() == 1 ? 64 * mebibyte : 64 * kibibyte;
    for (int turn = 1; turn <= legs.sources(); ++turn) {
      const int leg = (legs.first_leg() + turn) % legs.sources();
      const std::byte* const from = legs.source(leg);
      const traced step(waiter_.health().timeline(), activity::copy, legs.length(leg));
      for (std::size_t at = 0, bytes = legs.length(leg); at < bytes; at += stint) {
        if (waiter_.health().failed()) return false;
        for (int next = leg; next < leg + legs.destinations(); ++next) {
          std::byte* const to = legs.destination(next);
          if (to != from) std::memcpy(to + at, from + at, lesser(stint, bytes - at));
        }
        waiter_.show_progress();
      }
    }
    return true;
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) const {
    const traced step(waiter_.health().timeline(), activity::copy, bytes);
    std::memcpy(to, from, bytes);
  }

 private:
  const waiter& waiter_;
};

}  // namespace plenum::detail
