#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/host/message_outbox.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// Bounds the memory that a receiver needs for the eager messages of one sender. Both ends count
/// the same costs, and the receiver sends a credit for each `unit` that its program has received.
class eager_credits {
 public:
  static constexpr std::size_t longest_message = 64 * kibibyte;
  static constexpr std::size_t window = 256 * kibibyte;

  bool allows(std::size_t bytes) const noexcept { return spent_ + cost_of(bytes) <= window; }
  void spend(std::size_t bytes) noexcept { spent_ += cost_of(bytes); }
  bool expects_credit() const noexcept { return spent_ >= unit; }
  void add_credit() noexcept { spent_ -= unit; }

  /// Returns how many credits the receiver must now send.
  std::size_t note_received(std::size_t bytes) noexcept {
    received_ += cost_of(bytes);
    return std::exchange(received_, received_ % unit) / unit;
  }

 private:
  static constexpr std::size_t unit = 64 * kibibyte;
  static constexpr std::size_t cost_of(std::size_t bytes) noexcept { return bytes + 128; }

  std::size_t spent_ = 0;
  std::size_t received_ = 0;
};

/// A message that has come before its receive. The payload is that of its envelope.
struct unexpected_message {
  int sender;
  envelope head;
  std::vector<std::byte> payload;
};

/// The state of a rank's host messages with one peer.
struct message_connection {
  message_connection(message_link& carrier, int other, bool is_in_island)
      : link(carrier), peer(other), is_near(is_in_island), outbox(carrier, other) {}

  /// The payload of an offer.
  std::size_t location_bytes() const noexcept { return is_near ? sizeof(buffer_location) : 0; }

  /// Reads what has come of the next envelope, and says whether that was anything. `begin()` gives
  /// the place for the payload of `head`, and `end()` runs once that is full.
  template <class Begin, class End>
  bool read(const Begin& begin, const End& end) {
    const std::size_t moved = link.read(peer, rest_);
    rest_ = rest_.subspan(moved);
    if (!rest_.empty()) return moved != 0;
    if (!std::exchange(is_in_payload_, true)) rest_ = begin();
    if (!rest_.empty()) return true;
    is_in_payload_ = false;
    rest_ = raw_bytes(&head);
    end();
    return true;
  }

  /// Removes the message of `among` that `head` is about. Null if there is none.
  host_message* take_subject(std::list<host_message*>& among) const {
    const auto found = std::ranges::find(among, head.offer, &host_message::offer);
    if (found == among.end()) return nullptr;
    host_message* const subject = *found;
    among.erase(found);
    return subject;
  }

  /// The receive that the data after `head` is for.
  host_message& data_receiver() const {
    const auto found = std::ranges::find(accepted, head.offer, &host_message::offer);
    if (found == accepted.end()) reject();
    return **found;
  }

  /// Whether the connection is a socket that a rank may close while its sends are on their way. If
  /// an answer then arrives, the socket is reset, and the rest of those is lost.
  bool may_be_reset() const noexcept { return !is_near && allows_buffering; }

  /// Whether such a peer has yet to answer sends that have ended.
  bool owes_answer() const noexcept {
    return may_be_reset() && !peer_is_leaving && (credits.expects_credit() || unconfirmed != 0);
  }

  /// Throws, because `head` is not what the protocol allows.
  [[noreturn]] void reject() const {
    throw error(errc::peer_lost, concat("rank ", peer, " has sent bytes that are no message"),
                {peer});
  }

  message_link& link;
  int peer;
  bool is_near;  ///< Whether the peer is in this island.
  bool allows_buffering = link.allows_buffering();
  message_outbox outbox;
  eager_credits credits;
  std::uint32_t offers_made = 0;
  std::list<host_message*> offered;   ///< Sends that await the receiver's answer.
  std::list<host_message*> stalled;   ///< Short ones, which a credit would end too.
  std::list<host_message*> accepted;  ///< Receives that await their data.
  host_message* revocable = nullptr;  ///< The one of `offered` that is short, until `revoke_at`.
  deadline revoke_at;
  std::size_t unconfirmed = 0;  ///< The `late` envelopes that await a `confirm`.
  bool has_said_leaving = false;
  bool peer_is_leaving = false;
  bool has_lost_message = false;  ///< Whether a send has ended that the peer can no longer get.
  int users = 0;                  ///< The pending messages with this peer.
  bool is_active = false;         ///< Whether the engine polls it.

  // The envelope that is being read. Its payload goes to a receive, or else to `unmatched`.
  envelope head;
  host_message* receiver = nullptr;
  std::vector<std::byte> unmatched;

 private:
  std::span<std::byte> rest_ = raw_bytes(&head);
  bool is_in_payload_ = false;
};

}  // namespace plenum::detail
