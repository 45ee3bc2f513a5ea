#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/team.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// One team's view of a stripe. Stripe i consists of team i of every rank in the island, and its
/// teams synchronize only with each other.
///
/// A stripe advances in steps, and in every step each rank waits for every other. No rank is
/// therefore more than one step ahead, and two sets of slots, used by the step's parity, suffice.
template <team Team>
class stripe {
 public:
  /// `step` is the last step that this stripe took, or 0.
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

  /// Repeats `poll` until it returns `nobody`. False if the communicator fails first.
  PLENUM_EITHER_SIDE
  template <class Poll>
  PLENUM_HOST_DEVICE bool wait(Poll poll) const {
    return team_.wait(poll);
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

  /// Waits for the flags of this thread's share of the peers, and checks that those peers are in
  /// the same call.
  PLENUM_EITHER_SIDE
  template <bool Ordered>
  PLENUM_HOST_DEVICE bool await() const {
    for (int peer = first_peer(); peer < island_.ranks; peer += peer_stride()) {
      if (peer == island_.rank) continue;
      const packet* const theirs = slot(island_.rank, peer, step_);
      packet seen = 0;
      const auto poll = [&] {
        seen = load<Ordered>(theirs);
        return flag_of(seen) == step_ || seen == poisoned ? nobody : peer;
      };
      if (!wait(poll) || seen == poisoned) return false;
      if (seen != flag(step_)) {
        team_.report_mismatch(peer);
        return false;
      }
    }
    return true;
  }

  /// A barrier among the stripe's teams, which takes one step. What any team wrote before it, every
  /// team sees after it.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool exchange() {
    advance();
    team_.sync();
    signal<true>();
    team_.notify();
    return team_.all(await<true>());
  }

  /// Tells the peers that this team has failed and will not touch their memory again.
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

  /// After a failure, waits for the peers that have raised the flag of step `entered` but not the
  /// next one. They may still be reading or writing up to `bytes` of this rank's buffers.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void quiesce_peers(std::uint32_t entered, std::size_t bytes) const {
    for (int peer = first_peer(); peer < island_.ranks; peer += peer_stride()) {
      if (peer == island_.rank) continue;
      const auto raised = [&](std::uint32_t step) {
        return load<true>(slot(island_.rank, peer, step)) == flag(step);
      };
      auto poll = [&] { return raised(entered) && !raised(entered + 1) ? peer : nobody; };
      team_.quiesce(poll, bytes);
    }
  }

 private:
  PLENUM_EITHER_SIDE
  template <bool Ordered>
  PLENUM_HOST_DEVICE static packet load(const packet* from) {
    return Team::template load<Ordered>(from);
  }

  // The team's last threads handle the flags, because they are the least likely to have data.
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

  // Overwrites old packets before the 32-bit step number wraps round to their flags. No peer writes
  // the next step's slots until this rank has sent in this step. They are filled with this step's
  // number, which has the wrong parity ever to be awaited there.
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
