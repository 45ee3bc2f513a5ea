#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/host/reduce_copy.hpp>
#include <plenum/detail/host/streaming_stores.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/shm/wait.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/host_copy.hpp>

#include <atomic>
#include <cstddef>

namespace plenum::detail {

/// A host thread as a team of one.
class thread_team {
 public:
  static constexpr int batch = 1;

  explicit thread_team(const backoff_wait& waits) : backoff_(waits) {}

  static constexpr unsigned thread() { return 0; }
  static constexpr unsigned threads() { return 1; }
  static constexpr unsigned stripe() { return 0; }
  static constexpr unsigned stripes() { return 1; }

  static void sync() {}
  static void all_present() {}
  static bool all(bool vote) { return vote; }
  void notify() const { backoff_.notify(); }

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
    return backoff_.wait(poll);
  }

  /// Host ranks take their buffers back at the meeting, which knows no time limit.
  template <class Poll>
  static void quiesce(Poll& /*poll*/, std::size_t /*bytes*/) {}

  void report_departure(int name) const {
    backoff_.error_state().fail(departure_of(backoff_.rank_named(name)));
  }

  void report_misuse(misuse fault) const {
    const int rank = backoff_.rank();
    backoff_.error_state().fail(
        {errc::invalid_usage, concat("rank ", rank, " ", describe(fault)), {rank}});
  }

  void report_mismatch(int name) const {
    const int peer = backoff_.rank_named(name);
    backoff_.error_state().suspect(
        {errc::mismatch, concat("rank ", peer, " is in another call"), {peer}});
  }

  template <class Op, class T>
  static T combine(const Op& op, const T& a, const T& b) {
    return op(a, b);
  }

  /// Stops early if the communicator fails, because a failing peer waits for this rank to let go.
  template <class Reduction, class Pointers>
  bool reduce_copy(const Reduction& reduction, const Pointers& ends, std::size_t count,
                   bool /*shared*/) const {
    constexpr std::size_t size = sizeof(typename Reduction::element);
    constexpr std::size_t stint = ceil_div(16 * kibibyte, size);
    const traced step(backoff_.error_state().timeline(), activity::reduce, count * size);
    const streaming_stores streams(cache_line % size == 0 && bypasses_caches(ends, count * size));
    const std::size_t head = streams ? streaming_stores::head_of(ends.destination(0)) / size : 0;
    for (std::size_t first = 0, last = 0; first < count; first = last) {
      if (backoff_.error_state().failed()) return false;
      last = lesser(first < head ? head : first + stint, count);
      host_reduce_copy(reduction, ends, first, last, streams && first >= head);
      backoff_.show_progress();
    }
    return true;
  }

  template <class Copies>
  bool move(const Copies& copies, bool /*shared*/) const {
    for (int turn = 1; turn <= copies.sources(); ++turn) {
      const int which = (copies.first_copy() + turn) % copies.sources();
      const std::byte* const from = copies.source(which);
      const std::size_t bytes = copies.length(which);
      const traced step(backoff_.error_state().timeline(), activity::copy, bytes);
      const streaming_stores streams(
          bytes * static_cast<std::size_t>(copies.sources() * copies.destinations()) >=
          streaming_stores::least_bytes);
      // A stint that has several destinations is to stay in the cache.
      const std::size_t stint = (streams ? 2 : 64) * kibibyte;
      const std::size_t head = streams ? streaming_stores::head_of(copies.destination(which)) : 0;
      for (std::size_t at = 0, end = 0; at < bytes; at = end) {
        if (backoff_.error_state().failed()) return false;
        end = lesser(at < head ? head : at + stint, bytes);
        if (streams) prefetch(from + at, stint, end - at);
        for (int next = which; next < which + copies.destinations(); ++next) {
          std::byte* const to = copies.destination(next);
          if (to != from) streams.put(to + at, from + at, end - at);
        }
        backoff_.show_progress();
      }
    }
    return true;
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) const {
    const traced step(backoff_.error_state().timeline(), activity::copy, bytes);
    host_copy(to, from, bytes);
  }

 private:
  /// In place, the lines have just been read anyway.
  template <class Pointers>
  static bool bypasses_caches(const Pointers& ends, std::size_t bytes) {
    const auto written = bytes * static_cast<std::size_t>(ends.destinations());
    if (written < streaming_stores::least_bytes) return false;
    for (int next = 0; next < ends.sources(); ++next) {
      if (ends.source(next) == ends.destination(0)) return false;
    }
    return true;
  }

  const backoff_wait& backoff_;
};

}  // namespace plenum::detail
