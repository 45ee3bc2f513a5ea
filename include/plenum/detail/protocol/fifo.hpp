#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/protocol/fifo_params.hpp>
#include <plenum/detail/protocol/fifo_shape.hpp>
#include <plenum/detail/protocol/kernel_status.hpp>
#include <plenum/detail/protocol/ll.hpp>
#include <plenum/detail/protocol/team.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>
#include <cstdint>

// The protocol for messages. The sender copies a message, a chunk at a time, into a ring of slots
// at the receiver, so a small send ends without its receive. A large message is announced first,
// and if the receiver has mapped it, the receiver reads it in place.

namespace plenum::detail {

/// A team that can serve a FIFO. Its stripes are the teams that share one end.
template <class T>
concept fifo_team = one_sided_team<T> && requires(T& team, const call_entry& entry, int peer) {
  // Says which message the team is working on, and whether it is the team that starts it.
  team.begin_message(entry, true);
  // Fails the communicator because `peer` has sent a message with another signature.
  team.report_misdelivery(peer, entry.call);
};

/// One team's work at one end of a FIFO. The teams of an end take the chunks in turn, and each goes
/// through its own in order. So the first unfinished chunk always has a team at both ends, however
/// many teams each end has.
template <fifo_team Team>
class fifo {
 public:
  PLENUM_HOST_DEVICE fifo(Team& team, const fifo_shape& shape, const fifo_end& end)
      : team_(team), shape_(shape), end_(end) {}

  /// Sends or receives `messages[first]` to `messages[last - 1]`.
  PLENUM_EITHER_SIDE
  template <class Messages>
  PLENUM_HOST_DEVICE bool run(const Messages& messages, int first, int last) {
    const packet start = ll::load<Team>(end_.state + fifo_end::position);
    next_ = {flag_of(start), payload_of(start)};
    bool ok = team_.all(ll::load<Team>(end_.state + fifo_end::failed) == 0);
    PLENUM_NO_UNROLL
    for (int index = first; ok && index < last; ++index) {
      ok = transfer(messages[index], index + 1 == last);
    }
    team_.sync();
    if (!leads()) return ok;
    if (!ok) {
      Team::template store<false>(end_.state + fifo_end::failed, 1);
    } else if (is_last_at(end_.state + fifo_end::finished_teams)) {
      Team::template store<false>(end_.state + fifo_end::position,
                                  make_packet(next_.lap, next_.slot));
    }
    return ok;
  }

 private:
  using word_payload = ll::payload<std::uint32_t>;

  /// A slot, in one lap of the ring. Its packets have the flag `lap` + 1. Its credit has the flag
  /// `lap` while the slot is free or full, and `lap` + 1 once the receiver is done with it.
  struct place {
    std::uint32_t lap;
    unsigned slot;
  };

  struct announcement {
    const std::byte* mapped;
  };

  /// One chunk of a message.
  struct piece {
    place at;
    std::size_t chunk;
    bool is_first;  ///< Whether its slot is the first of the message.
    bool is_last;   ///< Whether the team has no more to do in this kernel.
  };

  static constexpr unsigned signature_at = fifo_shape::signature_at;
  static constexpr unsigned address_at = signature_at + ll::packets_in<signature>;

  /// The payload of a credit while the receiver reads a message in place.
  static constexpr std::uint32_t reading = 1;

  /// The team's last thread handles the flags, because it is the least likely to have data.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool leads() const { return team_.thread() + 1 == team_.threads(); }

  /// Counts this team at `counter`. The last team of the end gets true, and resets the counter.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool is_last_at(packet* counter) const {
    if (team_.stripes() == 1) return true;
    if (Team::fetch_add(counter, 1) + 1 != team_.stripes()) return false;
    Team::template store<false>(counter, 0);
    return true;
  }

  PLENUM_HOST_DEVICE place after(place from, std::size_t chunks) const {
    const std::size_t slot = from.slot + chunks;
    if (slot < shape_.slots) return {from.lap, static_cast<unsigned>(slot)};
    return {from.lap + static_cast<std::uint32_t>(slot / shape_.slots),
            static_cast<unsigned>(slot % shape_.slots)};
  }

