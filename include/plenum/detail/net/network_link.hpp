#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/host/message_link.hpp>
#include <plenum/detail/net/broken_link.hpp>
#include <plenum/detail/net/network.hpp>
#include <plenum/detail/shm/island.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <span>
#include <string_view>

namespace plenum::detail {

/// The `message_link` between islands. It has connections of its own, so that a message never waits
/// behind the data of a collective.
///
/// A receive from any source also reads from ranks that have left. So a transport's error is kept
/// until a message needs that very peer.
class network_link final : public message_link {
 public:
  /// All ranks of the job construct it together.
  network_link(rendezvous& world, island& mine)
      : island_(mine),
        peers_(mine.peer_table().size()),
        network_(world, mine, derive(mine.peer_table().key(), "messages")) {}

  std::string_view transport_name() const override { return network_.transport_name(); }
  bool allows_buffering() const override { return network_.works_between_calls(); }
  std::size_t piece_bytes() const override { return 8 * mebibyte; }
  bool has_room(int /*peer*/, std::size_t /*payload_bytes*/) override { return false; }

  std::size_t write(int peer, const envelope& head, std::span<const std::byte> payload,
                    std::size_t /*done*/) override {
    peer_state& to = peers_[peer];
    return attempt(peer, to.write_failure, [&] {
      if (!to.head.is_pending() && !to.payload.is_pending()) {
        to.head = network_.post(peer, raw_bytes(&head));
        to.payload = network_.post(peer, payload);
      }
      const std::size_t of_head = network::test(to.head);
      return of_head + (to.head.is_pending() ? 0 : network::test(to.payload));
    });
  }

  std::size_t read(int peer, std::span<std::byte> rest) override {
    peer_state& from = peers_[peer];
    return attempt(peer, from.read_failure, [&] {
      if (!from.incoming.is_pending()) from.incoming = network_.post(peer, rest);
      return network::test(from.incoming);
    });
  }

  bool wait(int peer, std::chrono::nanoseconds limit) override {
    std::exception_ptr& failure = peers_[peer].read_failure;
    attempt(peer, failure, [&] {
      network_.wait(peer, limit);
      return std::size_t{0};
    });
    return !failure;
  }

  bool is_closed(int peer) override {
    peer_state& with = peers_[peer];
    if (with.read_failure || with.write_failure) return true;
    if (!island_.is_gone(peer)) return false;
    // What a rank sent before it left may still be on its way.
    with.give_up = std::min(with.give_up, after(std::chrono::seconds(2)));
    return has_passed(with.give_up);
  }

  bool has_left(int peer) const override { return island_.is_gone(peer); }

  void throw_if_closed(int peer) override {
    if (!is_closed(peer)) return;
    const peer_state& with = peers_[peer];
    if (!with.read_failure && !with.write_failure) throw departure_error(peer);
    try {
      std::rethrow_exception(with.read_failure ? with.read_failure : with.write_failure);
    } catch (const std::exception& cause) {
      report_broken_link(island_, peer, cause);
    }
    throw island_.error_state().cause();
  }

  void ignore_errors() noexcept override { ignores_errors_ = true; }
  void abandon() noexcept override { network_.abandon(); }

 private:
  struct peer_state {
    network::request head;
    network::request payload;
    network::request incoming;
    std::exception_ptr write_failure;
    std::exception_ptr read_failure;
    deadline give_up = deadline::max();
  };

  template <class Move>
  std::size_t attempt(int peer, std::exception_ptr& failure, const Move& move) {
    if (failure) return 0;
    try {
      const std::size_t moved = move();
      if (moved != 0) {
        peers_[peer].give_up = deadline::max();
        island_.backoff_wait().show_progress();  // One step may last as long as bytes keep coming.
      } else if (has_passed(next_wait_)) {
        // A transport may look for broken connections only when it is asked to wait.
        next_wait_ = after(std::chrono::milliseconds(5));
        network_.wait(peer, {});
      }
      return moved;
    } catch (const std::exception& cause) {
      failure = std::current_exception();
      if (is_own_fault(cause) && !ignores_errors_) throw_if_closed(peer);
      return 0;
    }
  }

  island& island_;
  table<peer_state> peers_;
  deadline next_wait_;
  bool ignores_errors_ = false;
  network network_;
};

}  // namespace plenum::detail
