#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/host/reduce_copy.hpp>
#include <plenum/detail/host/streaming_stores.hpp>
#include <plenum/detail/protocol/team.hpp>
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

  // Every load acquires and every store releases, which is cheap on a CPU, so no fence is needed.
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
  static packet exchange(packet* own, packet word) { return std::atomic_ref(*own).exchange(word); }
  static packet fetch_add(packet* own, packet term) {
    return std::atomic_ref(*own).fetch_add(term);
  }
  static bool compare_exchange(packet* own, packet expected, packet word) {
    return std::atomic_ref(*own).compare_exchange_strong(expected, word);
  }
  // NOLINTEND(readability-non-const-parameter)

  template <class Poll>
  bool wait(Poll& poll) const {
    return backoff_.wait(poll);
  }

  /// Does nothing. After a failure, host ranks wait for their peers in the host barrier instead,
  /// which needs no time limit.
  template <class Poll>
  static void quiesce(Poll& /*poll*/, std::size_t /*bytes*/) {}

  /// These fail the communicator. A peer's `name` is its `peer_table::wait_name`.
  PLENUM_DECL void report_departure(int name) const;
  PLENUM_DECL void report_mismatch(int name) const;
  PLENUM_DECL void report_misuse(misuse fault, const misuse_values& values = {}) const;

  template <class Op, class T>
  static T combine(const Op& op, const T& a, const T& b) {
    return op(a, b);
  }

  /// Works in chunks and stops if the communicator fails, because a failed peer waits until this
  /// rank no longer touches its buffers.
  template <class Reduction, class Pointers>
  bool reduce_copy(const Reduction& reduction, const Pointers& pointers, std::size_t count,
                   bool /*shared*/) const {
    constexpr std::size_t size = sizeof(typename Reduction::element);
    constexpr std::size_t chunk = ceil_div(16 * kibibyte, size);
    const traced step(backoff_.error_state().timeline(), activity::reduce, count * size);
    const streaming_stores streams(cache_line % size == 0 &&
                                   bypasses_caches(pointers, count * size));
    const std::size_t head =
        streams ? streaming_stores::head_of(pointers.destination(0)) / size : 0;
    for (std::size_t first = 0, last = 0; first < count; first = last) {
      if (backoff_.error_state().failed()) return false;
      last = lesser(first < head ? head : first + chunk, count);
      host_reduce_copy(reduction, pointers, first, last, streams && first >= head);
      backoff_.show_progress();
    }
    return true;
  }

  template <class Copies>
  bool move(const Copies& copies, bool /*shared*/) const {
    for (int turn = 1; turn <= copies.sources(); ++turn) {
      const int which = (copies.first_copy() + turn) % copies.sources();
      const std::size_t bytes = copies.length(which);
      if (bytes == 0) continue;
      const std::byte* const from = copies.source(which);
      const traced step(backoff_.error_state().timeline(), activity::copy, bytes);
      const streaming_stores streams(
          bytes * static_cast<std::size_t>(copies.sources() * copies.destinations()) >=
          streaming_stores::least_bytes);
      // A chunk must stay in the cache while it is copied to several destinations.
      const std::size_t chunk = (streams ? 2 : 64) * kibibyte;
      const std::size_t head = streams ? streaming_stores::head_of(copies.destination(which)) : 0;
      for (std::size_t at = 0, end = 0; at < bytes; at = end) {
        if (backoff_.error_state().failed()) return false;
        end = lesser(at < head ? head : at + chunk, bytes);
        if (streams) prefetch(from + at, chunk, end - at);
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
  /// Whether to use streaming stores. They gain nothing in place, where the output has just been
  /// read into the cache.
  template <class Pointers>
  static bool bypasses_caches(const Pointers& pointers, std::size_t bytes) {
    const auto written = bytes * static_cast<std::size_t>(pointers.destinations());
    if (written < streaming_stores::least_bytes) return false;
    for (int next = 0; next < pointers.sources(); ++next) {
      if (pointers.source(next) == pointers.destination(0)) return false;
    }
    return true;
  }

  const backoff_wait& backoff_;
};

static_assert(one_sided_team<thread_team>);

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/host/team.ipp>
#endif
