#pragma once

#include <plenum/channel/detail/one_sided.hpp>
#include <plenum/channel/detail/space_traits.hpp>
#include <plenum/channel/view.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

// What a block, or a host thread, does for NCCL's one-sided calls on a channel's window.
//
// A put to memory that the sender has not mapped is staged. It goes into a ring buffer at the
// receiver, which copies it to its place whenever it waits, for a signal or for room of its own.

namespace plenum::detail::nccl {

/// Says whether a window is still registered. A put that its receiver never waited for must not
/// reach the window's memory afterwards.
struct window_token {
  packet* word = nullptr;  ///< In the receiver's process. It holds `number` until the window ends.
  packet number = 0;       ///< Of the NCCL window, from 1 on.
};

/// Precedes some bytes of a staged put in a ring buffer.
struct alignas(32) put_header {
  std::byte* to;  ///< In the receiver's process.
  std::size_t bytes;
  window_token window;

  PLENUM_HOST_DEVICE std::size_t room() const {
    return sizeof(put_header) + round_up(bytes, sizeof(put_header));
  }
};

/// An optional staged put followed by a signal, or else a wait for signals.
template <class Space>
struct one_sided_job {
  using space = space_traits<Space>;

  /// The lines of each pair count the bytes that were written to a ring buffer, those that were
  /// read from it, and the signals of each index.
  enum line : int { written, read, first_signal };

  static constexpr int most_waits = 16;

  struct signals {
    int peer;
    int line;
    packet count;
  };

  typename space::context context;
  window_view memory;
  channel_shape shape;     ///< Its data has an inbox for each rank, and then an outbox for each.
  std::size_t ring_bytes;  ///< Of each of those.

  const std::byte* from = nullptr;
  put_header put = {};
  signals sent = {};
  int waits = 0;
  signals awaited[most_waits] = {};

  PLENUM_HOST_DEVICE void run() const {
    for (int i = 0; i < waits; ++i) {
      const auto [peer, index, count] = awaited[i];
      packet* const taken = own(peer, index) + 1;
      const packet goal = *taken + count;
      if (!await(peer, index, goal)) return;
      if (is_first_thread()) *taken = goal;
      sync();
    }
    if (waits == 0 && stage()) add(sent.peer, sent.line, 1);
  }

 private:
  using scope = typename space::block_scope;
  using operations = one_sided<typename space::team>;

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static bool is_first_thread() { return scope::thread() == 0; }
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static void sync() { scope::sync(); }
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static void copy(std::byte* to, const std::byte* source, std::size_t bytes) {
    space::template copy<scope>(to, source, bytes);
  }

  /// This rank's count on a line to `peer`, and then the count of `peer` on it.
  PLENUM_HOST_DEVICE packet* own(int peer, int index) const {
    return memory.own + shape.counter(peer, index);
  }
  PLENUM_HOST_DEVICE packet raised(int peer, int index) const {
    return operations::load(memory.mine().words + shape.counter(peer, index));
  }

  PLENUM_HOST_DEVICE std::size_t place_in(int box, packet position) const {
    return static_cast<std::size_t>(box) * ring_bytes + position % ring_bytes;
  }

  /// The first thread repeats `attempt` until that succeeds, between two barriers.
  PLENUM_EITHER_SIDE
  template <class Attempt>
  PLENUM_HOST_DEVICE bool on_first_thread(const Attempt& attempt) const {
    sync();
    const typename space::team team = space::team_of(context);
    const auto again = [&] { return attempt(operations(team, memory)); };
    until_done<decltype(again)> poll{again};
    return scope::all(!is_first_thread() || space::wait(context, poll));
  }

  /// Raises this rank's count at `peer`, behind all that the block has written.
  PLENUM_HOST_DEVICE bool add(int peer, int index, packet term) const {
    return on_first_thread([&](const operations& thread) {
      const int missing =
          thread.set(peer, shape.counter(memory.rank, index), *own(peer, index) + term);
      if (missing == nobody) *own(peer, index) += term;
      return missing;
    });
  }

  /// Waits until a count of `peer` has reached `goal`, and all puts before that are in place.
  PLENUM_HOST_DEVICE bool await(int peer, int index, packet goal) const {
    packet& sender = own(0, written)[1];  // by which the first thread tells the others
    const auto none = static_cast<packet>(memory.ranks);
    for (;;) {
      const bool ok = on_first_thread([&](const operations& thread) {
        const bool had_left = thread.has_left(peer);
        const bool is_reached = raised(peer, index) >= goal;
        int next = 0;
        while (next < memory.ranks && raised(next, written) == *own(next, read)) ++next;
        sender = static_cast<packet>(next);
        return is_reached || sender != none ? nobody : thread.still_missing(peer, had_left);
      });
      if (!ok || sender == none) return ok;
      if (!deliver(static_cast<int>(sender))) return false;
    }
  }

  /// Copies the oldest bytes in the inbox of `peer` to their window.
  PLENUM_HOST_DEVICE bool deliver(int peer) const {
    const std::byte* const start = memory.mine().data + place_in(peer, *own(peer, read));
    const auto next = read_element<put_header>(start);
    if (operations::load(next.window.word) == next.window.number) {
      copy(next.to, start + sizeof(next), next.bytes);
    }
    return add(peer, read, next.room());
  }

  PLENUM_HOST_DEVICE bool stage() const {
    const int peer = sent.peer;
    for (std::size_t done = 0; done < put.bytes;) {
      const packet position = *own(peer, written);
      const std::size_t most = lesser(ring_bytes - position % ring_bytes, ring_bytes / 4);
      const put_header next{put.to + done, lesser(put.bytes - done, most - sizeof(put_header)),
                            put.window};
      const packet end = position + next.room();
      if (end > ring_bytes && !await(peer, read, end - ring_bytes)) return false;

      const std::size_t there = place_in(memory.rank, position);
      const std::size_t here = place_in(memory.ranks + peer, position);
      std::byte* const start =
          memory.maps(peer) ? memory.peers[peer].data + there : memory.mine().data + here;
      if (is_first_thread()) write_element(start, next);
      copy(start + sizeof(next), from + done, next.bytes);
      const auto send = [&](const operations& thread) {
        return thread.submit({work_request::kind::data, peer, there, here, next.room()});
      };
      if ((!memory.maps(peer) && !on_first_thread(send)) || !add(peer, written, next.room())) {
        return false;
      }
      done += next.bytes;
    }
    return true;
  }
};

}  // namespace plenum::detail::nccl
