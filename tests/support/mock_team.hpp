#pragma once

// A thread block made of host threads, so that ThreadSanitizer can watch the protocols as a GPU
// runs them. Only the accesses marked as ordered order anything.

#include <plenum/detail/host/reduce_copy.hpp>
#include <plenum/detail/protocol/fifo.hpp>
#include <plenum/detail/protocol/team.hpp>
#include <plenum/detail/util/threads.hpp>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <cstddef>
#include <deque>
#include <functional>
#include <thread>

namespace mock {

using namespace plenum::detail;

inline constexpr unsigned thread_count = 2;

struct block {
  std::barrier<> barrier{thread_count};
  bool votes[thread_count] = {};
};

/// What the teams of all ranks have reported. A report ends every wait.
struct reports {
  std::atomic<int> mismatches = 0;
  std::atomic<std::size_t> sent = 0;  ///< The count or bytes that a peer was last found to send.
};

struct team {
  static constexpr int batch = 2;

  block& shared;
  unsigned my_thread;
  unsigned stripe_index;
  unsigned stripe_count;
  reports& reported;

  unsigned thread() const { return my_thread; }
  static unsigned threads() { return thread_count; }
  unsigned stripe() const { return stripe_index; }
  unsigned stripes() const { return stripe_count; }

  void sync() const { shared.barrier.arrive_and_wait(); }
  bool all(bool vote) const {
    shared.votes[my_thread] = vote;
    sync();
    const bool result = std::ranges::all_of(shared.votes, std::identity{});
    sync();
    return result;
  }

  static void notify() {}
  static void all_present() {}
  static void fence() { asm volatile("" ::: "memory"); }

  // NOLINTBEGIN(readability-non-const-parameter)
  template <bool Ordered>
  static packet load(const packet* slot) {
    return __atomic_load_n(slot, Ordered ? __ATOMIC_ACQUIRE : __ATOMIC_RELAXED);
  }
  template <bool Ordered>
  static void store(packet* slot, packet value) {
    __atomic_store_n(slot, value, Ordered ? __ATOMIC_RELEASE : __ATOMIC_RELAXED);
  }
  static packet exchange(packet* own, packet word) {
    return __atomic_exchange_n(own, word, __ATOMIC_ACQ_REL);
  }
  static packet fetch_add(packet* own, packet term) {
    return __atomic_fetch_add(own, term, __ATOMIC_ACQ_REL);
  }
  static bool compare_exchange(packet* own, packet expected, packet word) {
    return __atomic_compare_exchange_n(own, &expected, word, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
  }
  // NOLINTEND(readability-non-const-parameter)

  template <class Poll>
  bool wait(Poll& poll) const {
    while (poll() != nobody) {
      if (reported.mismatches.load(std::memory_order_relaxed) != 0) return false;
      std::this_thread::yield();
    }
    return true;
  }
  template <class Poll>
  static void quiesce(Poll& poll, std::size_t /*bytes*/) {
    while (poll() != nobody) std::this_thread::yield();
  }

  void report_mismatch(int /*peer*/) const {
    reported.mismatches.fetch_add(1, std::memory_order_relaxed);
  }
  void report_length(int peer, std::size_t sent, std::size_t /*expected*/) const {
    reported.sent.store(sent, std::memory_order_relaxed);
    report_mismatch(peer);
  }
  void report_misdelivery(int peer, const signature& sent) const {
    report_length(peer, sent.count, 0);
  }
  static void begin_message(const call_entry& /*entry*/, bool /*starts_it*/) {}

  // Only channels and plans call these.
  void report_departure(int peer) const;
  void report_misuse(misuse fault) const;

  template <class Op, class T>
  static T combine(const Op& op, const T& a, const T& b) {
    return op(a, b);
  }

  template <class Reduction, class Pointers>
  bool reduce_copy(const Reduction& op, const Pointers& pointers, std::size_t count,
                   bool with_stripes) const {
    const segment mine = share_of(count, with_stripes);
    host_reduce_copy(op, pointers, mine.offset, mine.offset + mine.length);
    return true;
  }

  template <class Copies>
  bool move(const Copies& copies, bool with_stripes) const {
    for (int which = 0; which < copies.sources(); ++which) {
      const segment mine = share_of(copies.length(which), with_stripes);
      for (int next = which; mine.length != 0 && next < which + copies.destinations(); ++next) {
        if (copies.destination(next) == copies.source(which)) continue;
        std::copy_n(copies.source(which) + mine.offset, mine.length,
                    copies.destination(next) + mine.offset);
      }
    }
    return true;
  }

  segment share_of(std::size_t count, bool with_stripes) const {
    const std::size_t parts = with_stripes ? stripe_count * thread_count : thread_count;
    const std::size_t part = with_stripes ? stripe_index * thread_count + my_thread : my_thread;
    return {count * part / parts, count * (part + 1) / parts - count * part / parts};
  }
};

/// Runs `body(team)` for each of `stripes`, on so many `blocks`. Like a kernel, it returns once all
/// threads have ended, and says whether all succeeded.
inline bool launch(unsigned stripes, unsigned blocks, reports& reported,
                   const std::function<bool(team&)>& body) {
  std::deque<block> all(blocks);
  std::atomic<bool> ok = true;
  const auto thread = [&](int index) {
    const unsigned number = static_cast<unsigned>(index) / thread_count;
    for (unsigned stripe = number; stripe < stripes; stripe += blocks) {
      team mine{all[number], static_cast<unsigned>(index) % thread_count, stripe, stripes,
                reported};
      if (!body(mine)) ok.store(false, std::memory_order_relaxed);
    }
  };
  run_on_threads(static_cast<int>(blocks * thread_count), thread, [](int) {});
  return ok;
}

}  // namespace mock
