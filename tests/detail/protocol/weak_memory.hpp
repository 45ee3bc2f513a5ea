#pragma once

// A team of one thread whose memory is Relacy's model of C++'s. A load may then return any value
// that the standard allows, and two unordered accesses to data are an error. The model has no
// scopes; kernels/memory_order.py checks those.

#include <plenum/detail/host/reduce_copy.hpp>
#include <plenum/detail/protocol/fifo.hpp>
#include <plenum/detail/protocol/team.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <source_location>
#include <span>
#include <string_view>

// It defines macros such as `new`, so it comes last.
#include <relacy/relacy.hpp>

namespace weak {

using namespace plenum::detail;

/// A release or an acquire of a protocol. Some lines serve several words, or both the usual path
/// and the wait after a failure, and each of those counts alone.
struct site {
  std::string_view file;
  unsigned line = 0;
  std::string_view word;
  bool releases = false;
  bool quiesces = false;

  friend bool operator==(const site&, const site&) = default;
};

/// The sites that runs have come by, and one that is to be relaxed. Relacy takes over the heap.
struct sites {
  static inline std::array<site, 32> seen;
  static inline std::size_t count = 0;
  static inline site weakened;

  static bool holds(const site& here) {
    if (std::ranges::count(std::span(seen).first(count), here) == 0) seen.at(count++) = here;
    return here != weakened;
  }
};

/// The memory of one run. The protocols get addresses in it, and each stands for one of Relacy's
/// objects.
class memory {
 public:
  static inline memory* current = nullptr;

  memory() { current = this; }

  packet* packets(std::size_t count, std::string_view name, packet value = 0) {
    RL_ASSERT(used_ + count <= packets_.size());
    for (std::size_t i = used_; i < used_ + count; ++i) {
      atomics_[i].store(value, rl::mo_relaxed, $);
      names_[i] = name;
    }
    return &packets_[std::exchange(used_, used_ + count)];
  }

  rl::atomic<packet>& atomic(const packet* word) { return atomics_[index_of(word)]; }
  std::string_view name(const packet* word) const { return names_[index_of(word)]; }

  /// Notes an access to data, in words of 8 bytes.
  void touch(const void* start, std::size_t bytes, bool writes) {
    for (std::uintptr_t at = address_of(start); at < address_of(start) + bytes; at += 8) {
      const auto known = std::span(addresses_).first(touched_);
      const auto index = static_cast<std::size_t>(std::ranges::find(known, at / 8) - known.begin());
      const bool is_new = index == touched_;
      if (is_new) addresses_.at(touched_++) = at / 8;
      // Relacy refuses to read what nobody has written, and a false write could hide no race.
      if (writes || is_new) data_[index]($) = 1;
      if (!writes) RL_ASSERT(data_[index]($) == 1);
    }
  }

  std::array<bool, 4> quiesces = {};  ///< For each thread.

 private:
  std::size_t index_of(const packet* word) const {
    return static_cast<std::size_t>(word - packets_.data());
  }

  std::array<packet, 256> packets_ = {};
  std::array<std::string_view, 256> names_;
  std::array<rl::atomic<packet>, 256> atomics_;
  std::size_t used_ = 0;
  std::array<std::uintptr_t, 96> addresses_ = {};
  std::array<rl::var<int>, 96> data_;
  std::size_t touched_ = 0;
};

struct team {
  static constexpr int batch = 2;
  using where = std::source_location;

  unsigned stripe_index = 0;
  unsigned stripe_count = 1;
  /// Says whether the communicator has failed. It is no access to the model, so it orders nothing.
  bool (*is_aborted)() = [] { return false; };

  static unsigned thread() { return 0; }
  static unsigned threads() { return 1; }
  unsigned stripe() const { return stripe_index; }
  unsigned stripes() const { return stripe_count; }

  static void sync() {}
  static bool all(bool vote) { return vote; }
  static void notify() {}
  static void all_present() {}

