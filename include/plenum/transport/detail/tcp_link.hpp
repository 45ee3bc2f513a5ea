#pragma once

#include <plenum/core/encryption.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/socket/auth.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/socket/listener.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/transport/detail/tcp_listener.hpp>
#include <plenum/transport/detail/tcp_substreams.hpp>
#include <plenum/transport/detail/tcp_transfer.hpp>

#include <poll.h>

#include <algorithm>
#include <bitset>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace plenum::detail {

/// One of the connections to a peer. If it is reset while no data is in flight, a new one takes its
/// place.
///
/// Only the lower rank dials for data. Its hello has the connection's generation, and a digest of
/// how many bytes it has sent and received, by which the higher rank sees whether any were lost. If
/// the higher rank notices the reset first, it dials just to say so.
struct tcp_substream {
  /// The bytes that one end has moved through all generations.
  struct totals {
    std::uint64_t sent;
    std::uint64_t received;

    std::uint32_t digest() const {
      return static_cast<std::uint32_t>(detail::digest(concat(sent, " ", received)));
    }
  };

  std::optional<connection> conn;
  int generation = 0;
  bool has_been_open = false;
  short awaited = 0;         ///< The events that the next wait polls for.
  bool is_broken = false;    ///< It has been reset, and has not dialed since.
  bool is_draining = false;  ///< It has been reset, but has data left to read.

  static int generation_of(const auth_hello& hello) { return hello.number / substreams; }
  static std::size_t number_of(const auth_hello& hello) {
    return static_cast<std::size_t>(hello.number % substreams);
  }

  /// Drops a connection that has been reset.
  void drop(bool is_lower) {
    conn.reset();
    is_broken = true;
    is_draining = false;
    if (is_lower) ++generation;
  }

  /// Takes over the lower rank's new connection.
  void adopt(connection made, const auth_hello& hello) {
    conn = std::move(made);
    generation = generation_of(hello);
    has_been_open = true;
    is_broken = is_draining = false;
    dialing_.reset();
    refused_since_ = deadline::max();
  }

  /// What `advance_dial` needs to know.
  struct dial_plan {
    socket_context& context;
    socket_address address;
    std::uint32_t subscription;  ///< The peer's, at its `tcp_listener`.
    secret key;
    encryption mode;
    int own_rank;
    int peer;
    std::size_t number;
    totals moved;
  };

  /// Dials, or goes on with that, without blocking. Throws once the peer has refused for long.
  void advance_dial(const dial_plan& plan) {
    // A rank may leave its call during a handshake. If it went on much later, it could send data
    // over a connection that the listener has given up.
    if (has_passed(dialed_at_ + handshake_timeout / 2)) dialing_.reset();
    if (!dialing_ && !has_passed(dialed_at_ + std::chrono::milliseconds(20))) return;
    try {
      if (!dialing_) dialing_ = dial(plan);
      if (!dialing_->handshake()) return;
    } catch (const connection_error&) {
      dialing_.reset();
      refused_since_ = std::min(refused_since_, after({}));
      if (has_passed(refused_since_ + redial_period)) throw;
      return;
    }
    if (plan.own_rank < plan.peer) conn = std::move(dialing_);
    dialing_.reset();
    is_broken = false;
    refused_since_ = deadline::max();
  }

  bool is_dialing() const { return dialing_.has_value(); }

  /// What to poll for while it has no connection.
  pollfd dialing_interest() {
    return dialing_ ? pollfd{dialing_->descriptor(), dialing_->handshake_event(), 0}
                    : pollfd{-1, 0, 0};
  }

 private:
  static constexpr int substreams = substream_layout::substreams;

  connection dial(const dial_plan& plan) {
    dialed_at_ = after({});
    const int number = generation * substreams + static_cast<int>(plan.number);
    connection made = connection::dial(plan.context, plan.address);
    made.begin_handshake(
        auth_hello::of(plan.key, plan.own_rank, number,
                       tcp_listener::nonce_of(plan.subscription, plan.moved.digest())),
        plan.key, plan.mode);
    return made;
  }

  std::optional<connection> dialing_;
  deadline dialed_at_;
  deadline refused_since_ = deadline::max();
};

/// The byte streams to and from a peer.
struct tcp_link {
  tcp_substream substreams[substream_layout::substreams];
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::string failure;  ///< Why it can carry no more, if that was found outside a transfer.

  // These end before the connections that they use.
  helped_transfer<const std::byte> sending;
  helped_transfer<std::byte> receiving;

  bool has_helpers() const noexcept { return sending.is_running() || receiving.is_running(); }

  /// Takes both directions back from the helpers, which cannot replace a connection. Drops those
  /// that they have found reset, and returns whether there were any.
  bool recall_helpers(bool is_lower) {
    const std::bitset are_reset = sending.recall() | receiving.recall();
    for (std::size_t number = 0; number < are_reset.size(); ++number) {
      if (are_reset[number]) substreams[number].drop(is_lower);
    }
    return are_reset.any();
  }

  /// Only while it has no helpers.
  tcp_substream::totals totals_of(std::size_t number) const {
    return {
        substream_layout::bytes_before(std::max(sent, sending.recalled_at(number)), number),
        substream_layout::bytes_before(std::max(received, receiving.recalled_at(number)), number)};
  }
};

}  // namespace plenum::detail
