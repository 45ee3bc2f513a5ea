#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/in_place_reader.hpp>
#include <plenum/detail/host/match_queues.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_connection.hpp>
#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/host/message_peers.hpp>
#include <plenum/detail/host/message_receiver.hpp>
#include <plenum/detail/host/message_sender.hpp>
#include <plenum/detail/host/pending_messages.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace plenum::detail {

/// Moves and matches one rank's host messages, over a ring for a peer of its island and over the
/// network for any other. Only `wait_in_transport` waits, one thread at a time uses it, and an
/// exception means that the communicator must fail.
class message_protocol {
 public:
  message_protocol(rank_state& rank, std::byte* shared) : rank_(rank), peers_(rank, shared) {}

  void attach(std::unique_ptr<message_link> network) noexcept {
    buffers_network_ = network->allows_buffering();
    peers_.attach(std::move(network));
  }

  pending_messages& pending() noexcept { return peers_.pending(); }
  const match_queues& queues() const noexcept { return receiver_.queues(); }

  /// Whether `step` has anything to do.
  bool has_work() const noexcept {
    return !peers_.pending().is_empty() || !peers_.active().empty();
  }

  /// Whether only a store of `peer` in shared memory can give `step` more to do.
  bool depends_only_on(int peer) const {
    return !peers_.has_wildcards() && peers_.active().size() <= 1 && job_.in_my_island(peer);
  }

  /// Sleeps in the transport to `peer`, unless that could delay a peer of the island.
  bool wait_in_transport(int peer) {
    const bool serves_island = (peers_.has_wildcards() && job_.island_size() > 1) ||
                               std::ranges::any_of(peers_.active(), &message_connection::is_near);
    return !serves_island && peers_.link_to(peer).wait(peer, std::chrono::milliseconds(2));
  }

  /// Whether nothing more can come from `peer`.
  bool is_closed(int peer) { return peers_.link_to(peer).is_closed(peer); }

  [[noreturn]] void throw_closed(int peer) {
    peers_.link_to(peer).throw_if_closed(peer);
    throw departure_error(peer);
  }

  void start(host_message& added) {
    const call& made = *added.call;
    added.peer = made.peer;
    added.buffer = made.sends ? const_cast<std::byte*>(made.buffers.input) : made.buffers.output;
    added.bytes = made.signature.bytes();
    pending().add(added);
    if (rank_.error_state().failed()) return;
    if (added.peer == no_peer) {
      made.resize(made.container, 0);
      return pending().finish(added);
    }
    peers_.use(added);
    made.sends ? start_send(added, peers_[added.peer]) : receiver_.start(added);
    // A message that has ended at once should leave no work for a background thread.
    peers_.deactivate_newest_if_idle();
  }

  /// Takes in all that has come for `probe`, and gives it its result if there is such a message.
  void look_for(host_message& probe) {
    probe.peer = probe.call->peer;
    for (int peer = 0; peer < job_.size(); ++peer) {
      if (probe.peer == peer || probe.peer == any_source) read(peers_[peer], true);
    }
    receiver_.look_for(probe);
  }

  /// Whether a call must go on although its messages have ended, since no other thread may.
  bool holds_caller() const {
    const auto is_behind = [](const message_connection* next) {
      return !next->allows_buffering && !next->outbox.is_empty();
    };
    return peers_.pending().is_empty() && std::ranges::any_of(peers_.active(), is_behind);
  }

  /// Whether a background thread may call the transport. One that works only within calls may
  /// belong to the program's thread, unless the program has asked for an `async` message over it.
  bool lends_network() const {
    const auto needs_it = [this](const host_message& next) {
      return next.call->is_async && (next.peer == any_source || !job_.in_my_island(next.peer));
    };
    return buffers_network_ || peers_.pending().find(needs_it) != nullptr;
  }

  /// Returns whether anything has moved.
  bool step(bool uses_network) {
    bool has_moved = false;
    // It goes on after the last source, so that a busy one does not starve the others.
    for (int tried = 0; peers_.has_wildcards() && tried < job_.size(); ++tried) {
      last_source_ = (last_source_ + 1) % job_.size();
      message_connection& from = peers_[last_source_];
      if (uses_network || from.is_near) has_moved |= read(from, false);
    }
    // NOLINTNEXTLINE(modernize-loop-convert): the list may grow.
    for (std::size_t i = 0; i < peers_.active().size(); ++i) {
      message_connection& with = *peers_.active()[i];
      if (uses_network || with.is_near) has_moved |= advance(with);
    }
    has_moved |= receiver_.copy_pieces();
    peers_.deactivate_idle();
    return has_moved;
  }

