#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/stripe.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

// What channels and plans are made of. Each rank exposes data, and words that are only ever loaded
// and stored whole. It writes those of a mapped peer itself, and leaves others to its gateway.

namespace plenum::detail {

/// A rank's exposed memory as this one addresses it.
struct peer_memory {
  std::byte* data = nullptr;
  packet* words = nullptr;  ///< Null unless it is mapped.
  int name = 0;             ///< As `peer_table::wait_name`.
};

/// What a gateway is to do, and in the same form tells its peer.
struct work_request {
  enum class kind : std::uint32_t { data, words, value, goodbye };

  kind moves = kind::goodbye;
  std::int32_t peer = 0;
  std::uint64_t to = 0;    ///< In bytes, as are the next two.
  std::uint64_t from = 0;  ///< Or the value.
  std::uint64_t bytes = 0;
};

/// The host memory through which threads and kernels talk to a gateway. After it comes a word for
/// each rank, which is set once that sends no more.
struct proxy_fifo {
  static constexpr packet capacity = 1024;

  struct alignas(cache_line) slot {
    work_request placed;
    packet ticket_plus_one;
  };

  slot slots[capacity];
  alignas(cache_line) packet served;

  PLENUM_HOST_DEVICE packet* farewells() { return reinterpret_cast<packet*>(this + 1); }
};

struct window_view {
  /// Counters lie this many words apart, so that they share no cache line.
  static constexpr std::size_t stride = cache_line / sizeof(packet);

  const peer_memory* peers = nullptr;
  packet* tickets = nullptr;  ///< How many orders have been placed.
  packet* own = nullptr;      ///< Words that no other rank touches.
  proxy_fifo* fifo = nullptr;
  int rank = 0;
  int ranks = 0;

  PLENUM_HOST_DEVICE const peer_memory& mine() const { return peers[rank]; }
  PLENUM_HOST_DEVICE bool maps(int peer) const { return peers[peer].words != nullptr; }
};

/// What one thread can try. Each attempt returns `nobody`, or has done nothing and names the rank
/// that it waits for. Any number of threads may share a counter.
template <class Team>
class one_sided {
 public:
  PLENUM_HOST_DEVICE one_sided(const Team& team, const window_view& memory)
      : team_(team), memory_(memory) {}

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int place(const work_request& next) const {
    const packet ticket = load(memory_.tickets);
    if (ticket - load(&memory_.fifo->served) >= proxy_fifo::capacity ||
        !Team::replace(memory_.tickets, ticket, ticket + 1)) {
      return memory_.peers[next.peer].name;
    }
    proxy_fifo::slot& slot = memory_.fifo->slots[ticket % proxy_fifo::capacity];
    slot.placed = next;
    Team::template store<true>(&slot.ticket_plus_one, ticket + 1);
    return nobody;
  }

  /// How many orders a flush that begins now waits for.
  PLENUM_HOST_DEVICE packet placed() const { return load(memory_.tickets); }
  PLENUM_HOST_DEVICE bool has_served(packet orders) const {
    return load(&memory_.fifo->served) >= orders;
  }

  /// Sets a word of a peer's, behind all that this thread has seen written or placed.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int set(int peer, std::size_t word, packet value) const {
    if (!memory_.maps(peer)) {
      return place({work_request::kind::value, peer, word * sizeof(packet), value});
    }
    Team::template store<true>(memory_.peers[peer].words + word, value);
    team_.notify();
    return nobody;
  }

  /// Raises a peer's counter, of which `sent` is this rank's copy. That is also a lock, which gives
  /// the counter one writer at a time.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int signal(int peer, std::size_t word, packet* sent) const {
    constexpr packet locked = ~packet{0};
    const packet count = Team::swap(sent, locked);
    if (count == locked) return memory_.mine().name;
    const int missing = set(peer, word, count + 1);
    Team::swap(sent, missing == nobody ? count + 1 : count);
    return missing;
  }

  /// Takes one from a counter that `peer` raises.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int take(int peer, const packet* raised, packet* taken) const {
    const bool is_last_chance = has_left(peer);
    const packet count = load(taken);
    if (load(raised) <= count) return still_missing(peer, is_last_chance);
    return Team::replace(taken, count, count + 1) ? nobody : memory_.mine().name;
  }

  /// Whether a peer's gateway has closed. What it sent before has arrived.
  PLENUM_HOST_DEVICE bool has_left(int peer) const {
    return !memory_.maps(peer) && load(memory_.fifo->farewells() + peer) != 0;
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int still_missing(int peer, bool had_left) const {
    if (had_left) team_.report_departure(memory_.peers[peer].name);
    return memory_.peers[peer].name;
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static packet load(const packet* word) {
    return Team::template load<true>(word);
  }

 private:
  const Team& team_;
  const window_view& memory_;
};

/// A poll that makes an attempt until it succeeds, and then no more.
template <class Attempt>
struct until_done {
  Attempt attempt;
  int missing = 0;

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int operator()() {
    if (missing != nobody) missing = attempt();
    return missing;
  }
};

}  // namespace plenum::detail
