#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/team.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

// The one-sided operations on which channels and plans are built. Each rank has a window of data,
// and of 64-bit words that are only ever loaded and stored whole. A rank writes the window of a
// mapped peer itself, and asks its proxy thread to write that of any other peer.

namespace plenum::detail {

/// A rank's window, at the addresses that this rank has for it.
struct peer_memory {
  std::byte* data = nullptr;
  packet* words = nullptr;  ///< Null unless it is mapped.
  int name = 0;             ///< As `peer_table::wait_name`.
};

/// A request to a proxy thread. The same bytes are the message header on the network.
struct work_request {
  enum class kind : std::uint32_t { data, words, value, close };

  kind moves = kind::close;
  std::int32_t peer = 0;
  std::uint64_t to = 0;    ///< In bytes, as are the next two.
  std::uint64_t from = 0;  ///< With `kind::value`, the value to store.
  std::uint64_t bytes = 0;
};

/// The queue in host memory through which threads and kernels submit requests to a proxy thread. It
/// is followed by a word for each rank, which is set once that rank has closed its connection.
struct proxy_fifo {
  static constexpr packet capacity = 1024;

  struct alignas(cache_line) slot {
    work_request request;
    /// The request's index plus one, which is stored last to publish it.
    packet sequence;
  };

  slot slots[capacity];
  alignas(cache_line) packet completed;

  PLENUM_HOST_DEVICE packet* closed_peers() { return reinterpret_cast<packet*>(this + 1); }
};

struct window_view {
  /// Counters lie this many words apart, so that they share no cache line.
  static constexpr std::size_t stride = cache_line / sizeof(packet);

  const peer_memory* peers = nullptr;
  packet* submitted_count = nullptr;  ///< How many requests have been submitted to the proxy.
  packet* own = nullptr;              ///< Words that no other rank touches.
  proxy_fifo* fifo = nullptr;
  int rank = 0;
  int ranks = 0;

  PLENUM_HOST_DEVICE const peer_memory& mine() const { return peers[rank]; }
  PLENUM_HOST_DEVICE bool maps(int peer) const { return peers[peer].words != nullptr; }
};

/// The operations of one thread, none of which waits. Each returns `nobody` if it succeeded.
/// Otherwise it has done nothing, and returns the rank to wait for before trying again. Any number
/// of threads may share a counter.
template <one_sided_team Team>
class one_sided {
 public:
  PLENUM_HOST_DEVICE one_sided(const Team& team, const window_view& memory)
      : team_(team), memory_(memory) {}

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int submit(const work_request& next) const {
    const packet index = load(memory_.submitted_count);
    if (index - load(&memory_.fifo->completed) >= proxy_fifo::capacity ||
        !Team::compare_exchange(memory_.submitted_count, index, index + 1)) {
      return memory_.peers[next.peer].name;
    }
    proxy_fifo::slot& slot = memory_.fifo->slots[index % proxy_fifo::capacity];
    slot.request = next;
    Team::template store<true>(&slot.sequence, index + 1);
    return nobody;
  }

  /// How many requests must complete for a flush that begins now.
  PLENUM_HOST_DEVICE packet submitted() const { return load(memory_.submitted_count); }
  PLENUM_HOST_DEVICE bool has_completed(packet requests) const {
    return load(&memory_.fifo->completed) >= requests;
  }

  /// Sets a word in a peer's window. The store is ordered after all writes and requests that this
  /// thread has observed.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int set(int peer, std::size_t word, packet value) const {
    if (!memory_.maps(peer)) {
      return submit({work_request::kind::value, peer, word * sizeof(packet), value});
    }
    Team::template store<true>(memory_.peers[peer].words + word, value);
    team_.notify();
    return nobody;
  }

  /// Increments a peer's counter. `sent` is this rank's copy of it, and doubles as a lock, so that
  /// the counter has one writer at a time.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int signal(int peer, std::size_t word, packet* sent) const {
    constexpr packet locked = ~packet{0};
    const packet count = Team::exchange(sent, locked);
    if (count == locked) return memory_.mine().name;
    const int missing = set(peer, word, count + 1);
    Team::exchange(sent, missing == nobody ? count + 1 : count);
    return missing;
  }

  /// Consumes one signal of `peer`, if its count `raised` exceeds the count `taken`.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int take(int peer, const packet* raised, packet* taken) const {
    const bool had_left = has_left(peer);
    const packet count = load(taken);
    if (load(raised) <= count) return still_missing(peer, had_left);
    return Team::compare_exchange(taken, count, count + 1) ? nobody : memory_.mine().name;
  }

  /// Whether a peer's proxy has closed its connection. All that it sent before has then arrived.
  PLENUM_HOST_DEVICE bool has_left(int peer) const {
    return !memory_.maps(peer) && load(memory_.fifo->closed_peers() + peer) != 0;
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

/// A poll that repeats `attempt` until it succeeds, and never calls it again after that.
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
