#pragma once

#include <plenum/detail/host/in_place_reader.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_connection.hpp>
#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/host/message_peers.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <chrono>
#include <list>
#include <utility>

namespace plenum::detail {

/// The sending half of the `message_protocol`.
///
/// A short message is *eager*: its data follows its envelope, and the send ends at once. Any other
/// is *offered*. Once a receive matches it, the receiver reads it in place or asks for the data.
/// A short message is offered too while its receiver has no room, so that it can still be matched.
/// And so is one of some kilobytes that could be read in place, but only briefly: a receiver that
/// is not ready by then gets the data as if it were eager.
class message_sender {
 public:
  message_sender(message_peers& peers, const in_place_reader& reader)
      : peers_(peers), reader_(reader) {}

  static bool is_short(const host_message& send) noexcept {
    return send.bytes <= eager_credits::longest_message &&
           (send.bytes == 0 || send.call->signature.algorithm != algorithm::direct);
  }

  void start(host_message& send, message_connection& to) {
    send.offer = ++to.offers_made;
    if (!is_short(send)) return offer(send, to, reader_.locate(send), to.offered);
    // A credit may end the send at any time, so its receiver must not read it in place.
    if (!to.credits.allows(send.bytes)) return offer(send, to, {}, to.stalled);
    if (offer_briefly(send, to)) return;
    peers_.note_result(send, {send.call->signature, envelope::kind::eager});
    push_with_data(send, to, envelope::kind::eager);
  }

  /// Acts on the envelope that has come `from` a receiver: a credit, or some other answer.
  void take_answer(message_connection& from) {
    if (from.head.type == envelope::kind::credit) {
      if (!from.credits.expects_credit()) from.reject();
      from.credits.add_credit();
      send_stalled(from);
    } else if (from.head.type == envelope::kind::confirm) {
      if (from.unconfirmed-- == 0) from.reject();
    } else if (from.head.type == envelope::kind::leaving) {
      from.peer_is_leaving = true;
    } else if (host_message* const send = from.take_subject(from.offered)) {
      if (send == from.revocable) from.revocable = nullptr;
      from.head.type == envelope::kind::taken ? peers_.finish(*send) : from.outbox.stream(*send);
    } else if (host_message* const waiting = from.take_subject(from.stalled)) {
      from.outbox.stream(*waiting);  // If neither has it, its data has left already.
    }
  }

  /// Ends a brief offer whose time is up, and returns whether there was one.
  bool revoke_if_due(message_connection& to) {
    if (to.revocable == nullptr || !has_passed(to.revoke_at)) return false;
    host_message& send = *std::exchange(to.revocable, nullptr);
    if (!reader_.revoke(send)) return false;
    to.offered.remove(&send);
    to.stalled.push_back(&send);
    send_stalled(to);
    return true;
  }

 private:
  void offer(host_message& send, const message_connection& to, const buffer_location& where,
             std::list<host_message*>& awaiting_answer) {
    const envelope head{send.call->signature, envelope::kind::offer, send.offer};
    peers_.note_result(send, head);
    awaiting_answer.push_back(&send);
    peers_.push(to.peer, head, raw_bytes(&where).first(to.location_bytes()));
  }

  /// The offer lasts about as long as the two copies through the ring would take.
  bool offer_briefly(host_message& send, message_connection& to) {
    const bool asks_for_packets = send.call->signature.algorithm == algorithm::packets;
    if (send.bytes <= 4 * kibibyte || to.revocable != nullptr || asks_for_packets) return false;
    const buffer_location where = reader_.locate_revocably(send);
    if (where.ticket == 0) return false;
    to.revocable = &send;
    to.revoke_at = after(std::chrono::nanoseconds(1000 + send.bytes / 8));
    offer(send, to, where, to.offered);
    return true;
  }

  void send_stalled(message_connection& to) {
    while (!to.stalled.empty() && to.credits.allows(to.stalled.front()->bytes)) {
      host_message& send = *to.stalled.front();
      to.stalled.pop_front();
      push_with_data(send, to, envelope::kind::late);
    }
  }

  void push_with_data(host_message& send, message_connection& to, envelope::kind type) {
    const envelope head{send.call->signature, type, send.offer};
    to.credits.spend(send.bytes);
    if (type == envelope::kind::late && to.may_be_reset()) ++to.unconfirmed;
    if (to.peer_is_leaving || to.link.has_left(to.peer)) to.has_lost_message = true;
    if (to.allows_buffering) {
      peers_.push(to.peer, head, {send.buffer, send.bytes});
      return peers_.finish(send);
    }
    to.outbox.push_in_place(head, send);
    peers_.write_to(to);
  }

  message_peers& peers_;
  const in_place_reader& reader_;
};

}  // namespace plenum::detail
