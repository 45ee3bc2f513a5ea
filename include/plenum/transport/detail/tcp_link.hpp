#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/socket/auth.hpp>
#include <plenum/detail/socket/connection.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/transport/detail/tcp_substreams.hpp>

#include <algorithm>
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

    std::uint64_t digest() const { return detail::digest(concat(sent, " ", received)); }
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
    secret key;
    int own_rank;
    int peer;
    std::size_t number;
    totals moved;
  };

  /// Dials, or goes on with that, without blocking. Throws once the peer has refused for long.
  void advance_dial(const dial_plan& plan) {
    try {
      if (!dialing_ && !has_passed(next_dial_)) return;
      if (!dialing_) {
        next_dial_ = after(std::chrono::milliseconds(20));
        hello_ = auth_hello::of(plan.key, plan.own_rank,
                                generation * substreams + static_cast<int>(plan.number),
                                plan.moved.digest());
        hello_left_ = sizeof(hello_);
        dialing_ = connection::dial(plan.context, plan.address);
      }
      hello_left_ -= dialing_->send(raw_bytes(&hello_).last(hello_left_));
    } catch (const connection_error&) {
      dialing_.reset();
      refused_since_ = std::min(refused_since_, after({}));
      if (has_passed(refused_since_ + redial_period)) throw;
      return;
    }
    if (hello_left_ != 0) return;
    if (plan.own_rank < plan.peer) conn = std::move(dialing_);
    dialing_.reset();
    is_broken = false;
    refused_since_ = deadline::max();
  }

  /// The socket to poll while it dials, or -1.
  int dialing_descriptor() { return dialing_ ? dialing_->descriptor() : -1; }

 private:
  static constexpr int substreams = substream_layout::substreams;

  std::optional<connection> dialing_;
  auth_hello hello_;
  std::size_t hello_left_ = 0;
  deadline next_dial_;
  deadline refused_since_ = deadline::max();
};

/// The byte streams to and from a peer.
struct tcp_link {
  tcp_substream substreams[substream_layout::substreams];
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::string failure;  ///< Why it can carry no more, if that was found outside a transfer.

  tcp_substream::totals totals_of(std::size_t number) const {
    return {substream_layout::bytes_before(sent, number),
            substream_layout::bytes_before(received, number)};
  }
};

}  // namespace plenum::detail
