#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/ll.hpp>
#include <plenum/detail/protocol/ll_buffer.hpp>
#include <plenum/detail/protocol/team.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum::detail {

/// One team's view of a stripe. Stripe i consists of team i of every rank in the island, and its
/// teams synchronize only with each other.
///
/// A stripe advances in steps, and no rank begins a step before it has seen every peer's flag for
/// the last one. So two sets of slots, used by the step's parity, suffice. A rank that receives
/// nothing in the last step of a call may `defer` that wait to the start of its next call.
template <team Team>
class stripe {
 public:
  /// What the peers' flags say about their buffers.
  enum class offers { failed, alike, mixed };

  /// `step` is the last step that this stripe took, or 0, and `deferred` what it left unchecked.
  PLENUM_HOST_DEVICE stripe(Team& team, const island_view& island, std::uint32_t step,
                            std::uint32_t deferred = 0)
      : team_(team), island_(island), step_(step), deferred_(deferred) {}

  PLENUM_HOST_DEVICE Team& team() const { return team_; }
  PLENUM_HOST_DEVICE const island_view& island() const { return island_; }
  PLENUM_HOST_DEVICE std::uint32_t step() const { return step_; }

  /// The digest of the call whose last flags have yet to be checked, or 0.
  PLENUM_HOST_DEVICE std::uint32_t deferred() const { return deferred_; }

  /// Ends the call without waiting for this step's flags.
  PLENUM_HOST_DEVICE void defer() { deferred_ = island_.digest; }

  /// Does the wait that the last call has deferred. It must come before this call's first step.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool settle() {
    if (deferred_ == 0) return true;
    const bool ok = team_.all(await_flags<true>(deferred_) != offers::failed);
    deferred_ = 0;
    if (!ok) poison_flags();
    return ok;
  }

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

  /// Calls `visit(peer)` for this thread's share of the peers.
  PLENUM_EITHER_SIDE
  template <class Visit>
  PLENUM_HOST_DEVICE void for_each_peer(const Visit& visit) const {
    PLENUM_NO_UNROLL
    for (int peer = first_peer(); peer < island_.ranks; peer += peer_stride()) {
      if (peer != island_.rank) visit(peer);
    }
  }

  /// Sends a few words with this step's flag. Call it from `for_each_peer`, before `signal<true>`.
  template <class Header>
  PLENUM_HOST_DEVICE void send_header(int peer, const Header& header) const {
    static_assert(ll::packets_in<Header> <= ll_shape::least_data_packets);
    ll::store<Team>(data_to(peer), step_, load_as<ll::payload<Header>>(&header));
  }

  /// What `peer` has sent with a flag that this team has acquired.
  template <class Header>
  PLENUM_HOST_DEVICE Header header_from(int peer) const {
    ll::payload<Header> header;
    ll::try_load<Team>(data_from(peer), step_, header);
    return header.get(0);
  }

  /// Raises this step's flag at every peer. `offer` says that this rank offers its buffers.
  PLENUM_EITHER_SIDE
  template <bool Ordered>
  PLENUM_HOST_DEVICE void signal(bool offer = false) const {
    for (int peer = first_peer(); peer < island_.ranks; peer += peer_stride()) {
      if (peer != island_.rank) {
        Team::template store<Ordered>(slot(peer, island_.rank, step_),
                                      make_packet(step_, payload(offer)));
      }
    }
  }

  /// Waits for the flags of this thread's share of the peers, and checks that those peers are in
  /// the same call.
  template <bool Ordered>
  PLENUM_HOST_DEVICE bool await() const {
    return await_flags<Ordered>(island_.digest) != offers::failed;
  }

  /// Takes a step, and publishes what this team has written before.
  PLENUM_EITHER_SIDE
  template <class Send>
  PLENUM_HOST_DEVICE void arrive(bool offer, const Send& send_headers) {
    advance();
    team_.sync();
    send_headers();
    signal<true>(offer);
    team_.notify();
  }

  /// Waits until the stripe's other teams have arrived, and says whether all made the same offer.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE offers await_arrivals(bool offer) const {
    const offers seen = await_flags<true>(payload(offer));
    if (team_.all(seen == offers::alike)) [[likely]] {
      return offers::alike;
    }
    return team_.all(seen != offers::failed) ? offers::mixed : offers::failed;
  }

  /// A barrier among the stripe's teams, which takes one step. What any team wrote before it, every
  /// team sees after it.
  PLENUM_HOST_DEVICE bool exchange() {
    arrive(false, [] {});
    return await_arrivals(false) != offers::failed;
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
      const auto flag = [&](std::uint32_t step) {
        return load<true>(slot(island_.rank, peer, step));
      };
      const auto is_raised = [&](packet seen, std::uint32_t step) {
        return (seen | 1) == make_packet(step, payload(true));
      };
      auto poll = [&] {
        // A team that has gone on has seen all first flags, and may have wiped them since.
        if (step_ == entered && !is_raised(flag(entered), entered)) return nobody;
        const packet next = flag(entered + 1);
        return is_raised(next, entered + 1) || next == poisoned ? nobody : peer;
      };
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

  PLENUM_HOST_DEVICE std::uint32_t payload(bool offer) const {
    return island_.digest | (offer ? 1U : 0U);
  }

  /// Waits for the flag of `peer`, which is `poisoned` if the communicator has failed.
  template <bool Ordered>
  PLENUM_HOST_DEVICE packet flag_from(int peer) const {
    packet seen = 0;
    const auto poll = [&, theirs = slot(island_.rank, peer, step_)] {
      seen = load<Ordered>(theirs);
      return flag_of(seen) == step_ || seen == poisoned ? nobody : peer;
    };
    return wait(poll) ? seen : poisoned;
  }

  /// A thread that finds a peer in another call goes on to wait for all peers before it reports
  /// that. Only the calls of all ranks show which of them is wrong.
  PLENUM_EITHER_SIDE
  template <bool Ordered>
  PLENUM_HOST_DEVICE offers await_flags(std::uint32_t expected) const {
    offers found = offers::alike;
    int other_call = nobody;
    PLENUM_NO_UNROLL
    for (int peer = first_peer(); peer < island_.ranks;
         peer += other_call == nobody ? peer_stride() : 1) {
      if (peer == island_.rank) continue;
      const packet seen = flag_from<Ordered>(peer);
      if (payload_of(seen) == expected) [[likely]] {
        continue;
      }
      if (seen == poisoned) return offers::failed;
      found = offers::mixed;
      if ((payload_of(seen) | 1) != (expected | 1) && other_call == nobody) {
        other_call = peer;
        peer = -1;
      }
    }
    if (other_call == nobody) return found;
    team_.report_mismatch(other_call);
    return offers::failed;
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
    team_.sync();  // other threads may still be reading the last step's headers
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
  std::uint32_t deferred_;
};

}  // namespace plenum::detail
