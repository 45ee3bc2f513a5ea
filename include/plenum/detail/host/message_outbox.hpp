#pragma once

#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <list>
#include <span>
#include <vector>

namespace plenum::detail {

/// What a rank has yet to write to one peer. Envelopes leave in order. The data of long messages
/// fills the gaps between them, a piece of each in turn.
class message_outbox {
 public:
  message_outbox(message_link& link, int peer) : link_(link), peer_(peer) {}

  bool is_empty() const noexcept { return queue_.empty() && streams_.empty(); }

  /// Whether the envelope of some message has not left whole.
  bool has_message() const noexcept {
    return std::ranges::any_of(queue_, &envelope::is_essential, &entry::head);
  }

  /// Has no further use for `payload` once it returns.
  void push(const envelope& head, std::span<const std::byte> payload = {}) {
    if (queue_.empty() && link_.has_room(peer_, payload.size())) {
      link_.write(peer_, head, payload, 0);
      return;
    }
    entry& added = queue_.emplace_back(head);
    added.copy.assign(payload.begin(), payload.end());
    added.payload = added.copy;
  }

  /// Sends `head` with all data of `send`, which must last until `flush` finishes it.
  void push_in_place(const envelope& head, host_message& send) {
    entry& added = queue_.emplace_back(head);
    added.payload = {send.buffer, send.bytes};
    added.completes = &send;
  }

  /// Sends the data of a message that the peer has accepted.
  void stream(host_message& send) { streams_.push_back(&send); }

  /// Writes what the link takes, and calls `finish` for each send whose data has all left. Returns
  /// whether anything has moved.
  template <class Finish>
  bool flush(const Finish& finish) {
    if (queue_.empty() && !streams_.empty()) queue_next_piece();
    bool has_moved = false;
    while (!queue_.empty()) {
      const entry& oldest = queue_.front();
      const std::size_t moved = link_.write(peer_, oldest.head, oldest.payload, written_);
      has_moved = has_moved || moved != 0;
      written_ += moved;
      if (written_ != sizeof(envelope) + oldest.payload.size()) break;
      host_message* const completed = oldest.completes;
      written_ = 0;
      queue_.pop_front();
      if (completed != nullptr) finish(*completed);
    }
    return has_moved;
  }

  void clear() noexcept {
    queue_.clear();
    streams_.clear();
  }

 private:
  struct entry {
    explicit entry(const envelope& first) : head(first) {}

    envelope head;
    std::vector<std::byte> copy;
    std::span<const std::byte> payload;
    host_message* completes = nullptr;
  };

  void queue_next_piece() {
    host_message& send = *streams_.front();
    const std::size_t bytes = lesser(link_.piece_bytes(), send.bytes - send.moved);
    entry& added =
        queue_.emplace_back(envelope{{.count = bytes}, envelope::kind::data, send.offer});
    added.payload = {send.buffer + send.moved, bytes};
    send.moved += bytes;
    if (send.moved < send.bytes) {
      return streams_.splice(streams_.end(), streams_, streams_.begin());
    }
    added.completes = &send;
    streams_.pop_front();
  }

  message_link& link_;
  int peer_;
  std::list<entry> queue_;
  std::size_t written_ = 0;  ///< Of the oldest entry.
  std::list<host_message*> streams_;
};

}  // namespace plenum::detail