  /// Fails all pending messages, once nobody uses their buffers any more.
  void abandon() noexcept {
    if (peers_.network() != nullptr) peers_.network()->abandon();
    for (const message_connection* const next : peers_.active()) {
      if (!next->offered.empty()) reader_.quiesce(next->peer);
    }
    receiver_.clear();
    peers_.fail_all();
  }

  /// Goes on with the sends that have ended, and returns whether a peer may still need more of
  /// this. That includes waiting for the answers that will come over the network.
  bool flush() {
    if (peers_.network() != nullptr) peers_.network()->ignore_errors();
    bool is_needed = false;
    for (int peer = 0; peer < job_.size(); ++peer) {
      if (!peers_.is_known(peer) || is_closed(peer)) continue;
      message_connection& with = peers_[peer];
      peers_.write_to(with);
      read(with, true);
      // The peer may be here too, and waiting for this rank's answers.
      if (with.owes_answer() && !std::exchange(with.has_said_leaving, true)) {
        peers_.push(peer, {{}, envelope::kind::leaving});
      }
      is_needed = is_needed || !with.outbox.is_empty() || with.owes_answer();
    }
    return is_needed;
  }

  /// Looks at its peers for the last time, and says which of their messages it will never receive.
  std::string find_unreceived() {
    const ring_link& rings = peers_.rings();
    rings.announce_end();
    for (int peer = 0; peer < job_.size(); ++peer) {
      const bool is_near = job_.in_my_island(peer);
      if (!is_near && peers_.network() == nullptr) continue;  // joining has failed
      // A higher rank would have to be dialed. It reports what it could not send itself.
      const bool may_have_sent = is_near ? rings.has_written(peer) : peer < job_.rank();
      if (!may_have_sent && !peers_.is_known(peer)) continue;
      message_connection& with = peers_[peer];
      read(with, true);
      with.has_lost_message |=
          with.outbox.has_message() || (is_near && rings.has_missed_message(peer));
    }
    return queues().list_unexpected();
  }

  /// Appends the peers that will never receive some send of this rank's.
  void list_lost_sends(std::string& text) {
    for (int peer = 0; peer < job_.size(); ++peer) {
      if (!peers_.is_known(peer) || !peers_[peer].has_lost_message) continue;
      text += concat(text.empty() ? "" : ", ", "a message to rank ", peer);
    }
  }

 private:
  void start_send(host_message& send, message_connection& to) {
    // A credit may be waiting in the link.
    if (message_sender::is_short(send) && !to.credits.allows(send.bytes)) read(to, true);
    sender_.start(send, to);
  }

  bool advance(message_connection& with) {
    // A wait finds out by itself that a peer of the island has left, and asking costs a cache miss.
    const bool was_closed =
        (!with.is_near || !with.outbox.is_empty()) && with.link.is_closed(with.peer);
    const bool has_sent = peers_.write_to(with);
    if (read(with, false) || has_sent || sender_.revoke_if_due(with)) return true;
    if (!was_closed) return false;
    if (with.users == 0 && with.outbox.has_message()) with.has_lost_message = true;
    if (with.users != 0 || with.outbox.has_message()) throw_closed(with.peer);
    with.outbox.clear();
    return false;
  }

  /// Unless `reads_all`, it stops once no message needs the peer. What follows then stays in the
  /// link, from where a later receive takes it with one copy less.
  bool read(message_connection& from, bool reads_all) {
    bool is_due = true;
    const auto begin = [&] {
      if (from.head.type > envelope::kind::leaving || !from.head.call.is_sound()) from.reject();
      return from.head.is_answer() ? std::span<std::byte>() : receiver_.begin_payload(from);
    };
    const auto end = [&] {
      if (from.head.is_answer()) return sender_.take_answer(from);
      is_due = receiver_.end_payload(from);
    };
    bool has_moved = false;
    while (is_due && (reads_all || from.users != 0 || peers_.has_wildcards()) &&
           from.read(begin, end)) {
      has_moved = true;
    }
    return has_moved;
  }

  rank_state& rank_;
  const peer_table& job_ = rank_.peers();
  message_peers peers_;
  in_place_reader reader_{rank_, peers_.rings()};
  message_sender sender_{peers_, reader_};
  message_receiver receiver_{job_.rank(), peers_, reader_};
  int last_source_ = 0;
  bool buffers_network_ = true;
};

}  // namespace plenum::detail
