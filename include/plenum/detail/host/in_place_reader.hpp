#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/host/ring_link.hpp>
#include <plenum/detail/host/worker.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/host_copy.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace plenum::detail {

/// Copies a long message straight from the sender's buffer. That works between threads, for a
/// `buffer`, and by cross-memory attach.
class in_place_reader {
 public:
  in_place_reader(rank_state& rank, const ring_link& rings) : rank_(rank), rings_(rings) {}

  /// What the receiver of `send` needs for that.
  buffer_location locate(const host_message& send) const {
    if (shares_addresses(send.peer)) return {address_of(send.buffer)};
    if (rank_.ipc() == nullptr) return {};
    const buffer_handles exported = rank_.windows().export_buffers(*send.call);
    return {exported.input,
            static_cast<const std::byte*>(rank_.ipc()->expose(send.buffer, send.bytes, exported))};
  }

  /// `locate`, for a location that lasts only until `revoke`. It is empty unless the receiver can
  /// address the buffer. A rank may have one such location for each peer.
  buffer_location locate_revocably(const host_message& send) const {
    if (send.peer == rank_.rank() || !rank_.peers().in_my_island(send.peer)) return {};
    const std::uint64_t handle = shares_addresses(send.peer)
                                     ? address_of(send.buffer)
                                     : rank_.windows().export_buffers(*send.call).input;
    if (handle == 0) return {};
    rings_.open_ticket(rank_.rank(), send.peer).store(ticket_of(send), std::memory_order_relaxed);
    return {.handle = handle, .ticket = ticket_of(send)};
  }

  /// Returns false if the receiver has been first.
  bool revoke(const host_message& send) const {
    return claim(rank_.rank(), send.peer, ticket_of(send));
  }

  /// Finds the sender's buffer for `receive`, or returns false if this rank cannot read it.
  bool resolve(host_message& receive, const buffer_location& offered) const {
    if (offered.handle == 0 && offered.exposed == nullptr) return false;
    if (shares_addresses(receive.peer)) {
      receive.source = buffer_handles{offered.handle}.as_addresses().input;
    } else if (rank_.ipc() != nullptr) {
      receive.mapping = rank_.windows().find_mapped(receive.peer, offered.handle);
      receive.source = receive.mapping ? receive.mapping.get() : offered.exposed;
    }
    return receive.source != nullptr &&
           (offered.ticket == 0 || claim(receive.peer, rank_.rank(), offered.ticket));
  }

  /// Copies some more, and returns whether that was the rest. Throws if the communicator has
  /// failed, since the sender may then have put its buffer to another use.
  bool copy_piece(host_message& receive) const {
    const std::size_t bytes = lesser(piece_bytes, receive.bytes - receive.moved);
    std::byte* const to = receive.buffer + receive.moved;
    const std::byte* const from = receive.source + receive.moved;
    error_state& errors = rank_.error_state();
    if (receive.mapping || shares_addresses(receive.peer)) {
      std::atomic<bool>& is_copying = rings_.is_copying(receive.peer, rank_.rank());
      is_copying = true;
      if (!errors.failed()) host_copy(to, from, bytes);
      is_copying.store(false, std::memory_order_release);
    } else {
      rank_.ipc()->cma.fetch(receive.peer, to, from, bytes);
    }
    if (errors.failed()) throw errors.cause();
    return (receive.moved += bytes) == receive.bytes;
  }

  /// After a failure, waits until `peer` cannot be reading this rank's buffers, so that the caller
  /// may free them. Another process reads through a mapping of its own, or through the kernel.
  void quiesce(int peer) const noexcept {
    if (!shares_addresses(peer)) return;
    poll_until(deadline::max(), [&] { return !rings_.is_copying(rank_.rank(), peer).load(); });
  }

 private:
  static constexpr std::size_t piece_bytes = 16 * mebibyte;

  static std::uint64_t ticket_of(const host_message& send) { return std::uint64_t{send.offer} + 1; }

  bool claim(int owner, int reader, std::uint64_t ticket) const {
    return rings_.open_ticket(owner, reader).compare_exchange_strong(ticket, 0);
  }

  bool shares_addresses(int peer) const {
    const peer_table& job = rank_.peers();
    return peer == job.rank() || (job.island_is_one_process() && job.in_my_island(peer));
  }

  rank_state& rank_;
  const ring_link& rings_;
};

}  // namespace plenum::detail
