#pragma once

#include <plenum/detail/fault/mismatch.hpp>
#include <plenum/detail/host/in_place_reader.hpp>
#include <plenum/detail/host/match_queues.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_connection.hpp>
#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/host/message_peers.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/host_copy.hpp>

#include <cstddef>
#include <iterator>
#include <list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The receiving half of the `message_protocol`. It matches what a `message_sender` sends.
class message_receiver {
 public:
  message_receiver(int rank, message_peers& peers, const in_place_reader& reader)
      : rank_(rank), peers_(peers), reader_(reader) {}

  const match_queues& queues() const noexcept { return queues_; }
  void clear() noexcept { queues_.clear(); }

  void start(host_message& receive) {
    if (receive.is_probe) {
      const unexpected_message* const early = queues_.find_unexpected(receive);
      return early == nullptr ? queues_.add(receive) : answer_probe(receive, *early);
    }
    const std::optional<unexpected_message> early = queues_.take_unexpected(receive);
    early ? deliver(receive, *early) : queues_.add(receive);
  }

  /// Gives a probe that is not pending its result, if such a message has come.
  void look_for(host_message& probe) {
    if (const unexpected_message* const early = queues_.find_unexpected(probe)) {
      probe.peer = early->sender;
      peers_.note_result(probe, early->head);
    }
  }

  /// Where to read the payload of the envelope that has come `from` a sender.
  std::span<std::byte> begin_payload(message_connection& from) {
    const envelope& head = from.head;
    from.receiver = nullptr;
    if (head.type == envelope::kind::data) {
      const host_message& receive = from.data_receiver();
      if (head.call.count > receive.bytes - receive.moved) from.reject();
      return {receive.buffer + receive.moved, head.call.count};
    }
    const std::size_t bytes =
        head.type == envelope::kind::offer ? from.location_bytes() : head.call.bytes();
    if (bytes > eager_credits::longest_message) from.reject();
    if (head.type == envelope::kind::eager) {
      from.receiver = queues_.take_posted(from.peer, head.call, false);
    }
    if (from.receiver == nullptr) return from.unmatched = std::vector<std::byte>(bytes);
    match(*from.receiver, from.peer, head);
    return {from.receiver->buffer, bytes};
  }

  /// Returns false after a piece of a long message, when other work should have its turn.
  bool end_payload(message_connection& from) {
    if (from.receiver != nullptr) {
      finish_eager(*from.receiver);
    } else if (from.head.is_message()) {
      arrive({from.peer, from.head, std::move(from.unmatched)});
    } else if (from.head.type == envelope::kind::late) {
      complete_offer(from);
    } else {
      host_message& receive = from.data_receiver();
      receive.moved += from.head.call.count;
      if (receive.moved < receive.bytes) return false;
      peers_.finish(*from.take_subject(from.accepted));
    }
    return true;
  }

  /// Copies a piece of each message that is read in place, and returns whether there was any.
  bool copy_pieces() {
    if (copying_.empty()) return false;
    for (auto next = copying_.begin(); next != copying_.end();) {
      host_message& receive = **next;
      const bool is_whole = reader_.copy_piece(receive);
      next = is_whole ? copying_.erase(next) : std::next(next);
      if (!is_whole) continue;
      answer(receive, envelope::kind::taken);
      peers_.finish(receive);
    }
    return true;
  }

 private:
  /// A receive may have been posted while the payload was on its way.
  void arrive(unexpected_message&& early) {
    if (host_message* const receive = queues_.take_posted(early.sender, early.head.call, false)) {
      return deliver(*receive, early);
    }
    if (host_message* const probe = queues_.take_posted(early.sender, early.head.call, true)) {
      answer_probe(*probe, early);
    }
    queues_.add(std::move(early));
  }

  /// Gives a short offered message its data, whether or not a receive has matched it since.
  void complete_offer(message_connection& from) {
    if (from.may_be_reset()) peers_.push(from.peer, {{}, envelope::kind::confirm});
    const std::span<const std::byte> data = from.unmatched;
    if (host_message* const receive = from.take_subject(from.accepted)) {
      if (data.size() != receive->bytes) from.reject();
      host_copy(receive->buffer, data.data(), data.size());
      return finish_eager(*receive);
    }
    unexpected_message* const early = queues_.find_offer(from.peer, from.head.offer);
    if (early == nullptr || early->head.call != from.head.call) from.reject();
    early->head.type = envelope::kind::eager;
    early->payload = std::move(from.unmatched);
  }

  void answer_probe(host_message& probe, const unexpected_message& early) {
    peers_.bind(probe, early.sender);
    peers_.note_result(probe, early.head);
    peers_.finish(probe);
  }

  void deliver(host_message& receive, const unexpected_message& early) {
    match(receive, early.sender, early.head);
    const std::span<const std::byte> payload = early.payload;
    if (early.head.type == envelope::kind::eager) {
      host_copy(receive.buffer, payload.data(), payload.size());
      return finish_eager(receive);
    }
    if (!payload.empty() && reader_.resolve(receive, load_as<buffer_location>(payload.data()))) {
      return copying_.push_back(&receive);
    }
    peers_[receive.peer].accepted.push_back(&receive);
    answer(receive, envelope::kind::accept);
  }

  /// Throws `mismatch` unless the message is what the receive expects.
  void match(host_message& receive, int sender, const envelope& head) {
    const call& made = *receive.call;
    signature expected = made.signature;
    expected.root = head.call.root;
    expected.any_tag = false;
    if (made.resize != nullptr) expected.count = head.call.count;
    if (expected != head.call) throw describe_misdelivery(sender, head.call, rank_, expected);
    if (made.resize != nullptr) receive.buffer = made.resize(made.container, expected.count);
    receive.bytes = expected.bytes();
    receive.offer = head.offer;
    peers_.bind(receive, sender);
    peers_.note_result(receive, head);
  }

  void answer(const host_message& receive, envelope::kind reply) {
    peers_.push(receive.peer, {{}, reply, receive.offer});
  }

  void finish_eager(host_message& receive) {
    for (auto due = peers_[receive.peer].credits.note_received(receive.bytes); due != 0; --due) {
      answer(receive, envelope::kind::credit);
    }
    peers_.finish(receive);
  }

  int rank_;
  message_peers& peers_;
  const in_place_reader& reader_;
  match_queues queues_;
  std::list<host_message*> copying_;  ///< Receives that read in place.
};

}  // namespace plenum::detail