  template <bool Ordered>
  static packet load(const packet* word, where at = where::current()) {
    const bool acquires = Ordered && holds(at, word, false);
    return atomic(word).load(acquires ? rl::mo_acquire : rl::mo_relaxed, $);
  }
  template <bool Ordered>
  static void store(const packet* word, packet value, where at = where::current()) {
    const bool releases = Ordered && holds(at, word, true);
    atomic(word).store(value, releases ? rl::mo_release : rl::mo_relaxed, $);
  }
  static packet fetch_add(const packet* own, packet term, where at = where::current()) {
    const bool acquires = holds(at, own, false);
    const bool releases = holds(at, own, true);
    const rl::memory_order half = acquires ? rl::mo_acquire : rl::mo_release;
    return atomic(own).fetch_add(term, acquires && releases ? rl::mo_acq_rel : half, $);
  }

  /// The fence after a wipe orders it before a peer's later store, by way of that peer's branch on
  /// a flag. A GPU keeps that order, but the model does not know it, so that fence is no site.
  static void fence(where at = where::current()) {
    const bool follows_wipe =
        std::string_view(at.function_name()).find("wipe") != std::string_view::npos;
    if (follows_wipe || sites::holds({at.file_name(), at.line(), "fence"})) {
      rl::atomic_thread_fence(rl::mo_acq_rel, $);
    }
  }

  template <class Poll>
  bool wait(Poll& poll) const {
    while (!is_aborted()) {
      if (poll() == nobody) return true;
      rl::yield(1, $);
    }
    return false;
  }
  template <class Poll>
  static void quiesce(Poll& poll, std::size_t /*bytes*/) {
    memory::current->quiesces.at(rl::thread_index()) = true;
    while (poll() != nobody) rl::yield(1, $);
  }

  static void report_mismatch(int /*peer*/) { RL_ASSERT(false); }
  static void report_misdelivery(int peer, const signature& /*sent*/) { report_mismatch(peer); }
  static void begin_message(const call_entry& /*entry*/, bool /*starts_it*/) {}

  // Only channels and plans call these.
  static packet exchange(packet* own, packet word);
  static bool compare_exchange(packet* own, packet expected, packet word);
  void report_departure(int peer) const;
  void report_misuse(misuse fault) const;

  template <class Op, class T>
  static T combine(const Op& op, const T& a, const T& b) {
    return op(a, b);
  }

  template <class Reduction, class Pointers>
  bool reduce_copy(const Reduction& op, const Pointers& pointers, std::size_t count,
                   bool /*shared*/) const {
    const std::size_t bytes = count * sizeof(typename Reduction::element);
    for (int i = 0; i < pointers.sources(); ++i) touch(pointers.source(i), bytes, false);
    for (int i = 0; i < pointers.destinations(); ++i) touch(pointers.destination(i), bytes, true);
    host_reduce_copy(op, pointers, 0, count);
    return true;
  }

  template <class Copies>
  bool move(const Copies& copies, bool shared) const {
    for (int which = 0; which < copies.sources(); ++which) {
      const std::size_t bytes = copies.length(which) / (shared ? stripe_count : 1);
      const std::size_t offset = shared ? stripe_index * bytes : 0;
      if (bytes == 0) continue;
      touch(copies.source(which) + offset, bytes, false);
      touch(copies.destination(which) + offset, bytes, true);
      std::memmove(copies.destination(which) + offset, copies.source(which) + offset, bytes);
    }
    return true;
  }

  static void touch(const void* start, std::size_t bytes, bool writes) {
    memory::current->touch(start, bytes, writes);
  }

 private:
  static rl::atomic<packet>& atomic(const packet* word) { return memory::current->atomic(word); }

  static bool holds(where at, const packet* word, bool releases) {
    return sites::holds({at.file_name(), at.line(), memory::current->name(word), releases,
                         memory::current->quiesces.at(rl::thread_index())});
  }
};

}  // namespace weak