  PLENUM_HOST_DEVICE packet* header(place at) const {
    return end_.packets + std::size_t{at.slot} * shape_.slot_packets();
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool transfer(const fifo_message& message, bool is_last) {
    team_.begin_message(message.entry, turn_ == team_.stripe());
    if (end_.demand != nullptr && team_.stripe() == 0 && leads()) {
      const place end = after(next_, message.chunks);
      Team::template store<false>(end_.demand, make_packet(end.lap, end.slot));
    }
    bool is_first = true;
    if (message.method == fifo_method::announced) {
      const std::byte* in_place = message.mapped;
      if (!(end_.sends ? announce(message) : take_announcement(message, is_last, in_place))) {
        return false;
      }
      skip(1);
      if (in_place != nullptr) return true;
      is_first = false;
    }
    const unsigned teams = team_.stripes();
    PLENUM_NO_UNROLL
    for (std::size_t chunk = (team_.stripe() + teams - turn_) % teams; chunk < message.chunks;
         chunk += teams) {
      const piece next{after(next_, chunk), chunk, is_first && chunk == 0,
                       is_last && chunk + teams >= message.chunks};
      if (!(end_.sends ? send(message, next) : receive(message, next))) return false;
    }
    skip(message.chunks);
    return true;
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void skip(std::size_t chunks) {
    next_ = after(next_, chunks);
    // Only this end's teams must agree on the turn, so the count may be cut to 32 bits.
    turn_ = (turn_ + static_cast<unsigned>(chunks)) % team_.stripes();
  }

  /// The bytes of the message that are in `next`.
  PLENUM_HOST_DEVICE segment part_of(const fifo_message& message, const piece& next) const {
    const std::size_t room =
        message.method == fifo_method::packets ? shape_.packet_bytes() : shape_.slot_bytes;
    return segment{0, message.bytes()}.window(next.chunk * room, room);
  }

  PLENUM_HOST_DEVICE std::byte* bytes_at(place at) const {
    return end_.bytes + std::size_t{at.slot} * shape_.slot_bytes;
  }

  /// The leading thread waits until this end may use the slot of `next`.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool await_slot(const fifo_message& message, const piece& next) const {
    if (!leads()) return true;
    const bool ok =
        end_.sends ? await_credit(next.at) : await_header(message, next.at, next.is_first);
    if (ok && next.is_last) team_.all_present();
    return ok;
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool send(const fifo_message& message, const piece& next) const {
    const auto [offset, bytes] = part_of(message, next);
    const bool by_packets = message.method == fifo_method::packets;
    if (by_packets) {
      if (!send_packets(message, next, message.buffer + offset, bytes)) return false;
    } else {
      if (!team_.all(await_slot(message, next))) return false;
      team_.move(single_copy{bytes_at(next.at), message.buffer + offset, bytes}, false);
      team_.sync();
    }
    if (leads()) post_header(message, next.at, next.is_first, !by_packets);
    return true;
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool receive(const fifo_message& message, const piece& next) const {
    const auto [offset, bytes] = part_of(message, next);
    const bool by_packets = message.method == fifo_method::packets;
    if (!team_.all(await_slot(message, next) &&
                   (!by_packets || receive_packets(next.at, message.buffer + offset, bytes)))) {
      return false;
    }
    if (!by_packets) {
      team_.move(single_copy{message.buffer + offset, bytes_at(next.at), bytes}, false);
      team_.sync();
    }
    wipe_if_due(next.at);
    if (leads()) return_credit(next.at, !by_packets);
    return true;
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static packet acquire(const packet* word) {
    return Team::template load<true>(word);
  }

  /// Stores a word that publishes the team's earlier accesses if `releases`.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void publish(packet* to, packet word, bool releases) const {
    // NOLINTNEXTLINE(misc-redundant-expression): it overlooks the template argument.
    releases ? Team::template store<true>(to, word) : Team::template store<false>(to, word);
    team_.notify();
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool await_credit(place at) const {
    auto poll = [&] {
      const std::uint32_t laps_ahead = flag_of(acquire(end_.credits + at.slot)) - at.lap;
      return static_cast<std::int32_t>(laps_ahead) >= 0 ? nobody : end_.peer;
    };
    return team_.wait(poll);
  }

  PLENUM_HOST_DEVICE void return_credit(place at, bool releases) const {
    publish(end_.credits + at.slot, make_packet(at.lap + 1, 0), releases);
  }

  PLENUM_HOST_DEVICE void post_header(const fifo_message& message, place at, bool is_first,
                                      bool releases) const {
    if (is_first) {
      ll::store<Team>(header(at) + signature_at, at.lap + 1,
                      load_as<ll::payload<signature>>(&message.entry.call));
    }
    publish(header(at), make_packet(at.lap + 1, message.digest), releases);
  }

  /// Waits for the header of a slot, and checks that the sender has the same message in mind.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool await_header(const fifo_message& message, place at, bool is_first) const {
    packet seen = 0;
    ll::payload<signature> sent{};
    auto poll = [&] {
      // Packets need no order, and an acquiring load empties the multiprocessor's L1 cache.
      seen =
          message.method == fifo_method::packets ? ll::load<Team>(header(at)) : acquire(header(at));
      if (seen == make_packet(at.lap + 1, message.digest) || seen == poisoned) return nobody;
      // Only the first slot has the signature. At any other, wait until its team has reported.
      const bool differs = is_first && flag_of(seen) == at.lap + 1 &&
                           ll::try_load<Team>(header(at) + signature_at, at.lap + 1, sent);
      return differs ? nobody : end_.peer;
    };
    if (!team_.wait(poll) || seen == poisoned) return false;
    if (payload_of(seen) == message.digest) return true;
    team_.report_misdelivery(end_.peer, sent.get(0));
    return false;
  }

  /// A thread takes every `threads()`-th word, a batch at a time so that their latencies overlap.
  /// The first batch also overlaps the wait for the slot.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool send_packets(const fifo_message& message, const piece& next,
                                       const std::byte* from, std::size_t bytes) const {
    const auto words = static_cast<unsigned>(ceil_div(bytes, sizeof(std::uint32_t)));
    const unsigned stride = team_.threads();
    PLENUM_NO_UNROLL
    for (unsigned first = team_.thread(); first < words || first < stride;
         first += Team::batch * stride) {
      word_payload data[Team::batch] = {};
      PLENUM_UNROLL
      for (unsigned j = 0; j < Team::batch; ++j) {
        const segment part = bytes_of(first + j * stride, bytes);
        if (part.length != 0) data[j].words[0] = read_word(from + part.offset, part.length);
      }
      if (first < stride && !team_.all(await_slot(message, next))) return false;
      PLENUM_UNROLL
      for (unsigned j = 0; j < Team::batch; ++j) {
        const unsigned word = first + j * stride;
        if (word < words) ll::store<Team>(data_packets(next.at) + word, next.at.lap + 1, data[j]);
      }
    }
    return true;
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool receive_packets(place at, std::byte* to, std::size_t bytes) const {
    const auto words = static_cast<unsigned>(ceil_div(bytes, sizeof(std::uint32_t)));
    const unsigned stride = team_.threads();
    PLENUM_NO_UNROLL
    for (unsigned first = team_.thread(); first < words; first += Team::batch * stride) {
      word_payload data[Team::batch] = {};
      const auto read = [&](int j, std::size_t /*i*/) {
        const unsigned word = first + static_cast<unsigned>(j) * stride;
        return word < words ? ll::load<Team>(data_packets(at) + word) : make_packet(at.lap + 1, 0);
      };
      auto poll = [&] {
        return ll::try_load(data, at.lap + 1, read, [&](int /*j*/) { return end_.peer; });
      };
      if (!team_.wait(poll)) return false;
      PLENUM_UNROLL
      for (unsigned j = 0; j < Team::batch; ++j) {
        const segment part = bytes_of(first + j * stride, bytes);
        if (part.length != 0) write_word(to + part.offset, part.length, data[j].words[0]);
      }
    }
    return true;
  }

  PLENUM_HOST_DEVICE packet* data_packets(place at) const {
    return header(at) + fifo_shape::header_packets;
  }

  PLENUM_HOST_DEVICE static segment bytes_of(unsigned word, std::size_t bytes) {
    return segment{0, bytes}.window(word * sizeof(std::uint32_t), sizeof(std::uint32_t));
  }

  /// Overwrites a slot's old packets before the 32-bit lap number wraps round to their flags.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE void wipe_if_due(place at) const {
    if ((at.lap + 2) % wipe_period != 0) [[likely]] {
      return;
    }
    PLENUM_NO_UNROLL
    for (unsigned i = signature_at + team_.thread(); i < shape_.slot_packets();
         i += team_.threads()) {
      Team::template store<false>(header(at) + i, make_packet(at.lap + 1, 0));
    }
    team_.sync();
    Team::fence();
  }

  /// One thread posts the announcement. If the receiver is to read the buffer in place, that thread
  /// then waits until it has done so.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool announce(const fifo_message& message) const {
    if (turn_ != team_.stripe()) return true;
    bool ok = !leads() || await_credit(next_);
    if (leads() && ok) {
      const announcement sent{message.mapped};
      ll::store<Team>(header(next_) + address_at, next_.lap + 1,
                      load_as<ll::payload<announcement>>(&sent));
      post_header(message, next_, true, true);
      ok = message.mapped == nullptr || await_credit({next_.lap + 1, next_.slot});
      if (!ok) {
        publish(header(next_), poisoned, false);
        auto poll = [&] {
          const packet credit = acquire(end_.credits + next_.slot);
          return credit == make_packet(next_.lap, reading) ? end_.peer : nobody;
        };
        team_.quiesce(poll, message.bytes());
      }
    }
    return team_.all(ok);
  }

  /// Every team reads the announcement, and its share of a buffer that is offered `in_place`. The
  /// last to finish frees the slot.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool take_announcement(const fifo_message& message, bool is_last,
                                            const std::byte*& in_place) const {
    if (!team_.all(!leads() || await_header(message, next_, true))) return false;
    ll::payload<announcement> address;
    ll::try_load<Team>(header(next_) + address_at, next_.lap + 1, address);
    in_place = address.get(0).mapped;
    if (in_place != nullptr) {
      if (leads()) publish(end_.credits + next_.slot, make_packet(next_.lap, reading), false);
      if (leads() && is_last) team_.all_present();
      team_.move(single_copy{message.buffer, in_place, message.bytes()}, true);
    }
    team_.sync();
    if (team_.all(!leads() || is_last_at(end_.state + fifo_end::readers + next_.slot))) {
      wipe_if_due(next_);
      if (leads()) return_credit(next_, true);
    }
    return true;
  }

  Team& team_;
  const fifo_shape& shape_;
  const fifo_end& end_;
  place next_{};       ///< Where the next message begins.
  unsigned turn_ = 0;  ///< The team that takes its first chunk.
};

}  // namespace plenum::detail
