#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>

#include <cstddef>
#include <cstdint>

// The protocols are written once, over a team: a thread block, or a host thread. A team has
//
//   thread(), threads()       this thread's place in the team
//   lane(), lanes()           the team's place among those of its rank
//   sync(), all(vote)         a barrier, and one that returns whether every thread voted true
//   load<Ordered>(slot)       a relaxed or acquiring load of a packet, at system scope
//   store<Ordered>(slot, p)   a relaxed or releasing store
//   swap, add, replace        ordered atomics, on words that only this rank touches
//   notify()                  wakes peers that sleep on what this rank has stored
//   all_present()             a hint that every rank's team of this lane is running
//   wait(poll)                calls poll() until it names `nobody` as missing; false on failure
//   linger(poll, bytes)       the same after a failure, for as long as moving them may take
//   report_mismatch(peer)     fails the communicator, as do report_departure and report_misuse
//   combine, reduce_copy, move, copy, batch   the innermost loops, and how many peers to poll at
//   once

namespace plenum::detail {

/// A team's line to the teams of the same number on all other ranks.
///
/// Lanes advance in steps, and in every step each rank hears from every other. So none is ever
/// more than one step ahead, and two sets of slots, taken in turn, are enough.
template <class Team>
class stripe {
 public:
  /// `step` is the last step that this lane took, or 0.
  PLENUM_HOST_DEVICE stripe(Team& team, const island_view& island, std::uint32_t step)
      : team_(team), island_(island), step_(step) {}

  PLENUM_HOST_DEVICE Team& team() const { return team_; }
  PLENUM_HOST_DEVICE const island_view& island() const { return island_; }
  PLENUM_HOST_DEVICE std::uint32_t step() const { return step_; }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void advance() {
    ++step_;
    if ((step_ + 2) % wipe_period < 2) [[unlikely]] {
      wipe_idle_slots();
    }
  }

  /// Where this step's data for `peer` goes.
  PLENUM_HOST_DEVICE packet* data_to(int peer) const {
    return slot(peer, island_.rank, step_) + ll_shape::flag_packets;
  }

  /// Where this step's data from `peer` arrives.
  PLENUM_HOST_DEVICE const packet* data_from(int peer) const {
    return slot(island_.rank, peer, step_) + ll_shape::flag_packets;
  }

  /// Raises this step's flag at every peer.
  PLENUM_EITHER_SIDE
  template <bool Ordered>
  PLENUM_HOST_DEVICE void signal() const {
    for (int peer = first_peer(); peer < island_.ranks; peer += peer_stride()) {
      if (peer != island_.rank) {
        Team::template store<Ordered>(slot(peer, island_.rank, step_), flag(step_));
      }
    }
  }

  /// Waits for the flags of this thread's share of the peers, and checks that they are in the
  /// same call.
  PLENUM_EITHER_SIDE
  template <bool Ordered>
  PLENUM_HOST_DEVICE bool await() const {
    for (int peer = first_peer(); peer < island_.ranks; peer += peer_stride()) {
      if (peer == island_.rank) continue;
      flag_poll<Ordered> poll{slot(island_.rank, peer, step_), step_, peer};
      if (!team_.wait(poll) || poll.seen == poisoned) return false;
      if (poll.seen != flag(step_)) {
        team_.report_mismatch(peer);
        return false;
      }
    }
    return true;
  }

  /// One whole step: what any rank's team did before it, every rank's team sees after it.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool exchange() {
    advance();
    team_.sync();
    signal<true>();
    team_.notify();
    return team_.all(await<true>());
  }

  /// Tells the peers that this lane has failed, and that it touches their memory no more.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void poison_flags() const {
    team_.sync();
    for (int peer = first_peer(); peer < island_.ranks; peer += peer_stride()) {
      if (peer == island_.rank) continue;
      Team::template store<true>(slot(peer, island_.rank, 0), poisoned);
      Team::template store<true>(slot(peer, island_.rank, 1), poisoned);
    }
    team_.notify();
  }

  /// Waits for the peers that have raised the flag of step `entered` but not yet the next, and
  /// so may be moving up to `bytes` of this rank's.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void quiesce_peers(std::uint32_t entered, std::size_t bytes) const {
    for (int peer = first_peer(); peer < island_.ranks; peer += peer_stride()) {
      if (peer == island_.rank) continue;
      inside_poll poll{*this, entered, peer};
      team_.quiesce(poll, bytes);
    }
  }

 private:
  template <bool Ordered>
  struct flag_poll {
    const packet* flag;
    std::uint32_t step;
    int peer;
    packet seen = 0;

    PLENUM_EITHER_SIDE
    PLENUM_HOST_DEVICE int operator()() {
      seen = Team::template load<Ordered>(flag);
      return step_of(seen) == step || seen == poisoned ? nobody : peer;
    }
  };

  struct inside_poll {
    const stripe& self;
    std::uint32_t entered;
    int peer;

    PLENUM_EITHER_SIDE
    PLENUM_HOST_DEVICE bool raised(std::uint32_t step) const {
      return Team::template load<true>(self.slot(self.island_.rank, peer, step)) == self.flag(step);
    }
    PLENUM_HOST_DEVICE int operator()() const {
      return raised(entered) && !raised(entered + 1) ? peer : nobody;
    }
  };

  // Flags fall to the team's last threads, which are the least likely to have data.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int first_peer() const {
    return static_cast<int>(team_.threads() - 1 - team_.thread());
  }
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE int peer_stride() const { return static_cast<int>(team_.threads()); }

  PLENUM_HOST_DEVICE packet flag(std::uint32_t step) const {
    return make_packet(step, island_.call);
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE packet* slot(int owner, int sender, std::uint32_t step) const {
    const unsigned index = (2 * team_.stripe() + step % 2) * static_cast<unsigned>(island_.ranks) +
                           static_cast<unsigned>(sender);
    const unsigned offset = index * island_.shape.slot_packets();
    return island_.ll_buffers[owner] + offset;
  }

  // The next step's slots are idle until this rank speaks in this step. A packet of this step's
  // parity can never be taken for one of theirs.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void wipe_idle_slots() const {
    packet* const idle = slot(island_.rank, 0, step_ + 1);
    const unsigned packets = static_cast<unsigned>(island_.ranks) * island_.shape.slot_packets();
    PLENUM_NO_UNROLL
    for (unsigned i = team_.thread(); i < packets; i += team_.threads()) {
      Team::template store<false>(idle + i, make_packet(step_, 0));
    }
    team_.sync();
    Team::fence();
  }

  Team& team_;
  const island_view& island_;
  std::uint32_t step_;
};

}  // namespace plenum::detail
